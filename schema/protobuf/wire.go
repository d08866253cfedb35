package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

var (
	errMalformed = errors.New("the data is cut short or isn't Protobuf")
	errWireType  = errors.New("the data has another type than the schema's")
	errRequired  = errors.New("the required field is missing")
	errDeep      = fmt.Errorf("the value nests deeper than the limit of %d", codec.MaxDepth)
	errLarge     = fmt.Errorf("the value is over the limit of %d bytes as JSON", codec.MaxJSONBytes)
)

func wireOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	}
	return protowire.VarintType
}

// bits are a value as the wire has it: a number, or where the content of a string or message lies in the data.
type bits uint64

func between(start, end int) bits { return bits(start)<<32 | bits(end) }

func (b bits) bounds() (start, end int) { return int(b >> 32), int(uint32(b)) }

func (b bits) in(data []byte) []byte { return data[b>>32 : uint32(b)] }

// readField reads the field at data[at:], and returns where the next starts, or -1 if it is malformed.
func readField(data []byte, at int) (number protowire.Number, wire protowire.Type, value bits, next int) {
	tag, n := uint64(data[at]), 1
	if tag >= 0x80 {
		tag, n = protowire.ConsumeVarint(data[at:])
	}
	if n < 0 || tag>>3 == 0 || tag>>3 > uint64(protowire.MaxValidNumber) {
		return 0, 0, 0, -1
	}
	number, wire, at = protowire.Number(tag>>3), protowire.Type(tag&7), at+n
	if at < len(data) && data[at] < 0x80 { // most lengths and numbers take one byte
		switch short := int(data[at]); {
		case wire == protowire.VarintType:
			return number, wire, bits(short), at + 1
		case wire == protowire.BytesType && short < len(data)-at:
			return number, wire, between(at+1, at+1+short), at + 1 + short
		}
	}
	switch wire {
	case protowire.BytesType:
		if content, n := protowire.ConsumeBytes(data[at:]); n >= 0 {
			return number, wire, between(at+n-len(content), at+n), at + n
		}
	case protowire.StartGroupType:
		if content, n := protowire.ConsumeGroup(number, data[at:]); n >= 0 {
			return number, wire, between(at, at+len(content)), at + n
		}
	default:
		if value, n := readNumber(data[at:], wire); n >= 0 {
			return number, wire, value, at + n
		}
	}
	return 0, 0, 0, -1
}

// readNumber returns a negative length if data doesn't start with a number of that type.
func readNumber(data []byte, wire protowire.Type) (bits, int) {
	switch wire {
	case protowire.VarintType:
		v, n := protowire.ConsumeVarint(data)
		return bits(v), n
	case protowire.Fixed32Type:
		v, n := protowire.ConsumeFixed32(data)
		return bits(v), n
	case protowire.Fixed64Type:
		v, n := protowire.ConsumeFixed64(data)
		return bits(v), n
	}
	return 0, -1
}

func appendNumber(dst []byte, wire protowire.Type, value bits) []byte {
	switch wire {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(dst, uint32(value))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(dst, uint64(value))
	}
	return binary.AppendUvarint(dst, uint64(value))
}

func appendTag(dst []byte, number protowire.Number, wire protowire.Type) []byte {
	return binary.AppendUvarint(dst, protowire.EncodeTag(number, wire))
}

// openLength leaves a byte for the length of what follows.
func openLength(dst []byte) (out []byte, start int) {
	return append(dst, 0), len(dst) + 1
}

// closeLength writes the length of dst[start:] before it, and moves that content if one byte isn't enough.
func closeLength(dst []byte, start int) []byte {
	length := len(dst) - start
	if length < 0x80 {
		dst[start-1] = byte(length)
		return dst
	}
	var buffer [binary.MaxVarintLen64]byte
	return slices.Replace(dst, start-1, start, binary.AppendUvarint(buffer[:0], uint64(length))...)
}

// integer returns the value of an integer or a bool. If it is signed, it is to be read as an int64.
func integer(kind protoreflect.Kind, value bits) (n uint64, signed bool) {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return uint64(int32(value)), true
	case protoreflect.Sint32Kind:
		return uint64(protowire.DecodeZigZag(uint64(uint32(value)))), true
	case protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		return uint64(value), true
	case protoreflect.Sint64Kind:
		return uint64(protowire.DecodeZigZag(uint64(value))), true
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return uint64(uint32(value)), false
	case protoreflect.BoolKind:
		return min(uint64(value), 1), false
	}
	return uint64(value), false
}

// rank maps the keys of a map, other than strings, to numbers in the same order.
func rank(kind protoreflect.Kind, key bits) uint64 {
	n, signed := integer(kind, key)
	if signed {
		return n ^ 1<<63
	}
	return n
}

func intSize(kind protoreflect.Kind) int {
	switch kind {
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return 64
	}
	return 32
}
