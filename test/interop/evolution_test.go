package interop

import (
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
)

func avroVersion(fields string) []file {
	return []file{{"payment", `{"type": "record", "name": "SHOP.Payment", "fields": [` + fields + `]}`}}
}

func protoVersion(fields string) []file {
	return []file{{"payment.proto", `syntax = "proto3"; package SHOP; message Payment {` + fields + `}`}}
}

func jsonVersion(properties string) []file {
	return []file{{"payment", `{"title": "SHOP.Payment", "type": "object", "additionalProperties": false, "properties": {` + properties + `}}`}}
}

var firstVersions = []part{
	{schema.Avro, avroVersion(`{"name": "id", "type": "string"}, {"name": "cents", "type": "int"}`), "SHOP.Payment", "", `dict(id="A1", cents=5)`, `{"id":"A1","cents":5}`},
	{schema.Protobuf, protoVersion(`string id = 1; int32 cents = 2;`), "SHOP.Payment", "", `dict(id="A1", cents=5)`, `{"id":"A1","cents":5}`},
	{schema.JSONSchema, jsonVersion(`"id": {"type": "string"}, "cents": {"type": "integer"}`), "SHOP.Payment", "", `dict(id="A1", cents=5)`, `{"id":"A1","cents":5}`},
}

// secondVersions add a currency, in the middle. oldAsNew is what a reader with
// that schema makes of the first version's value, and newAsOld the reverse.
var secondVersions = map[schema.Format]struct {
	files              []file
	oldAsNew, newAsOld string
}{
	schema.Avro: {
		avroVersion(`{"name": "id", "type": "string"}, {"name": "currency", "type": "string", "default": "EUR"}, {"name": "cents", "type": "int"}`),
		`dict(id="A1", cents=5, currency="EUR")`, `dict(id="B2", cents=7)`,
	},
	schema.Protobuf: {protoVersion(`string id = 1; string currency = 3; int32 cents = 2;`), `dict(id="A1", cents=5)`, `dict(id="B2", cents=7)`},
	// A closed JSON schema has no place for a member that came later.
	schema.JSONSchema: {jsonVersion(`"id": {"type": "string"}, "currency": {"type": "string"}, "cents": {"type": "integer"}`), `dict(id="A1", cents=5)`, ""},
}

type oldPayment struct {
	ID    string `avro:"id" json:"id"`
	Cents int32  `avro:"cents" json:"cents"`
}

type newPayment struct {
	ID       string `avro:"id" json:"id"`
	Currency string `avro:"currency" json:"currency"`
	Cents    int32  `avro:"cents" json:"cents"`
}

func decoded[T any](f *fixture, at place, value *part) (v T) {
	f.Helper()
	expect.OK(f, f.read(at, value).Decode(&v))
	return v
}

func withValue(p part, python string) *part {
	p.Python = python
	return &p
}

func TestEvolution(t *testing.T) {
	eachFormat(t, firstVersions, func(f *fixture, first *part) {
		next := secondVersions[first.Format]
		second := f.own(part{first.Format, next.files, first.Record, "", `dict(id="B2", currency="DKK", cents=7)`, `{"id":"B2","currency":"DKK","cents":7}`})

		// Python moves on while a sender of ours is running.
		theirFirst, running := f.pythonWrites(nil, first), f.sender(schema.Subject{})
		ourFirst := f.send(running, sender.Message{Object: oldPayment{"A1", 5}})
		_, err := running.Send(expect.Context(f), sender.Message{Value: []byte(second.Text)})
		expect.Says(f, err, `field "currency"`)
		theirSecond := f.pythonWrites(nil, second)
		var ourSecond place
		expect.Eventually(f, "the sender has the new version", func() bool {
			receipt, err := running.Send(expect.Context(f), sender.Message{Object: newPayment{"B2", "DKK", 7}})
			ourSecond = place{receipt.Partition, receipt.Offset}
			return err == nil
		})

		expect.Equal(f, decoded[oldPayment](f, theirFirst, first), oldPayment{"A1", 5})
		expect.Equal(f, decoded[newPayment](f, theirFirst, first), newPayment{"A1", "", 5})
		expect.Equal(f, decoded[oldPayment](f, theirSecond, second), oldPayment{"B2", 7})
		expect.Equal(f, decoded[newPayment](f, theirSecond, second), newPayment{"B2", "DKK", 7})

		f.pythonReads(ourFirst, nil, first)
		f.pythonReads(ourFirst, nil, withValue(*second, next.oldAsNew))
		f.pythonReads(ourSecond, nil, second)
		if next.newAsOld != "" {
			f.pythonReads(ourSecond, nil, withValue(*first, next.newAsOld))
		}

		fixed := f.send(f.sender(schema.Subject{Version: 1}), sender.Message{Value: []byte(first.Text)})
		expect.Equal(f, f.read(fixed, first).Value, f.read(theirFirst, first).Value)
	})
}

func TestTheRegistrysRefusalOfAnIncompatibleSchemaIsReported(t *testing.T) {
	f := newFixture(t, 1)
	subject := f.topic + "-value"
	expect.OK(t, f.register(subject, f.own(firstVersions[0])))
	expect.OK(t, f.admin.SetCompatibility(expect.Context(t), sr.SetCompatibility{Level: sr.CompatBackward}, subject)[0].Err)
	expect.OK(t, f.register(subject, f.own(part{Format: schema.Avro, Files: secondVersions[schema.Avro].files})))
	expect.Says(t, f.register(subject, f.own(part{Format: schema.Avro, Files: avroVersion(`{"name": "id", "type": "long"}`)})), "HTTP 409")
}
