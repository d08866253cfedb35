package protobuf

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/test/expect"
)

var referenceJSON = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

// standardValues are for the messages that don't take any value in their fields.
var standardValues = map[protoreflect.Name][]string{
	"Timestamp": {`"0001-01-01T00:00:00Z"`, `"1969-12-31T23:59:59.100Z"`, `"2027-01-04T14:00:00.000100Z"`, `"9999-12-31T23:59:59.000000001Z"`},
	"Duration":  {`"0s"`, `"1.5s"`, `"86400s"`},
	"Struct":    {`{}`, `{"a":[1,{"b":null}]}`, `{"a":"x","c":true}`},
	"Value":     {`null`, `1e300`, `[[]]`, `{"a":1}`},
	"FieldMask": {`""`, `"orderNo,child.i32"`},
	"Any":       {`{}`, `{"@type":"x/google.protobuf.Int32Value","value":1}`},
}

func drawMessage(t *rapid.T, m protoreflect.Message, depth int) {
	if texts := standardValues[m.Descriptor().Name()]; texts != nil {
		if err := protojson.Unmarshal([]byte(rapid.SampledFrom(texts).Draw(t, "standard")), m.Interface()); err != nil {
			t.Fatal(err)
		}
		return
	}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		if depth > 2 || !rapid.Bool().Draw(t, "set") {
			continue
		}
		if !f.IsList() && !f.IsMap() {
			m.Set(f, drawValue(t, f, m.NewField(f), depth))
			continue
		}
		for range rapid.IntRange(0, 3).Draw(t, "count") {
			if all := m.Mutable(f); f.IsList() {
				all.List().Append(drawValue(t, f, all.List().NewElement(), depth))
			} else {
				key := drawValue(t, f.MapKey(), f.MapKey().Default(), depth).MapKey()
				all.Map().Set(key, drawValue(t, f.MapValue(), all.Map().NewValue(), depth))
			}
		}
	}
}

func drawValue(t *rapid.T, f protoreflect.FieldDescriptor, zero protoreflect.Value, depth int) protoreflect.Value {
	var v any
	switch zero := zero.Interface().(type) {
	case protoreflect.Message:
		drawMessage(t, zero, depth+1)
		v = zero
	case protoreflect.EnumNumber:
		v = zero
		if f.Enum().Name() != "NullValue" {
			v = protoreflect.EnumNumber(rapid.Int32Range(-2, 2).Draw(t, "enum"))
		}
	case string:
		v = rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"a", "b", strings.Repeat("long", 40)})).Draw(t, "string")
	case []byte:
		v = rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")
	case bool:
		v = rapid.Bool().Draw(t, "bool")
	case int32:
		v = rapid.Int32().Draw(t, "int32")
	case int64:
		v = rapid.Int64().Draw(t, "int64")
	case uint32:
		v = rapid.Uint32().Draw(t, "uint32")
	case uint64:
		v = rapid.Uint64().Draw(t, "uint64")
	case float32:
		v = rapid.Float32().Draw(t, "float")
	case float64:
		v = rapid.Float64Range(math.Inf(-1), math.Inf(1)).Draw(t, "double")
	}
	return protoreflect.ValueOf(v)
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func parseJSON(t failer, text []byte, err error) (v any) {
	t.Helper()
	if err == nil {
		err = json.Unmarshal(text, &v)
	}
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return v
}

// checkPaths compares, for every path in value and one that isn't, the pruned JSON with the full.
func checkPaths(t failer, m *message, data []byte, value any, path []string) {
	text, err := m.AppendJSON(nil, data, path)
	pruned := parseJSON(t, text, err)
	for _, name := range path {
		object, _ := pruned.(map[string]any)
		pruned = object[name]
	}
	if !reflect.DeepEqual(pruned, value) {
		t.Fatalf("at %q, %s should have %v", path, text, value)
	}
	if object, ok := value.(map[string]any); ok {
		for name, member := range object {
			checkPaths(t, m, data, member, append(path, name))
		}
		checkPaths(t, m, data, object["card"], append(path, "card"))
	}
}

func TestAgreesWithProtojson(t *testing.T) {
	all := first(t, allProto)
	otherwisePacked := first(t, strings.NewReplacer("packed = true", "packed = false", "packed = false", "packed = true").Replace(allProto))
	rapid.Check(t, func(t *rapid.T) {
		must := func(out []byte, err error) []byte {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
			return out
		}
		// Messages in a row are one message, merged.
		var data []byte
		for _, writer := range rapid.SliceOfN(rapid.SampledFrom([]*message{all, otherwisePacked}), 1, 3).Draw(t, "writers") {
			part := dynamicpb.NewMessage(writer.desc)
			drawMessage(t, part, 0)
			data = must(proto.MarshalOptions{Deterministic: true}.MarshalAppend(data, part))
		}
		want := dynamicpb.NewMessage(all.desc)
		must(nil, proto.Unmarshal(data, want))
		wantText := must(referenceJSON.Marshal(want))

		text := must(all.AppendJSON(nil, data, nil))
		value := parseJSON(t, text, nil)
		if !reflect.DeepEqual(value, parseJSON(t, wantText, nil)) {
			t.Fatalf("got  %s\nwant %s", text, wantText)
		}
		checkPaths(t, all, data, value, nil)

		// The value has one encoding, from whichever form it comes.
		encoded := must(all.AppendFromGo(nil, want))
		got := dynamicpb.NewMessage(all.desc)
		must(nil, all.Decode(encoded, got))
		if !proto.Equal(got, want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
		for _, form := range [][]byte{text, must(protojson.MarshalOptions{Multiline: true, UseEnumNumbers: true}.Marshal(want))} {
			if again := must(all.AppendFromJSON(nil, form)); string(again) != string(encoded) {
				t.Fatalf("%s\ngives %x\nand Go %x", form, again, encoded)
			}
		}
	})
}

func FuzzToJSON(f *testing.F) {
	all, old, price := first(f, allProto), first(f, oldProto), first(f, priceProto)
	for _, seed := range []string{
		`order_no: "a" s64: -1 wide: 1.5 lines {sku: "b"} counts: [1, 2] codes: 1 voucher {} child {cash: true} by_sku {key: "a"} by_flag {}`,
		`at {seconds: 1} took {nanos: 1} extra {fields {key: "a" value {bool_value: true}}} boxed {} detail {type_url: "/shop.All" value: "\x08\x01"}`,
	} {
		f.Add(expect.Must(proto.Marshal(goValue(f, all, seed)))(f))
	}
	f.Add(expect.Must(proto.Marshal(goValue(f, old, `id: "a" Address {Floor {level: 1}}`)))(f))
	f.Add([]byte(delimited(1, delimited(1, "\xfb\x1e")+"\x18\x02")))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range []*message{all, old, price} {
			text, err := m.AppendJSON(nil, data, nil)
			if err != nil {
				continue
			}
			if !json.Valid(text) {
				t.Fatalf("%s isn't JSON", text)
			}
			if m == price { // whose numbers may be too large for a float
				continue
			}
			value := parseJSON(t, text, nil)
			checkPaths(t, m, data, value, nil)
			// protojson spells groups otherwise, and lacks the schema's types for an Any.
			want := dynamicpb.NewMessage(m.desc)
			if m == old || strings.Contains(string(text), `"@type"`) || strings.Contains(string(text), `"none"`) || proto.Unmarshal(data, want) != nil {
				continue
			}
			wantText, err := referenceJSON.Marshal(want)
			if !reflect.DeepEqual(value, parseJSON(t, wantText, err)) {
				t.Fatalf("got  %s\nwant %s", text, wantText)
			}
		}
	})
}
