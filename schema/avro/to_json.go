package avro

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"math"
	"strconv"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errBoolean = errors.New("a boolean is neither 0 nor 1")
	errSymbol  = errors.New("the enum has no such symbol")
)

func (s *schema) AppendJSON(dst, data []byte, path []string) ([]byte, error) {
	p := printer{reader: newReader(data), limit: len(dst) + codec.MaxJSONBytes}
	out, err := p.value(dst, s.root, path, 0)
	if err == nil && len(out) > p.limit {
		err = errLarge
	}
	if err := p.finish(err); err != nil {
		return dst, asFieldError(err)
	}
	return out, nil
}

// A printer turns what it reads into JSON.
type printer struct {
	reader
	limit int // of the output's length
}

// value appends one value. Of an object it keeps only the member path[0], if there is a path.
func (p *printer) value(out []byte, n *node, path []string, depth int) ([]byte, error) {
	named := false
	if n.kind == kindUnion {
		i, err := p.choice(len(n.branches), errBranch)
		if err != nil {
			return out, err
		}
		n, named = n.branches[i], n.objects > 1
		if n.kind == kindNull {
			return append(out, "null"...), nil
		}
	}
	if n.empties > 0 {
		if err := p.spend(1); err != nil {
			return out, err
		}
	}
	switch {
	case n.kind < kindArray || n.logical != plain:
		return p.scalar(out, n)
	case depth >= codec.MaxDepth:
		return out, errDeep
	case n.kind == kindArray:
		return p.array(out, n, depth+1)
	}
	// Every member starts with a comma, and the first one's becomes the brace.
	start := len(out)
	var err error
	if n.kind == kindMap {
		out, err = p.entries(out, n, path, depth+1)
	} else {
		if named {
			out, _ = codec.AppendString(append(out, `,"`+codec.TypeMember+`":`...), []byte(n.name))
		}
		out, err = p.fields(out, n, path, depth+1)
	}
	return enclose(out, start, '{', '}'), err
}

func enclose(out []byte, start int, opening, closing byte) []byte {
	if len(out) == start {
		return append(out, opening, closing)
	}
	out[start] = opening
	return append(out, closing)
}

func (p *printer) fields(out []byte, n *node, path []string, depth int) (_ []byte, err error) {
	first, end := 0, len(n.fields)
	if len(path) > 0 {
		first = end
		if i, has := n.index[path[0]]; has {
			first, end = i, i+1
		}
		path = path[1:]
		if _, err := p.skip(n.steps[:first], 1, depth); err != nil {
			return out, err
		}
	}
	for i := first; i < end; i++ {
		f := &n.fields[i]
		if len(out) > p.limit {
			return out, errLarge
		}
		if out, err = p.value(append(out, f.member...), f.node, path, depth); err != nil {
			return out, codec.In(f.name, err)
		}
	}
	if end < len(n.steps) {
		_, err = p.skip(n.steps[end:], 1, depth)
	}
	return out, err
}

func (p *printer) entries(out []byte, n *node, path []string, depth int) ([]byte, error) {
	below := path[min(1, len(path)):]
	for end := 0; ; {
		count, err := p.block(&end)
		if count == 0 || err != nil {
			return out, err
		}
		for range count {
			key, err := p.sized()
			switch {
			case err != nil:
				return out, err
			case len(out) > p.limit:
				return out, errLarge
			case len(path) > 0 && string(key) != path[0]:
				_, err = p.skip(n.steps, 1, depth)
			default:
				if out, err = codec.AppendString(append(out, ','), key); err != nil {
					return out, err
				}
				out, err = p.value(append(out, ':'), n.items, below, depth)
			}
			if err != nil {
				return out, inMember(key, err)
			}
		}
	}
}

func (p *printer) array(out []byte, n *node, depth int) ([]byte, error) {
	start := len(out)
	for end, i := 0, 0; ; {
		count, err := p.block(&end)
		if count == 0 || err != nil {
			return enclose(out, start, '[', ']'), err
		}
		for ; count > 0; count, i = count-1, i+1 {
			if len(out) > p.limit {
				return out, errLarge
			}
			if out, err = p.value(append(out, ','), n.items, nil, depth); err != nil {
				return out, codec.In(strconv.Itoa(i), err)
			}
		}
	}
}

// scalar appends the next value as JSON. With an error, what it has appended means nothing.
func (r *reader) scalar(out []byte, n *node) ([]byte, error) {
	if n.isDecimal() {
		unscaled, scale, err := r.decimal(n)
		if err != nil {
			return out, err
		}
		return codec.AppendDecimal(out, unscaled, scale)
	}
	switch n.kind {
	case kindNull:
		return append(out, "null"...), nil
	case kindString:
		text, err := r.sized()
		if err != nil {
			return out, err
		}
		return codec.AppendString(out, text)
	case kindBytes:
		data, err := r.sized()
		return codec.AppendBase64(out, data), err
	case kindInt, kindLong:
		i, err := r.integer(n.kind)
		if n.isTime() {
			return n.appendTimeJSON(out, i), err
		}
		return strconv.AppendInt(out, i, 10), err
	case kindEnum:
		i, err := r.choice(len(n.symbols), errSymbol)
		if err != nil {
			return out, err
		}
		return append(out, n.symbols[i]...), nil
	}
	switch data, err := r.take(int64(n.size + fixedSizes[n.kind])); {
	case err != nil:
		return out, err
	case n.kind == kindDouble:
		return codec.AppendFloat(out, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64), nil
	case n.kind == kindFloat:
		return codec.AppendFloat(out, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32), nil
	case n.kind == kindBoolean && data[0] > 1:
		return out, errBoolean
	case n.kind == kindBoolean:
		return strconv.AppendBool(out, data[0] == 1), nil
	case n.logical == uuid:
		return append(appendUUID(append(out, '"'), data), '"'), nil
	default:
		return codec.AppendBase64(out, data), nil
	}
}

// uuidGroups are the numbers of bytes between a UUID's hyphens.
var uuidGroups = [...]int{4, 2, 2, 2, 6}

func appendUUID(out, id []byte) []byte {
	for _, size := range uuidGroups {
		out, id = append(hex.AppendEncode(out, id[:size]), '-'), id[size:]
	}
	return out[:len(out)-1]
}
