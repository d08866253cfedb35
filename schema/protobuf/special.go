package protobuf

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/waybill-go/waybill/schema/internal/codec"
)

// A form is how a message looks as JSON.
type form int8

const (
	formPlain   form = iota // an object of its fields
	formWrapper             // its one field
	formDecimal
	formAny
	formTimestamp
	formText // Duration and FieldMask, which are left to protojson
	formJSON // Struct, Value and ListValue, likewise
)

const valueName = "google.protobuf.Value"

var standardForms = map[string]form{
	"google/protobuf/any.proto":        formAny,
	"google/protobuf/duration.proto":   formText,
	"google/protobuf/field_mask.proto": formText,
	"google/protobuf/struct.proto":     formJSON,
	"google/protobuf/timestamp.proto":  formTimestamp,
	"google/protobuf/wrappers.proto":   formWrapper,
}

// formOf goes by the file, which no reference can replace, so a message that only has such a name is plain.
func formOf(desc protoreflect.MessageDescriptor) form {
	switch {
	case isDecimal(desc):
		return formDecimal
	case desc.IsMapEntry():
		return formPlain
	}
	return standardForms[desc.ParentFile().Path()]
}

func (d *decoder) special(dst []byte, m *message, parts chain, depth int) ([]byte, error) {
	chains, err := d.scan(m, parts, nil)
	if err != nil {
		return dst, err
	}
	switch m.form {
	case formWrapper:
		return d.value(dst, m.fields[0], chains[0], nil, depth)
	case formDecimal:
		return codec.AppendDecimal(dst, d.last(chains[0]).in(d.data), int(int32(d.last(chains[2]))))
	case formAny:
		return d.any(dst, m.schema, chains[0], chains[1], depth)
	case formTimestamp: // common enough to spare it protojson's allocations
		t := timestamppb.Timestamp{Seconds: int64(d.last(chains[0])), Nanos: int32(d.last(chains[1]))}
		if !t.IsValid() {
			return dst, m.errInvalid()
		}
		return appendTime(dst, t.AsTime()), nil
	}

	value := m.newStandard()
	options := proto.UnmarshalOptions{Merge: true, RecursionLimit: codec.MaxDepth - depth + 1}
	for i := parts.first; i != 0; i = d.after(i, parts) {
		if err := options.Unmarshal(d.occurrences[i].value.in(d.data), value); err != nil {
			return dst, fmt.Errorf("%w: %w", m.errInvalid(), err)
		}
	}
	text, err := protojson.Marshal(value)
	if err != nil {
		return dst, m.errInvalid()
	}
	out := bytes.NewBuffer(dst)
	err = json.Compact(out, text) // protojson varies its spaces on purpose
	return out.Bytes(), err
}

// appendTime writes 0, 3, 6 or 9 decimals, as protojson does.
func appendTime(dst []byte, t time.Time) []byte {
	dst = t.AppendFormat(append(dst, '"'), time.RFC3339)
	dst = dst[:len(dst)-len("Z")]
	if t.Nanosecond() != 0 {
		point := len(dst)
		dst = strconv.AppendInt(dst, 1e9+int64(t.Nanosecond()), 10)
		dst[point] = '.'
		for range 2 {
			dst = bytes.TrimSuffix(dst, []byte("000"))
		}
	}
	return append(dst, `Z"`...)
}

func (e *encoder) special(dst []byte, in *jx.Decoder, m *message, declared *digits, depth int) ([]byte, error) {
	switch m.form {
	case formWrapper:
		return e.value(dst, in, m.fields[0], false, depth)
	case formDecimal:
		return e.decimal(dst, in, declared)
	case formAny:
		return e.any(dst, in, m, depth)
	}
	text, err := in.Raw()
	if err != nil {
		return dst, err
	}
	value := m.newStandard()
	if err := (protojson.UnmarshalOptions{RecursionLimit: codec.MaxDepth}).Unmarshal(text, value); err != nil {
		return dst, m.errInvalid()
	}
	out, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, value)
	if err != nil {
		return dst, m.errInvalid()
	}
	switch m.form {
	case formTimestamp:
		if bytes.IndexByte(text, ',') >= 0 { // after a comma, protojson drops the digits past nanoseconds
			return dst, m.errInvalid()
		}
	case formJSON:
		if err := checkDoubles(text); err != nil {
			return dst, err
		}
		return out, e.checkReadable(m, out[len(dst):], depth) // the wire has several levels for each of JSON's
	}
	return out, nil
}

// checkReadable refuses data that no reader could turn into JSON.
func (e *encoder) checkReadable(m *message, data []byte, depth int) (err error) {
	e.scratch, err = m.appendJSON(e.scratch[:0], data, nil, depth)
	return err
}

// checkDoubles refuses an integer, such as a 64-bit id, that would change as a double.
func checkDoubles(text []byte) error {
	in := json.NewDecoder(bytes.NewReader(text))
	in.UseNumber()
	for token, err := in.Token(); err == nil; token, err = in.Token() {
		if n, ok := token.(json.Number); ok && !strings.ContainsAny(string(n), ".eE") {
			f, _ := n.Float64()
			if strconv.FormatFloat(f, 'f', -1, 64) != string(n) {
				return errors.New("an integer would be rounded, since " + valueName + " holds doubles: give it as a string")
			}
		}
	}
	return nil
}

// newStandard returns a new value of one of google.protobuf's messages, all of which the compiler links.
func (m *message) newStandard() proto.Message {
	t, _ := protoregistry.GlobalTypes.FindMessageByName(m.desc.FullName())
	return t.New().Interface()
}

var examples = map[protoreflect.Name]string{
	"Timestamp": `, such as "2027-01-04T14:00:00.123Z"`,
	"Duration":  `, such as "1.5s"`,
	"FieldMask": `, such as "orderNo,customer.name"`,
}

// errInvalid stands in for protojson's errors, which quote the value.
func (m *message) errInvalid() error {
	return fmt.Errorf("the value isn't a valid %s%s", m.Name(), examples[m.desc.Name()])
}
