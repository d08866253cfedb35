package protobuf

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
	"google.golang.org/protobuf/types/known/typepb"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

// apiProto is an earlier version of a message that has generated code.
const apiProto = proto3 + `package google.protobuf;
	message Api { string name = 1; repeated Method methods = 2; }
	message Method { string name = 1; bool request_streaming = 3; }`

func TestAGeneratedMessage(t *testing.T) {
	m := first(t, apiProto)
	sent := &apipb.Api{Name: "orders", Methods: []*apipb.Method{{Name: "Get"}, {RequestStreaming: true}}}
	expect.Equal(t, codec.Formats[codec.Protobuf].NameOf(sent), m.Name())
	framed := expect.Must(m.AppendFromGo([]byte("frame"), sent))(t)
	expect.Equal(t, string(framed), "frame"+string(expect.Must(proto.Marshal(sent))(t)))
	data := framed[len("frame"):]

	reused := &apipb.Api{Version: "stale"}
	var unset *apipb.Api
	expect.OK(t, m.Decode(data, reused))
	expect.Is(t, m.Decode(data, unset), errNil)
	expect.OK(t, m.Decode(data, &unset))
	if !proto.Equal(reused, sent) || !proto.Equal(unset, sent) {
		t.Errorf("got %v and %v", reused, unset)
	}

	const otherName = "the schema's message is google.protobuf.Api, and the Go message is google.protobuf.Type"
	expect.Says(t, m.Decode(data, new(typepb.Type)), otherName)
	_, err := m.AppendFromGo(nil, new(typepb.Type))
	expect.Says(t, err, otherName)
	_, err = m.AppendFromGo(nil, (*apipb.Api)(nil))
	expect.Is(t, err, errNil)
	_, err = m.AppendFromGo(nil, &apipb.Api{SourceContext: &sourcecontextpb.SourceContext{}})
	refusedAt(t, err, "source_context", "no such field")
	_, err = m.AppendFromGo(nil, &apipb.Api{Methods: []*apipb.Method{{}, {Name: "secret\xff"}}})
	refusedAt(t, err, "methods.1.name", "UTF-8")

	sent.ProtoReflect().SetUnknown([]byte("\x98\x06\x01"))
	_, err = m.AppendFromGo(nil, sent)
	refusedAt(t, err, "#99", "no such field")
}

func TestOtherGoValuesAreLeftToJSON(t *testing.T) {
	m := first(t, apiProto)
	for _, v := range []any{nil, 1, new(map[string]any), new(*struct{}), (**apipb.Api)(nil)} {
		expect.Equal(t, nameOf(v), "")
		expect.Equal(t, m.Decode(nil, v), errors.ErrUnsupported)
		_, err := m.AppendFromGo(nil, v)
		expect.Equal(t, err, errors.ErrUnsupported)
	}
}

func TestAGoMessageOfAnotherVersionIsRefusedOnlyForWhatIsSet(t *testing.T) {
	registered := first(t, `syntax = "proto2"; import "google/protobuf/timestamp.proto";
		message M {
			optional int32 amount = 1; optional string tax = 2; optional string tag = 3; repeated E states = 4;
			oneof way { string card = 5; string cash = 6; }
			repeated M parts = 7; map<string, M> by_sku = 8; optional Part part = 9; optional google.protobuf.Timestamp at = 10;
		}
		message Part { required string id = 1; }
		enum E { A = 0; B = 1; C = 2; }`)
	generated := first(t, proto3+`import "google/protobuf/timestamp.proto";
		message M {
			int64 amount = 1; string discount = 2; repeated string tag = 3; repeated E states = 4;
			string card = 5; string cash = 6;
			repeated M parts = 7; map<string, M> by_sku = 8; Part part = 9; google.protobuf.Timestamp at = 10; string added = 11;
		}
		message Part { string id = 1; }
		enum E { A = 0; B = 1; RENAMED = 2; ADDED = 3; }`)

	fits := goValue(t, generated, `states: [A, B] card: "x" parts { by_sku { key: "k" value { part { id: "a" } } } } at { seconds: 1 }`)
	got := goValue(t, generated, "")
	expect.OK(t, registered.Decode(expect.Must(registered.AppendFromGo(nil, fits))(t), got))
	if !proto.Equal(got, fits) {
		t.Errorf("got %v", got)
	}

	for _, c := range []struct{ value, path, cause string }{
		{`added: "secret"`, "added", "no such field"},
		{`amount: 1`, "amount", "has it as int64, and the schema as int32"},
		{`discount: "secret"`, "discount", "its number, 2, is that of tax"},
		{`tag: "secret"`, "tag", "as repeated string"},
		{`states: [A, RENAMED]`, "states.1", "no such value"},
		{`states: ADDED`, "states.0", "no such value"},
		{`states: 9`, "states.0", "no such value"},
		{`card: "secret" cash: "secret"`, "cash", "oneof way"},
		{`part {}`, "part.id", "required"},
		{`at { nanos: -1 }`, "at", "Timestamp"},
		{`card: "x" parts {} parts { by_sku { key: "k" value { added: "secret" } } }`, "parts.1.by_sku.k.added", "no such field"},
	} {
		t.Run(c.value, func(t *testing.T) {
			_, err := registered.AppendFromGo(nil, goValue(t, generated, c.value))
			refusedAt(t, err, c.path, c.cause)
		})
	}
}
