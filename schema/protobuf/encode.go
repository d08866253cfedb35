package protobuf

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errNoField  = errors.New("the schema has no such field")
	errRepeated = errors.New("the member is given twice")
)

func (m *message) AppendFromJSON(dst, text []byte) ([]byte, error) {
	if len(text) > codec.MaxJSONBytes {
		return dst, errLarge
	}
	e := newEncoder()
	defer e.release()
	in := jx.GetDecoder()
	defer jx.PutDecoder(in)
	in.ResetBytes(text)
	e.halfSurrogates = codec.HasHalfSurrogate(text)
	out, err := e.message(dst, in, m, nil, 1, true)
	if err != nil {
		if _, inField := errors.AsType[*codec.FieldError](err); !inField {
			err = &codec.FieldError{Err: err}
		}
		return dst, err
	}
	return out, nil
}

// message appends m's fields. If typed is set, a codec.TypeMember has picked m, and is passed over.
func (e *encoder) message(dst []byte, in *jx.Decoder, m *message, declared *digits, depth int, typed bool) ([]byte, error) {
	switch {
	case depth > codec.MaxDepth:
		return dst, errDeep
	case m.form != formPlain:
		return e.special(dst, in, m, declared, depth)
	}
	members, err := readObject(in)
	if err != nil {
		return dst, err
	}
	base := len(e.spans)
	for len(e.spans)-base <= len(m.fields) && members.Next() { // with more, one is there twice
		f, start := m.byName[string(members.Key())], len(dst)
		switch {
		case f == nil && typed && string(members.Key()) == codec.TypeMember:
			typed, err = false, in.Skip()
		case f == nil:
			err = errNoField
		case in.Next() == jx.Null && !f.takesNull():
			err = in.Null()
		case f.isList:
			dst, err = e.list(dst, in, f, depth)
		case f.isMap:
			dst, err = e.mapEntries(dst, in, f, depth+1)
		default:
			dst, err = e.value(dst, in, f, f.hasPresence, depth)
		}
		if err != nil {
			return dst, codec.In(string(members.Key()), err)
		}
		if f != nil {
			e.spans = append(e.spans, span{rank: uint64(f.number), start: start, end: len(dst)})
		}
	}
	if err := members.Err(); err != nil {
		return dst, err
	}
	spans := e.pop(base)
	if twice := e.sort(dst, spans); twice != nil {
		return dst, codec.In(m.field(protowire.Number(twice.rank)).name, errRepeated)
	}
	return dst, m.checkPresence(spans)
}

func readObject(in *jx.Decoder) (jx.ObjIter, error) {
	if next := in.Next(); next != jx.Object {
		return jx.ObjIter{}, wrongType(next, "an object")
	}
	return in.ObjIter()
}

// takesNull reports whether null is a value of f. For any other field it means unset.
func (f *field) takesNull() bool {
	return !f.isList && (f.enum != nil && f.enum.isNull || f.message != nil && f.message.desc.FullName() == valueName)
}

// value appends one value with its tag.
func (e *encoder) value(dst []byte, in *jx.Decoder, f *field, keepZero bool, depth int) (_ []byte, err error) {
	before := len(dst)
	dst = appendTag(dst, f.number, f.wire)
	var isZero bool
	switch f.wire {
	case protowire.StartGroupType:
		dst, err = e.message(dst, in, f.message, f.digits, depth+1, false)
		dst = appendTag(dst, f.number, protowire.EndGroupType)
	case protowire.BytesType:
		var start int
		dst, start = openLength(dst)
		if f.message != nil {
			dst, err = e.message(dst, in, f.message, f.digits, depth+1, false)
		} else {
			dst, err = appendText(dst, in, f.kind)
		}
		if err != nil {
			return dst, err
		}
		if f.kind == protoreflect.StringKind && e.isDamaged(dst[start:]) {
			return dst, codec.ErrHalfSurrogate
		}
		isZero = len(dst) == start
		dst = closeLength(dst, start)
	default:
		var value bits
		value, err = readScalar(in, f)
		dst, isZero = appendNumber(dst, f.wire, value), value == 0
	}
	if isZero && !keepZero {
		dst = dst[:before]
	}
	return dst, err
}

func (e *encoder) isDamaged(text []byte) bool {
	return e.halfSurrogates && bytes.ContainsRune(text, utf8.RuneError)
}

// appendText appends the content of a string or of bytes.
func appendText(dst []byte, in *jx.Decoder, kind protoreflect.Kind) ([]byte, error) {
	text, err := readString(in)
	if err != nil || kind == protoreflect.StringKind {
		return append(dst, text...), err
	}
	return codec.AppendFromBase64(dst, text)
}

func readString(in *jx.Decoder) ([]byte, error) {
	if next := in.Next(); next != jx.String {
		return nil, wrongType(next, "a string")
	}
	return in.StrBytes()
}

func (e *encoder) list(dst []byte, in *jx.Decoder, f *field, depth int) ([]byte, error) {
	if next := in.Next(); next != jx.Array {
		return dst, wrongType(next, "an array")
	}
	elements, err := in.ArrIter()
	if err != nil {
		return dst, err
	}
	start := -1 // of packed numbers
	for i := 0; elements.Next(); i++ {
		if f.isPacked {
			if i == 0 {
				dst, start = openLength(appendTag(dst, f.number, protowire.BytesType))
			}
			var value bits
			value, err = readScalar(in, f)
			dst = appendNumber(dst, f.wire, value)
		} else {
			dst, err = e.value(dst, in, f, true, depth)
		}
		if err != nil {
			return dst, codec.In(strconv.Itoa(i), err)
		}
	}
	if start >= 0 {
		dst = closeLength(dst, start)
	}
	return dst, elements.Err()
}

func (e *encoder) mapEntries(dst []byte, in *jx.Decoder, f *field, depth int) ([]byte, error) {
	members, err := readObject(in)
	if err != nil {
		return dst, err
	}
	key, value, base := f.message.fields[0], f.message.fields[1], len(e.spans)
	for members.Next() {
		if depth > codec.MaxDepth {
			return dst, errDeep
		}
		if e.isDamaged(members.Key()) {
			return dst, codec.ErrHalfSurrogate
		}
		s := span{start: len(dst), key: members.Key()}
		var start int
		dst, start = openLength(appendTag(dst, f.number, protowire.BytesType))
		dst = appendTag(dst, key.number, key.wire)
		if key.kind == protoreflect.StringKind {
			dst = protowire.AppendBytes(dst, s.key)
		} else {
			var number bits
			number, err = parseScalar(key.kind, s.key)
			dst = appendNumber(dst, key.wire, number)
			s.rank, s.key = rank(key.kind, number), appendInteger(nil, key.kind, number) // 1 and 1.0 are one key
		}
		if err == nil {
			dst, err = e.value(dst, in, value, true, depth)
		}
		if err != nil {
			return dst, codec.In(string(members.Key()), err)
		}
		dst = closeLength(dst, start)
		s.end = len(dst)
		e.spans = append(e.spans, s)
	}
	if twice := e.sort(dst, e.pop(base)); twice != nil {
		return dst, codec.In(string(twice.key), errRepeated)
	}
	return dst, members.Err()
}
