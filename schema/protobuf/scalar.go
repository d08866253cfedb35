package protobuf

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var errNotBool = errors.New("the value is neither true nor false")

// appendScalar appends a number, a bool or an enum as JSON.
func appendScalar(dst []byte, f *field, value bits) []byte {
	switch {
	case f.kind == protoreflect.FloatKind:
		return codec.AppendFloat(dst, float64(math.Float32frombits(uint32(value))), 32)
	case f.kind == protoreflect.DoubleKind:
		return codec.AppendFloat(dst, math.Float64frombits(uint64(value)), 64)
	case f.enum != nil:
		name, known := f.enum.names[int32(value)]
		switch {
		case !known:
			return strconv.AppendInt(dst, int64(int32(value)), 10)
		case f.enum.isNull:
			return append(dst, "null"...)
		}
		return append(append(append(dst, '"'), name...), '"')
	case intSize(f.kind) == 64:
		return append(appendInteger(append(dst, '"'), f.kind, value), '"')
	}
	return appendInteger(dst, f.kind, value)
}

// appendInteger appends an integer or a bool, without quotes.
func appendInteger(dst []byte, kind protoreflect.Kind, value bits) []byte {
	switch n, signed := integer(kind, value); {
	case kind == protoreflect.BoolKind:
		return strconv.AppendBool(dst, n != 0)
	case signed:
		return strconv.AppendInt(dst, int64(n), 10)
	default:
		return strconv.AppendUint(dst, n, 10)
	}
}

// readScalar reads a number, a bool or an enum from JSON.
func readScalar(in *jx.Decoder, f *field) (bits, error) {
	switch next := in.Next(); {
	case f.kind == protoreflect.BoolKind:
		if next != jx.Bool {
			return 0, wrongType(next, "true or false")
		}
		b, err := in.Bool()
		return bits(protowire.EncodeBool(b)), err
	case f.enum != nil:
		return readEnum(in, f.enum)
	}
	text, err := readNumeric(in)
	if err != nil {
		return 0, err
	}
	return parseScalar(f.kind, text)
}

// readNumeric returns the text of a number or a string.
func readNumeric(in *jx.Decoder) ([]byte, error) {
	switch next := in.Next(); next {
	case jx.String:
		return in.StrBytes()
	case jx.Number:
		return in.Raw()
	default:
		return nil, wrongType(next, "a number")
	}
}

func readEnum(in *jx.Decoder, e *enum) (bits, error) {
	next := in.Next()
	switch {
	case next == jx.Null && e.isNull:
		return 0, in.Null()
	case next != jx.String && next != jx.Number:
		return 0, wrongType(next, "a name in "+string(e.name))
	}
	text, err := readNumeric(in)
	if err != nil {
		return 0, err
	}
	if number, ok := e.numbers[string(text)]; ok {
		return bits(number), nil
	}
	if next == jx.Number {
		number, err := codec.ParseInt(text, 32)
		if err != nil || !e.isClosed || e.names[int32(number)] != "" {
			return bits(number), err
		}
	}
	return 0, e.errUnknown()
}

func (e *enum) errUnknown() error {
	return fmt.Errorf("the schema's enum %s has no such value", e.name)
}

// parseScalar reads a number or, as the key of a map has it, a bool.
func parseScalar(kind protoreflect.Kind, text []byte) (bits, error) {
	switch kind {
	case protoreflect.BoolKind:
		if string(text) != "true" && string(text) != "false" {
			return 0, errNotBool
		}
		return bits(protowire.EncodeBool(text[0] == 't')), nil
	case protoreflect.FloatKind:
		f, err := codec.ParseFloat(text, 32)
		return bits(math.Float32bits(float32(f))), err
	case protoreflect.DoubleKind:
		f, err := codec.ParseFloat(text, 64)
		return bits(math.Float64bits(f)), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		n, err := codec.ParseUint(text, intSize(kind))
		return bits(n), err
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		n, err := codec.ParseInt(text, intSize(kind))
		return bits(protowire.EncodeZigZag(n)), err
	}
	n, err := codec.ParseInt(text, intSize(kind))
	return bits(n), err
}

func wrongType(got jx.Type, want string) error {
	return fmt.Errorf("the value is a JSON %s, where the schema has %s", got, want)
}
