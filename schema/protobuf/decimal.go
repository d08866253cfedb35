package protobuf

import (
	"bytes"
	"strconv"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

const decimalName = "confluent.type.Decimal"

// isDecimal reports whether desc is Confluent's decimal, which may also come from a registered copy of its file.
func isDecimal(desc protoreflect.MessageDescriptor) bool {
	kinds := [...]protoreflect.Kind{protoreflect.BytesKind, protoreflect.Uint32Kind, protoreflect.Int32Kind}
	if desc.FullName() != decimalName || desc.Fields().Len() != len(kinds) {
		return false
	}
	for i, kind := range kinds {
		if f := desc.Fields().Get(i); int(f.Number()) != i+1 || f.Kind() != kind || f.Cardinality() != protoreflect.Optional {
			return false
		}
	}
	return true
}

// digits are the precision and scale that a field declares, as Kafka Connect does.
type digits struct {
	precision, scale int
	hasScale         bool
}

// declaredDigits reads the params of the option confluent.field_meta.
func declaredDigits(desc protoreflect.FieldDescriptor) *digits {
	const fieldMeta, params = 1088, 2
	// On the wire, an option looks the same whether it came as text or in a descriptor.
	options, _ := proto.Marshal(desc.Options())
	var declared digits
	for _, meta := range contents(options, fieldMeta) {
		for _, param := range contents(meta, params) {
			n, err := strconv.Atoi(string(bytes.Join(contents(param, 2), nil)))
			switch key := string(bytes.Join(contents(param, 1), nil)); {
			case err != nil:
			case key == "precision":
				declared.precision = n
			case key == "scale":
				declared.scale, declared.hasScale = n, true
			}
		}
	}
	return &declared
}

// contents returns the strings or messages with that number in data.
func contents(data []byte, wanted protowire.Number) (found [][]byte) {
	for at := 0; at >= 0 && at < len(data); {
		number, wire, value, next := readField(data, at)
		if number == wanted && wire == protowire.BytesType {
			found = append(found, value.in(data))
		}
		at = next
	}
	return found
}

// decimal writes a number at the field's scale, or else its own. Its precision is the count of its digits, as in Confluent's clients.
func (e *encoder) decimal(dst []byte, in *jx.Decoder, declared *digits) ([]byte, error) {
	text, err := readNumeric(in)
	if err != nil {
		return dst, err
	}
	n, err := codec.ParseNumber(text)
	if err != nil {
		return dst, err
	}
	precision, scale := 0, n.Scale()
	if declared != nil {
		precision = declared.precision
		if declared.hasScale {
			scale = declared.scale
		}
	}
	dst, start := openLength(appendTag(dst, 1, protowire.BytesType))
	dst, err = n.AppendUnscaled(dst, precision, scale)
	if err != nil {
		return dst, err
	}
	e.scratch, err = codec.AppendDecimal(e.scratch[:0], dst[start:], 0)
	count := len(bytes.TrimPrefix(e.scratch, []byte("-")))
	dst = protowire.AppendVarint(appendTag(closeLength(dst, start), 2, protowire.VarintType), uint64(count))
	if scale != 0 {
		dst = protowire.AppendVarint(appendTag(dst, 3, protowire.VarintType), uint64(scale))
	}
	return dst, err
}
