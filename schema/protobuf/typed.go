package protobuf

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errNil      = errors.New("the Go message is a nil pointer")
	messageType = reflect.TypeFor[proto.Message]()
)

// Decode fills a proto.Message, or a variable that points to one.
func (m *message) Decode(data []byte, v any) error {
	target, ok := v.(proto.Message)
	if !ok {
		return m.decodeNew(data, reflect.ValueOf(v))
	}
	if _, err := m.goDescriptor(target); err != nil {
		return err
	}
	return proto.UnmarshalOptions{RecursionLimit: codec.MaxDepth}.Unmarshal(data, target)
}

func (m *message) decodeNew(data []byte, v reflect.Value) error {
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Pointer || !v.Elem().Type().Implements(messageType) {
		return errors.ErrUnsupported
	}
	target := v.Elem()
	if target.IsNil() {
		target = reflect.New(target.Type().Elem())
	}
	if err := m.Decode(data, target.Interface()); err != nil {
		return err
	}
	v.Elem().Set(target)
	return nil
}

func (m *message) goDescriptor(v proto.Message) (protoreflect.MessageDescriptor, error) {
	r := v.ProtoReflect()
	desc := r.Descriptor()
	switch {
	case desc == nil || !r.IsValid():
		return nil, errNil
	case desc.FullName() != m.desc.FullName():
		return nil, fmt.Errorf("the schema's message is %s, and the Go message is %s", m.Name(), desc.FullName())
	}
	return desc, nil
}

// AppendFromGo marshals a proto.Message, which may have been generated from another version
// of the schema, and then checks that this version reads the result as it was meant.
func (m *message) AppendFromGo(dst []byte, v any) ([]byte, error) {
	source, ok := v.(proto.Message)
	if !ok {
		return dst, errors.ErrUnsupported
	}
	desc, err := m.goDescriptor(source)
	if err != nil {
		return dst, err
	}
	out, marshalErr := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.MarshalAppend(dst, source)
	if marshalErr != nil {
		return dst, findInvalidString(source.ProtoReflect(), marshalErr)
	}
	if len(out)-len(dst) > math.MaxInt32 {
		return dst, errLarge
	}
	e := newEncoder()
	defer e.release()
	if err := e.check(out[len(dst):], m.mappingFrom(desc), 1); err != nil {
		return dst, err
	}
	return out, nil
}

// check refuses a message's data if it doesn't fit the schema. It also sorts the fields, since Go puts oneofs last.
func (e *encoder) check(data []byte, p *mapping, depth int) error {
	if depth > codec.MaxDepth {
		return errDeep
	}
	m, base := p.to, len(e.spans)
	if m.form > formWrapper {
		return e.checkReadable(m, data, depth)
	}
	var previous protowire.Number
	for at, index := 0, 0; at < len(data); index++ {
		number, wire, value, next := readField(data, at)
		if next < 0 {
			return errMalformed
		}
		f := m.field(number)
		if f == nil {
			return codec.In(p.nameOf(number), errNoField)
		}
		if number == previous {
			e.spans[len(e.spans)-1].end = next
		} else {
			e.spans = append(e.spans, span{rank: uint64(number), start: at, end: next})
			previous, index = number, 0
		}
		if err := e.checkField(data, f, p, wire, value, index, depth); err != nil {
			if m.isEntry {
				return err
			}
			return codec.In(p.nameOf(number), err)
		}
		at = next
	}
	spans := e.pop(base)
	e.sort(data, spans)
	return m.checkPresence(spans)
}

func (e *encoder) checkField(data []byte, f *field, p *mapping, wire protowire.Type, value bits, index, depth int) (err error) {
	from := &p.fields[f.index]
	switch {
	case from.conflict != nil:
		return from.conflict
	case !f.accepts(wire):
		return errWireType
	case f.message != nil:
		err = e.check(value.in(data), from.inner(f), depth+1)
	case f.kind == protoreflect.StringKind && !utf8.Valid(value.in(data)):
		err = codec.ErrUTF8
	case wire != f.wire:
		for packed := value.in(data); len(packed) > 0 && err == nil; {
			number, n := readNumber(packed, f.wire)
			if n < 0 {
				return errMalformed
			}
			if f.enum != nil && !from.allows(f.enum, int32(number)) {
				return codec.In(strconv.Itoa(index), f.enum.errUnknown())
			}
			packed, index = packed[n:], index+1
		}
	case f.enum != nil && !from.allows(f.enum, int32(value)):
		err = f.enum.errUnknown()
	}
	switch {
	case err != nil && f.isList:
		return codec.In(strconv.Itoa(index), err)
	case err != nil && f.isMap:
		return codec.In(keyOf(value.in(data), f.message.fields[0]), err)
	}
	return err
}

// keyOf returns the key of a map's entry, which Go writes first.
func keyOf(entry []byte, key *field) string {
	if len(entry) == 0 {
		return ""
	}
	switch number, wire, value, _ := readField(entry, 0); {
	case number != key.number || wire != key.wire:
		return ""
	case wire == protowire.BytesType:
		return string(value.in(entry))
	default:
		return string(appendInteger(nil, key.kind, value))
	}
}

// findInvalidString gives a path to the error that Marshal has for a string that isn't UTF-8. Else it returns otherwise.
func findInvalidString(m protoreflect.Message, otherwise error) error {
	var inValue func(v protoreflect.Value) error
	inValue = func(v protoreflect.Value) error {
		switch v := v.Interface().(type) {
		case string:
			if !utf8.ValidString(v) {
				return codec.ErrUTF8
			}
		case protoreflect.Message:
			for f, inner := range v.Range {
				if err := inValue(inner); err != nil {
					return codec.In(memberName(f), err)
				}
			}
		case protoreflect.List:
			for i := range v.Len() {
				if err := inValue(v.Get(i)); err != nil {
					return codec.In(strconv.Itoa(i), err)
				}
			}
		case protoreflect.Map:
			for key, inner := range v.Range {
				if err := cmp.Or(inValue(key.Value()), inValue(inner)); err != nil {
					return codec.In(key.String(), err)
				}
			}
		}
		return nil
	}
	return cmp.Or(inValue(protoreflect.ValueOfMessage(m)), otherwise)
}
