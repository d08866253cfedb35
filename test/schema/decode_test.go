package schema_test

import (
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func (f *fixture) resolved() []broker.Message {
	messages := testbed.ReadAll(f, f.broker, f.topic)
	for i := range messages {
		expect.OK(f, f.registry.Resolve(f.ctx, &messages[i]))
	}
	return messages
}

func TestAPathOrAStructForAnotherFormatFails(t *testing.T) {
	eachFormat(t, func(f *fixture) {
		f.send(0, "A", 1, "")
		messages := f.resolved()
		hits := expect.Must(expect.Must(matchers.XPath("/Event", nil))(f).Match(f.ctx, matchers.Request{Messages: messages}))(f)
		expect.Says(f, hits[0].Err, "needs a JSON path")
		expect.Equal(f, expect.Must(f.jsonPath("@type", "shop.Event").Match(f.ctx, matchers.Request{Messages: messages}))(f), []matchers.Hit{{}})

		var forAvro struct {
			Number int `avro:"step"`
		}
		if err := messages[0].Decode(&forAvro); f.format == schema.Avro {
			expect.Equal(f, []any{err, forAvro.Number}, []any{nil, 1})
		} else {
			expect.Says(f, err, "another format")
		}
	})
}

type paid struct {
	No string `avro:"no"`
}

func (paid) RecordName() string { return "shop.Paid" }

func TestARecordOfAUnionKeepsItsName(t *testing.T) {
	f := newFixture(t, schema.Avro)
	const fields = `,"type":"record","fields":[{"name":"no","type":"string"}]}`
	f.register(f.topic, schema.Source{Text: `[{"name":"shop.Cancelled"` + fields + `,{"name":"shop.Paid"` + fields + `]`})
	s := f.newSender(sender.Config{KeyJSONPath: "no", RequireKey: true, Encoder: f.direct.Encoder(schema.Subject{Name: f.topic})})
	expect.Must(s.SendBatch(f.ctx, []sender.Message{{Object: paid{"A"}}, {Value: []byte(`{"@type":"shop.Cancelled","no":"A"}`)}}))(t)
	messages := f.resolved()
	expect.Equal(t, []string{messages[0].Schema().Name(), messages[1].Schema().Name()}, []string{"shop.Paid", "shop.Cancelled"})
	expect.Equal(t, expect.Must(f.jsonPath("@type", "shop.Cancelled").Match(f.ctx, matchers.Request{Messages: messages}))(t), []matchers.Hit{{Index: 1}})
	var got paid
	expect.Equal(t, []any{messages[0].Decode(&got), got}, []any{nil, paid{"A"}})
	expect.Says(t, messages[1].Decode(&got), "is a shop.Cancelled")
}
