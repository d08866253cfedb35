package interop

import (
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/expect"
)

// Apicurio has no GUIDs. These schemas, headers and values are what the serializers of Python's
// confluent-kafka 2.16.1 made with header_schema_id_serializer, when given these GUIDs.
var schemasByGUID = map[string]schema.Source{
	"11111111-2222-4333-8444-555555555501": {Text: `{"type": "string"}`},
	"11111111-2222-4333-8444-555555555502": {Text: `{"type": "record", "name": "Payment", "fields": [{"name": "cents", "type": "long"}, {"name": "id", "type": "string"}]}`},
	// message Order {} message Payment { message Part { int32 cents = 1; } }
	"11111111-2222-4333-8444-555555555503": {Format: schema.Protobuf, Text: "CgdwLnByb3RvIgcKBU9yZGVyIicKB1BheW1lbnQaHAoEUGFydBIUCgVjZW50cxgBIAEoBVIFY2VudHNiBnByb3RvMw=="},
	"11111111-2222-4333-8444-555555555504": {Format: schema.JSONSchema, Text: `{"title": "Payment"}`},
}

func TestIDsInHeaders(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(schemasByGUID[strings.TrimPrefix(r.URL.Path, "/schemas/guids/")]) // the client reports a failure
	}))
	defer server.Close()
	registry := expect.Must(schema.Open(schema.Config{URL: server.URL, Keys: true}))(t)
	defer registry.Close()
	fromHex := func(text string) []byte { return expect.Must(hex.DecodeString(text))(t) }

	for _, c := range []struct{ header, value, name, json string }{
		{"0111111111222243338444555555555502", "000a4131303432", "Payment", `{"cents":0,"id":"A1042"}`}, // it looks like a frame
		{"0111111111222243338444555555555503040200", "0805", "Payment.Part", `{"cents":5}`},
		{"011111111122224333844455555555550300", "", "Order", `{}`},
		{"0111111111222243338444555555555504", "7b2263656e7473223a357d", "Payment", `{"cents":5}`},
	} {
		m := broker.Message{Key: fromHex("044131"), Value: fromHex(c.value), Headers: []broker.Header{
			{Key: "__key_schema_id", Value: fromHex("0111111111222243338444555555555501")},
			{Key: "__value_schema_id", Value: fromHex(c.header)},
		}}
		expect.OK(t, registry.Resolve(expect.Context(t), &m))
		expect.Equal(t, string(expect.Must(m.KeyText())(t)), "A1")
		expect.Equal(t, string(expect.Must(m.JSON())(t)), c.json)
		expect.Equal(t, m.Schema().Name(), c.name)
	}
}
