package avro

import (
	"bytes"
	"errors"
	"slices"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errSyntax = errors.New("the text isn't JSON") // the decoder's own errors quote it
	errTagged = errors.New("an object that names a union's branch has no other member")
)

func (t *valueType) AppendFromJSON(dst, text []byte) ([]byte, error) {
	return t.encode(dst, func(e *encoder, n *node) error {
		e.in.ResetBytes(text)
		e.halfSurrogates = codec.HasHalfSurrogate(text)
		return e.json(n, 0)
	})
}

// json writes the next value of e.in, which lies inside depth objects and arrays.
func (e *encoder) json(n *node, depth int) (err error) {
	v := scalar{origin: e.origin}
	switch e.in.Next() {
	case jx.Object:
		return e.jsonObject(n, depth)
	case jx.Array:
		return e.jsonArray(n, depth)
	case jx.String:
		v.class = aString
		v.text, err = e.in.StrBytes()
		if e.isDamaged(v.text) {
			return codec.ErrHalfSurrogate
		}
	case jx.Number:
		v.class = aNumber
		v.text, err = e.in.Raw()
	case jx.Bool:
		v.class = aBoolean
		v.text, err = e.in.Raw()
	default:
		err = e.in.Null()
	}
	if err != nil {
		return errSyntax
	}
	return e.scalar(n, &v)
}

// isDamaged reports whether the decoder may have put U+FFFD in place of an escape.
func (e *encoder) isDamaged(text []byte) bool {
	return e.halfSurrogates && bytes.Contains(text, []byte("\uFFFD"))
}

func (e *encoder) jsonArray(n *node, depth int) error {
	if n.kind == kindUnion && n.array >= 0 {
		n = e.enter(n, n.array)
	}
	items, err := e.in.ArrIter()
	switch {
	case err != nil:
		return errSyntax
	case n.kind != kindArray:
		return wrongType{n, anArray}
	case depth >= codec.MaxDepth:
		return errDeep
	}
	start, count := len(e.out), 0
	for ; items.Next(); count++ {
		if err := e.json(n.items, depth+1); err != nil {
			return codec.In(strconv.Itoa(count), err)
		}
	}
	e.endItems(start, count)
	return syntax(items.Err())
}

func syntax(err error) error {
	if err != nil {
		return errSyntax
	}
	return nil
}

func (e *encoder) jsonObject(n *node, depth int) error {
	if n.kind == kindUnion {
		i, tagged, err := e.objectBranch(n)
		if err != nil {
			return err
		}
		n = e.enter(n, i)
		if tagged {
			return e.jsonTagged(n, depth)
		}
	}
	members, err := e.in.ObjIter()
	switch {
	case err != nil:
		return errSyntax
	case n.kind != kindMap && n.kind != kindRecord:
		return wrongType{n, anObject}
	case depth >= codec.MaxDepth:
		return errDeep
	case n.kind == kindMap:
		err = e.jsonMap(n, &members, depth+1)
	default:
		err = e.jsonRecord(n, &members, depth+1)
	}
	if members.Err() != nil {
		return errSyntax
	}
	return err
}

// objectBranch looks ahead at the names of an object's members, as far as it must, to pick a union's branch.
func (e *encoder) objectBranch(n *node) (branch int, tagged bool, err error) {
	before, base := e.in, len(e.names)
	defer func() { e.in, e.names = before, e.names[:base] }()
	members, err := e.in.ObjIter()
	if err != nil {
		return 0, false, errSyntax
	}
	for members.Next() {
		if len(e.names) == base {
			if i, ok := n.tagged(members.Key()); ok {
				return i, true, nil
			}
		}
		if n.objects < 2 {
			break
		}
		e.names = append(e.names, members.Key())
		if string(members.Key()) == codec.TypeMember && e.in.Next() == jx.String {
			name, _ := e.in.StrBytes()
			if i, ok := n.recordNamed(name); ok {
				return i, false, nil
			}
			if n.anyObject < 0 {
				return 0, false, codec.In(codec.TypeMember, errTypeName)
			}
		} else if e.in.Skip() != nil {
			return 0, false, errSyntax
		}
	}
	switch {
	case n.anyObject >= 0: // that is how a map is printed, and a record never is
		return n.anyObject, false, nil
	case len(n.records) == 0:
		return 0, false, wrongType{n, anObject}
	case len(n.records) == 1 || e.origin == fromDefault:
		return n.records[0], false, nil
	}
	branch, err = n.recordWith(e.names[base:])
	return branch, false, err
}

func (e *encoder) jsonTagged(n *node, depth int) error {
	members, err := e.in.ObjIter()
	if err != nil || !members.Next() {
		return errSyntax
	}
	if err := e.json(n, depth); err != nil {
		return inMember(members.Key(), err)
	}
	if members.Next() {
		return inMember(members.Key(), errTagged)
	}
	return syntax(members.Err())
}

func (e *encoder) jsonMap(n *node, members *jx.ObjIter, depth int) (err error) {
	start, base := len(e.out), len(e.names)
	for members.Next() {
		key := members.Key()
		if e.isDamaged(key) {
			return codec.ErrHalfSurrogate
		}
		e.names = append(e.names, key)
		if e.out, err = appendText(e.out, key); err != nil {
			return err
		}
		if err := e.json(n.items, depth); err != nil {
			return inMember(key, err)
		}
	}
	keys := e.names[base:]
	e.names = e.names[:base]
	slices.SortFunc(keys, bytes.Compare)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1], keys[i]) {
			return inMember(keys[i], errRepeated)
		}
	}
	e.endItems(start, len(keys))
	return nil
}

// jsonRecord writes the fields as they come, and then, if it must, puts them in the schema's order.
func (e *encoder) jsonRecord(n *node, members *jx.ObjIter, depth int) error {
	start, base := len(e.out), len(e.spans)
	for range n.fields {
		e.spans = append(e.spans, span{start: -1})
	}
	next, ordered, named := 0, true, false
	for members.Next() {
		key, i, known := members.Key(), next, true
		if i >= len(n.fields) || n.fields[i].name != string(key) {
			i, known = n.index[string(key)]
			ordered = ordered && !known
		}
		switch {
		case !known && string(key) != codec.TypeMember:
			return inMember(key, errUnknown)
		case !known && named, known && e.spans[base+i].start >= 0:
			return inMember(key, errRepeated)
		case !known:
			if name, err := e.in.StrBytes(); err != nil || string(name) != n.name {
				return inMember(key, errTypeName)
			}
			named = true
			continue
		}
		from := len(e.out)
		if err := e.json(n.fields[i].node, depth); err != nil {
			return inMember(key, err)
		}
		e.spans[base+i], next = span{from, len(e.out)}, i+1
	}
	for i := range n.fields {
		if from := len(e.out); e.spans[base+i].start < 0 {
			if err := e.fillIn(&n.fields[i], depth); err != nil {
				return codec.In(n.fields[i].name, err)
			}
			e.spans[base+i] = span{from, len(e.out)}
		}
	}
	if !ordered {
		e.scratch = append(e.scratch[:0], e.out[start:]...)
		e.out = e.out[:start]
		for _, s := range e.spans[base:] {
			e.out = append(e.out, e.scratch[s.start-start:s.end-start]...)
		}
	}
	e.spans = e.spans[:base]
	return nil
}
