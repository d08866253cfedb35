package protobuf

import (
	_ "embed"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/waybill-go/waybill/schema/internal/codec"
	"github.com/waybill-go/waybill/test/expect"
)

var (
	//go:embed testdata/all.proto
	allProto string
	//go:embed testdata/old.proto
	oldProto string
)

const priceProto = proto3 + `import "confluent/type/decimal.proto"; import "confluent/meta.proto";
	message Price {
		confluent.type.Decimal free = 1;
		confluent.type.Decimal fixed = 2 [(confluent.field_meta) = {params: [{key: "precision", value: "5"}, {key: "scale", value: "2"}]}];
	}`

// first returns the first message of a schema.
func first(t testing.TB, text string, references ...codec.Reference) *message {
	t.Helper()
	s := expect.Must(compile(&codec.Source{Text: text, References: references}))(t)
	m, _, err := s.TypeNamed("")
	expect.OK(t, err)
	return m.(*message)
}

// goValue makes a message from Protobuf's text format.
func goValue(t testing.TB, m *message, text string) proto.Message {
	t.Helper()
	v := dynamicpb.NewMessage(m.desc)
	expect.OK(t, prototext.UnmarshalOptions{AllowPartial: true}.Unmarshal([]byte(text), v))
	return v
}

// delimited is a string or a message on the wire.
func delimited(number protowire.Number, content string) string {
	return string(protowire.AppendString(appendTag(nil, number, protowire.BytesType), content))
}

// refusedAt checks the path and the cause of an error, and that it doesn't quote the value "secret".
func refusedAt(t *testing.T, err error, path, cause string) {
	t.Helper()
	expect.Says(t, err, cause)
	got := ""
	if fieldErr, ok := errors.AsType[*codec.FieldError](err); ok {
		got = fieldErr.Path
	}
	expect.Equal(t, got, path)
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("the error quotes the value: %v", err)
	}
}
