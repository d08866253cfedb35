package protobuf

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

func reference(name, text string, references ...codec.Reference) codec.Reference {
	return codec.Reference{Name: name, Source: &codec.Source{Text: text, References: references}}
}

// asDescriptor returns m's file as a descriptor in base64, after a change if that isn't nil.
func asDescriptor(t testing.TB, m *message, change func(*descriptorpb.FileDescriptorProto)) string {
	file := protodesc.ToFileDescriptorProto(m.desc.ParentFile())
	file.Name = new("any/name.proto")
	if change != nil {
		change(file)
	}
	return base64.StdEncoding.EncodeToString(expect.Must(proto.Marshal(file))(t))
}

func roundTrip(t *testing.T, m *message, text string) string {
	t.Helper()
	return string(expect.Must(m.AppendJSON(nil, expect.Must(m.AppendFromJSON(nil, []byte(text)))(t), nil))(t))
}

func TestASchemaAndItsReferencesMayBeTextOrDescriptors(t *testing.T) {
	const order = proto3 + `import "line.proto"; import "price.proto"; message Order { Line line = 1; Price total = 2; }`
	const line = proto3 + `import "price.proto"; message Line { Price price = 1; }`
	textPrice := reference("price.proto", priceProto)
	textOrder := first(t, order, reference("line.proto", line, textPrice), textPrice)
	for _, orderText := range []string{order, asDescriptor(t, textOrder, nil)} {
		for _, lineText := range []string{"\ufeff" + line + "\r\n", asDescriptor(t, first(t, line, textPrice), nil) + "\r\n"} {
			for _, priceText := range []string{priceProto, asDescriptor(t, first(t, priceProto), nil)} {
				m := first(t, orderText, reference("line.proto", lineText, reference("price.proto", priceText)))
				expect.Equal(t, roundTrip(t, m, `{"line":{"price":{"fixed":1}},"total":{}}`), `{"line":{"price":{"fixed":1.00}},"total":{}}`)
			}
		}
	}
}

// Python's client registers what protoc has put in the generated code, which has no json_name unless the schema does.
func TestADescriptorFromPython(t *testing.T) {
	m := first(t, "CgdvLnByb3RvImIKAU8SEAoIb3JkZXJfbm8YASABKAkSHQoGYnlfc2t1GAIgAygLMg0uTy5CeVNrdUVudHJ5GiwKCkJ5U2t1RW50"+
		"cnkSCwoDa2V5GAEgASgJEg0KBXZhbHVlGAIgASgFOgI4AWIGcHJvdG8z")
	expect.Equal(t, roundTrip(t, m, `{"orderNo":"a","bySku":{"b":1}}`), `{"order_no":"a","by_sku":{"b":1}}`)
}

func TestBuiltinImportsNeedNoReference(t *testing.T) {
	text := proto3 + `import "google/protobuf/api.proto";`
	for name := range builtins {
		text += fmt.Sprintf("import %q;", name)
	}
	m := first(t, text+`message M { google.type.Money total = 1 [(confluent.field_meta).tags = "PII"]; }`)
	expect.Equal(t, roundTrip(t, m, `{"total":{"units":1}}`), `{"total":{"currency_code":"","units":"1","nanos":0}}`)
}

func TestOtherSpellingsOfASchema(t *testing.T) {
	for _, c := range []struct{ name, schema, value string }{
		{"a map as Java prints it", proto3 + `message M { repeated .M.LabelsEntry labels = 1;
			message LabelsEntry { option map_entry = true; string key = 1; int32 value = 2; } }`, `{"labels":{"a":1}}`},
		{"an edition", `edition = "2023"; message M { int32 a = 1; int32 b = 2 [features.field_presence = IMPLICIT];
			M c = 3 [features.message_encoding = DELIMITED]; }`, `{"a":0,"b":0,"c":{"b":1}}`},
		{"a false Timestamp", proto3 + `package google.protobuf; message Timestamp { string a = 1; }`, `{"a":"b"}`},
		{"a false Decimal", proto3 + `package confluent.type; message Decimal { string a = 1; }`, `{"a":"b"}`},
		{"an Any alone", proto3 + `import "google/protobuf/any.proto"; message M { google.protobuf.Any a = 1; }`,
			`{"a":{"@type":"x/google.protobuf.StringValue","value":"b"}}`},
	} {
		t.Run(c.name, func(t *testing.T) { expect.Equal(t, roundTrip(t, first(t, c.schema), c.value), c.value) })
	}
}

func TestABadSchemaIsRefused(t *testing.T) {
	all := first(t, allProto)
	for cause, text := range map[string]string{
		"(schema):2:":                   proto3 + "\nmessage M { int32 a = ; }",
		"unknown type Missing":          proto3 + `message M { Missing a = 1; }`,
		"nor among the schema's":        proto3 + `import "testdata/all.proto";`,
		"cycle":                         proto3 + `import "(schema)";`,
		"neither .proto text nor":       "abcd",
		"over the limit of 2097152":     strings.Repeat(" ", maxFileBytes+1),
		"deeper than the limit":         "option (a) = " + strings.Repeat("{a ", 1000) + "{}" + strings.Repeat("}", 1000) + ";",
		"a full name is over the limit": "message " + strings.Repeat("M", maxNameBytes) + " {}",
		"conflicting fields": asDescriptor(t, all, func(f *descriptorpb.FileDescriptorProto) {
			f.MessageType[1].Field[1].Number = new(int32(1))
		}),
		"map": asDescriptor(t, all, func(f *descriptorpb.FileDescriptorProto) {
			f.MessageType[0].NestedType[0].Field = f.MessageType[0].NestedType[0].Field[:1]
		}),
	} {
		t.Run(cause, func(t *testing.T) {
			_, err := compile(&codec.Source{Text: text})
			expect.Says(t, err, cause)
			t.Log(err)
		})
	}
}

func TestMessageIndexes(t *testing.T) {
	const text = proto3 + `package p; import "google/type/date.proto";
		enum E { Z = 0; }
		message First {}
		message Outer { message A {} message B { message C {} } map<string, string> m = 1; }
		message Mapped { map<string, string> m = 1; message A {} message B {} }`
	fromText := first(t, text).schema
	fromDescriptor := first(t, asDescriptor(t, fromText.top[0], nil)).schema

	for name, want := range map[string]string{
		"p.First": "\x00", "p.Outer": "\x02\x02", "p.Outer.A": "\x04\x02\x00", "p.Outer.B.C": "\x06\x02\x02\x00", "p.Mapped.B": "\x04\x04\x04",
	} {
		for _, s := range []*schema{fromText, fromDescriptor} {
			named, choice, err := s.TypeNamed(name)
			expect.OK(t, err)
			expect.Equal(t, string(choice), want)
			found, length, err := s.TypeAt([]byte(want + "\x08\x01"))
			expect.OK(t, err)
			expect.Equal(t, found, named)
			expect.Equal(t, found.Name(), name)
			expect.Equal(t, length, len(want))
		}
	}

	for _, c := range []struct {
		s          *schema
		data, want string
	}{
		{fromText, "\x02\x00", "p.First"},
		{fromText, "\x04\x04\x00", "p.Mapped.A"}, // from a client that doesn't count the map's entry
		{fromText, "\x04\x04\x02", "mean p.Mapped.A to some clients and p.Mapped.B to others"},
		{fromDescriptor, "\x04\x04\x02", "p.Mapped.A"},
		{fromDescriptor, "\x04\x04\x00", "name no message"},
		{fromText, "\x02\x06", "name no message"},
		{fromText, "\x02\x01", "name no message"},
		{fromText, "\x04\x00\x00", "name no message"},
		{fromText, "", "malformed"},
		{fromText, "\x01", "malformed"},
		{fromText, "\x04\x02", "malformed"},
		{fromText, "\xfe\xff\xff\xff\x0f", "malformed"},
	} {
		if found, _, err := c.s.TypeAt([]byte(c.data)); err != nil {
			expect.Says(t, err, c.want)
		} else {
			expect.Equal(t, found.Name(), c.want)
		}
	}

	for name, cause := range map[string]string{
		"First": "no message", "p.Outer.MEntry": "no message", "google.type.Date": "only imports", "p.Mapped.A": "before the map fields",
	} {
		_, _, err := fromText.TypeNamed(name)
		expect.Says(t, err, cause)
	}
}

func FuzzCompile(f *testing.F) {
	for _, text := range []string{allProto, oldProto, priceProto} {
		f.Add([]byte(text), []byte("\x00\x0a\x00"))
		f.Add(expect.Must(base64.StdEncoding.DecodeString(asDescriptor(f, first(f, text), nil)))(f), []byte("\x00\xe2\x01\x00"))
	}
	f.Fuzz(func(t *testing.T, source, data []byte) {
		for _, text := range []string{string(source), base64.StdEncoding.EncodeToString(source)} {
			s, err := compile(&codec.Source{Text: text})
			if err != nil {
				continue
			}
			m, length, err := s.TypeAt(data)
			if err != nil {
				continue
			}
			if out, err := m.AppendJSON(nil, data[length:], nil); err == nil {
				if !json.Valid(out) {
					t.Fatalf("%s isn't JSON", out)
				}
				_, _ = m.AppendFromJSON(nil, out)
			}
		}
	})
}
