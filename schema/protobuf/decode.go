package protobuf

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// noField is what a path wants if the message has no field of that name.
var noField = new(field)

func (d *decoder) message(dst []byte, m *message, parts chain, path []string, depth int) ([]byte, error) {
	if depth > codec.MaxDepth {
		return dst, errDeep
	}
	occurrences, chains := len(d.occurrences), len(d.chains)
	var err error
	if m.form == formPlain {
		dst, err = d.members(append(dst, '{'), m, parts, path, depth)
		dst = closeWith(dst, '}')
	} else {
		dst, err = d.special(dst, m, parts, depth)
	}
	d.occurrences, d.chains = d.occurrences[:occurrences], d.chains[:chains]
	return dst, err
}

// closeWith ends an object or an array, in which a comma follows every item.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

func (d *decoder) members(dst []byte, m *message, parts chain, path []string, depth int) ([]byte, error) {
	var wanted *field
	fields := m.fields
	if len(path) > 0 {
		wanted, fields = noField, nil
		if f := m.byName[path[0]]; f != nil {
			wanted, fields = f, m.fields[f.index:f.index+1]
		}
		path = path[1:]
	}
	chains, err := d.scan(m, parts, wanted)
	if err != nil {
		return dst, err
	}
	for _, f := range fields {
		c := chains[f.index]
		if c.first == 0 && f.hasPresence {
			if f.isRequired {
				return dst, codec.In(f.name, errRequired)
			}
			continue
		}
		dst = append(dst, f.member...)
		switch {
		case f.isList:
			dst, err = d.list(dst, f, c, depth)
		case f.isMap:
			dst, err = d.mapEntries(dst, f.message, c, path, depth+1)
		default:
			dst, err = d.value(dst, f, c, path, depth)
		}
		if err != nil {
			return dst, codec.In(f.name, err)
		}
		dst = append(dst, ',')
	}
	return dst, nil
}

func (d *decoder) value(dst []byte, f *field, c chain, path []string, depth int) ([]byte, error) {
	switch {
	case len(dst) > d.limit:
		return dst, errLarge
	case f.message != nil:
		return d.message(dst, f.message, c, path, depth+1)
	case f.kind == protoreflect.StringKind:
		return codec.AppendString(dst, d.last(c).in(d.data))
	case f.kind == protoreflect.BytesKind:
		return codec.AppendBase64(dst, d.last(c).in(d.data)), nil
	}
	return appendScalar(dst, f, d.last(c)), nil
}

func (d *decoder) list(dst []byte, f *field, c chain, depth int) (_ []byte, err error) {
	if f.message != nil {
		count := 0
		for i := c.first; i != 0; i = d.after(i, c) {
			count++
		}
		if !d.hasRoom(dst, count, f.message) {
			return dst, errLarge
		}
	}
	dst = append(dst, '[')
	count := 0
	for i := c.first; i != 0; i = d.after(i, c) {
		if d.occurrences[i].wire == f.wire {
			dst, err = d.value(dst, f, chain{i, i}, nil, depth)
			if err != nil {
				return dst, codec.In(strconv.Itoa(count), err)
			}
			dst, count = append(dst, ','), count+1
			continue
		}
		for packed := d.occurrences[i].value.in(d.data); len(packed) > 0; {
			value, n := readNumber(packed, f.wire)
			if n < 0 {
				return dst, errMalformed
			}
			if len(dst) > d.limit {
				return dst, errLarge
			}
			dst, packed, count = append(appendScalar(dst, f, value), ','), packed[n:], count+1
		}
	}
	return closeWith(dst, ']'), nil
}

// hasRoom reports whether count messages may fit. It is asked before writing them,
// since two bytes on the wire can stand for a message with any number of zeros.
func (d *decoder) hasRoom(dst []byte, count int, m *message) bool {
	return m == nil || int64(count)*int64(m.minJSON) <= int64(d.limit-len(dst))
}

// An entry is one of a map's.
type entry struct {
	key   bits
	value chain
}

// mapEntries writes a map in the order of its keys. Of entries with one key, the last counts.
func (d *decoder) mapEntries(dst []byte, m *message, c chain, path []string, depth int) ([]byte, error) {
	if c.first != 0 && depth > codec.MaxDepth {
		return dst, errDeep
	}
	key, value, base := m.fields[0], m.fields[1], len(d.entries)
	isString := key.kind == protoreflect.StringKind
	for i := c.first; i != 0; i = d.after(i, c) {
		chains, err := d.scan(m, chain{i, i}, nil)
		if err != nil {
			return dst, err
		}
		if len(path) == 0 || !isString || string(d.last(chains[0]).in(d.data)) == path[0] {
			d.entries = append(d.entries, entry{d.last(chains[0]), chains[1]})
		}
		d.chains = d.chains[:len(d.chains)-len(chains)]
	}
	if len(path) > 0 {
		path = path[1:]
	}
	compare := func(a, b entry) int {
		if isString {
			return bytes.Compare(a.key.in(d.data), b.key.in(d.data))
		}
		return cmp.Compare(rank(key.kind, a.key), rank(key.kind, b.key))
	}
	entries := d.entries[base:]
	slices.SortStableFunc(entries, compare)
	unique := entries[:0]
	for i, e := range entries {
		if i+1 == len(entries) || compare(e, entries[i+1]) != 0 {
			unique = append(unique, e)
		}
	}
	if len(path) == 0 && !d.hasRoom(dst, len(unique), value.message) {
		return dst, errLarge
	}

	dst = append(dst, '{')
	for _, e := range unique {
		start := len(dst)
		var err error
		if isString {
			dst, err = codec.AppendString(dst, e.key.in(d.data))
		} else {
			dst = append(appendInteger(append(dst, '"'), key.kind, e.key), '"')
		}
		if err != nil {
			return dst, err
		}
		name := dst[start+1 : len(dst)-1]
		dst, err = d.value(append(dst, ':'), value, e.value, path, depth)
		if err != nil {
			return dst, codec.In(string(name), err)
		}
		dst = append(dst, ',')
	}
	d.entries = d.entries[:base]
	return closeWith(dst, '}'), nil
}
