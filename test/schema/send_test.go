package schema_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/xmldoc"
)

func TestJSONAndAGoValueAreStoredAlike(t *testing.T) {
	eachFormat(t, func(f *fixture) {
		for _, m := range []sender.Message{{Value: []byte("\uFEFF" + `{"order":{"id":"A"},"step":1}`)}, {Object: newEvent("A", 1, "")}} {
			expect.Equal(f, string(expect.Must(f.sender.Key(m))(f)), "A")
			expect.Equal(f, string(expect.Must(f.sender.Send(f.ctx, m))(f).Key), "A")
		}
		expect.Must(f.sender.Send(f.ctx, sender.Message{Key: []byte("A")}))(f)
		stored := testbed.ReadAll(f, f.broker, f.topic)
		expect.Equal(f, []any{stored[0].Framed(), stored[1].Value, stored[2].Value == nil}, []any{true, stored[0].Value, true})
		expect.OK(f, f.registry.Resolve(f.ctx, &stored[0]))
		expect.Equal(f, string(expect.Must(stored[0].JSON())(f)), `{"order":{"id":"A"},"step":1}`)
		expect.Equal(f, stored[0].Schema().Name(), "shop.Event")
	})
}

func TestWhatDoesNotFitIsNeitherQueuedNorStaged(t *testing.T) {
	eachFormat(t, func(f *fixture) {
		db := databases.SQLite(f).Connect(f)
		box := expect.Must(outbox.Setup(f.ctx, db, outbox.Config{Dialect: outbox.SQLite}))(f)
		tx := expect.Must(db.BeginTx(f.ctx, nil))(f)
		bad := sender.Message{Key: []byte("A"), Value: []byte(`{"order":{"id":7},"step":1}`)}
		for _, err := range []error{f.sender.SendAsync(f.ctx, bad, nil), f.sender.SendIn(f.ctx, box.In(tx), bad)} {
			misfit, _ := errors.AsType[*schema.FieldError](err)
			expect.Equal(f, []any{misfit.Path, broker.OutcomeOf(err)}, []any{"order.id", broker.NotStored})
		}
		expect.OK(f, errors.Join(tx.Commit(), f.sender.Flush(f.ctx)))
		expect.Equal(f, expect.Must(box.Stats(f.ctx))(f), outbox.Stats{})
		expect.Equal(f, len(testbed.ReadAll(f, f.broker, f.topic)), 0)
	})
}

func TestASenderFindsALaterVersionWhenItNeedsOne(t *testing.T) {
	eachFormat(t, func(f *fixture) {
		s := f.newSender(sender.Config{Encoder: f.registry.Encoder(schema.Subject{})})
		fixed := f.newSender(sender.Config{Encoder: f.registry.Encoder(schema.Subject{Version: 1})})
		old, noted := sender.Message{Object: newEvent("A", 1, "")}, sender.Message{Object: newEvent("A", 2, "rush")}
		expect.Must(s.Send(f.ctx, old))(f)
		_, err := s.Send(f.ctx, noted)
		expect.Says(f, err, "note")
		f.evolve()
		expect.Must(s.Send(f.ctx, noted))(f)
		_, err = fixed.Send(f.ctx, noted)
		expect.Says(f, err, "version 1")

		f.front.Break(registryserver.Drop)
		expect.Must(s.Send(f.ctx, old))(f)
		expect.Must(s.Send(f.ctx, noted))(f)
		expect.Equal(f, f.front.Failed.Load(), 0)
	})
}

func TestAFirstSendWaitsOutAShortOutage(t *testing.T) {
	f := newFixture(t, schema.Avro)
	m := sender.Message{Object: newEvent("A", 1, "")}
	f.front.Break(registryserver.Answer(503, "restarting"))
	impatient := f.open(schema.Config{URL: f.front.URL, Timeout: 100 * time.Millisecond})
	_, err := f.newSender(sender.Config{Encoder: impatient.Encoder(schema.Subject{})}).Send(f.ctx, m)
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Equal(t, []any{broker.OutcomeOf(err), errors.Is(err, context.DeadlineExceeded)}, []any{broker.NotStored, false})

	s := f.newSender(sender.Config{Encoder: f.open(schema.Config{URL: f.front.URL, Timeout: expect.Patience}).Encoder(schema.Subject{})})
	sent := expect.Go(func() error { _, err := s.Send(f.ctx, m); return err })
	f.meetsFault()
	f.front.Heal()
	expect.OK(t, expect.Receive(t, sent))
}

func TestAValueNamesItsSubjectByItsRecord(t *testing.T) {
	f := newFixture(t, schema.Avro)
	cancelled := schema.Source{Text: `{"type":"record","name":"shop.Cancelled","fields":[{"name":"why","type":"string"}]}`}
	f.register(f.topic+"-shop.Event", eventSchema(schema.Avro, 1))
	f.register(f.topic+"-shop.Cancelled", cancelled)
	s := f.newSender(sender.Config{Key: "A", Encoder: f.registry.Encoder(schema.Subject{Strategy: schema.TopicRecordName, Record: "shop.Event"})})
	for _, m := range []sender.Message{
		{Object: newEvent("A", 1, "")},
		{Value: []byte(`{"@type":"shop.Cancelled","why":"late"}`)},
		{Object: map[string]string{"@type": "shop.Cancelled", "why": "late"}},
	} {
		expect.Must(s.Send(f.ctx, m))(t)
	}
	_, err := s.Send(f.ctx, sender.Message{Value: []byte(`{"@type":"shop.Lost"}`)})
	expect.Is(t, err, broker.ErrUnknownSchema)
	var names []string
	for _, m := range testbed.ReadAll(t, f.broker, f.topic) {
		expect.OK(t, f.registry.Resolve(f.ctx, &m))
		names = append(names, m.Schema().Name())
	}
	expect.Equal(t, names, []string{"shop.Event", "shop.Cancelled", "shop.Cancelled"})
}

func TestXMLIsConvertedAndThenEncoded(t *testing.T) {
	f := newFixture(t, schema.Avro)
	s := f.newSender(sender.Config{KeyXPath: "/Event/order/@id", JSON: &xmldoc.JSONOptions{}, Encoder: f.registry.Encoder(schema.Subject{})})
	expect.Must(s.Send(f.ctx, sender.Message{Value: []byte(`<Event step="3"><order id="A"/></Event>`)}))(t)
	m := testbed.ReadAll(t, f.broker, f.topic)[0]
	expect.OK(t, errors.Join(f.registry.Resolve(f.ctx, &m), f.record(&m)))
	f.sees("A3")
}

func TestAKeysWhiteSpaceDoesNotPickItsPartition(t *testing.T) {
	eachFormat(t, func(f *fixture) {
		keys := f.direct.KeyEncoder(schema.Subject{Name: f.topic + "-value"})
		encode := func(key string) []byte { return expect.Must(keys.Encode(f.ctx, f.topic, []byte(key)))(f) }
		expect.Equal(f, encode(`{ "order": {"id": "A"}, "step": 1 }`), encode(`{"order":{"id":"A"},"step":1}`))
	})
}

func TestKeysWithASchemaAreMatchedAsText(t *testing.T) {
	f := newFixture(t, schema.Avro)
	f.register(f.topic+"-key", schema.Source{Text: `"string"`})
	withKeys := f.open(schema.Config{URL: f.front.URL, Keys: true})
	hub := testbed.Closing(t, expect.Must(await.Open(f.ctx, f.broker, await.Config{Topics: []string{f.topic}, Registry: withKeys}))(t))
	s := f.newSender(sender.Config{KeyJSONPath: "order.id", Encoder: withKeys.Encoder(schema.Subject{}), KeyEncoder: withKeys.KeyEncoder(schema.Subject{})})
	reply := expect.Must(hub.Request(f.ctx, s, sender.Message{Object: newEvent("17", 1, "")}, await.Wait{Key: "17", Matcher: matchers.Key("17")}))(t)
	expect.Equal(t, string(reply.Key[5:]), "\x0417")

	// Another version would move the keys to other partitions.
	f.register(f.topic+"-key", schema.Source{Text: `["string","null"]`})
	expect.Equal(t, expect.Must(s.Send(f.ctx, sender.Message{Object: newEvent("17", 2, "")}))(t).Key, reply.Key)
	_, err := withKeys.KeyEncoder(schema.Subject{}).Encode(f.ctx, f.topic, []byte("17"))
	expect.Says(t, err, "several versions")
	expect.Equal(t, expect.Must(withKeys.KeyEncoder(schema.Subject{Version: 1}).Encode(f.ctx, f.topic, []byte("17")))(t), reply.Key)
}
