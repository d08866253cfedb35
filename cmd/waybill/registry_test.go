package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/test/wasmtest"
)

// withSchemas registers two Protobuf messages for each topic's values and a string for its keys, and returns the flag for the registry.
func (s *shell) withSchemas(topics ...string) (*schema.Registry, string) {
	url := registryserver.URL(s)
	r := expect.Must(schema.Open(schema.Config{URL: url}))(s)
	s.Cleanup(r.Close)
	for _, topic := range topics {
		const text = `syntax = "proto3"; package shop; message Created { string no = 1; int32 count = 2; } message Cancelled { string no = 1; }`
		expect.Must(r.Register(s.Context(), topic+"-value", schema.Source{Format: schema.Protobuf, Text: text}))(s)
		expect.Must(r.Register(s.Context(), topic+"-key", schema.Source{Text: `"string"`}))(s)
	}
	return r, " --registry " + url + " "
}

func TestSendAndReadThroughARegistry(t *testing.T) {
	s := newShell(t)
	copied := testbed.Topic(t, s.broker, 1)
	_, registry := s.withSchemas(s.topic, copied)
	keys := registry + "--registry-keys "
	s.file("events", `{"no":"A","count":2}`+"\r\n"+`{"@type":"shop.Cancelled","no":"B"}`+"\r\n")
	s.ok("send --topic $T --key-json-path no --lines events" + keys)
	s.stdin = `{"no":"C","count":"many"}`
	s.exits(1, `field "count"`, "send --topic $T -"+registry)
	s.exits(1, "not registered", "send --topic $T --subject none --lines events"+registry)
	s.exits(2, "--registry", "send --topic $T --subject none events")

	s.exits(1, "--registry", "await --topic $T --json-path no=B")
	s.expect(s.ok("await --topic $T --json-path no=B --key B"+keys), "key,offset", "B,1")
	s.exits(0, "--registry", "consume --topic $T")
	expect.Equal(t, strings.Contains(s.quiet("consume --topic $T --format csv"+keys), `"A","[]","{""no"":""A"",""count"":2}"`), true)

	s.file("rows", s.quiet("consume --topic $T --format jsonl"+keys))
	s.exits(1, "must be encoded again", "send --format jsonl rows --topic "+copied)
	s.exits(1, "--registry-keys", "send --format jsonl rows --topic "+copied+registry)
	s.ok("send --format jsonl rows --topic " + copied + keys)
	for i, m := range testbed.ReadAll(t, s.broker, copied) { // the id in the frame may differ
		original := s.stored()[i]
		expect.Equal(t, [][]byte{m.Key[5:], m.Value[5:]}, [][]byte{original.Key[5:], original.Value[5:]})
	}
}

func TestAPropertiesFileNamesTheRegistry(t *testing.T) {
	t.Parallel()
	s := shellOn(t, testbed.KafkaURL(t))
	_, registry := s.withSchemas(s.topic)
	url := "schema.registry.url=" + strings.Fields(registry)[1] + "\nclient.id=shop\n"
	s.file("plain.properties", url)
	s.file("proto.properties", url+"value.serializer=io.confluent.kafka.serializers.protobuf.KafkaProtobufSerializer\n")
	s.file("order.json", `{"no":"A"}`)
	s.exits(1, "has a schema", "send --topic $T order.json --properties plain.properties")
	s.quiet("send --topic $T-plain --create order.json --properties plain.properties")
	s.ok("send --topic $T order.json --properties plain.properties --no-subject")
	s.ok("send --topic $T order.json --properties plain.properties --subject $T-value")
	s.ok("send --topic $T order.json --properties proto.properties")
	s.exits(2, "leave out --registry", "consume --topic $T --properties plain.properties"+registry)
	const decoded = `{\"no\":\"A\",\"count\":0}`
	s.expect(s.ok("consume --topic $T --format jsonl --properties proto.properties"), "value", `{\"no\":\"A\"} `+decoded+" "+decoded)
}

func TestAKeyPathFindsAFieldUnderItsOtherName(t *testing.T) {
	s := newShell(t)
	r, registry := s.withSchemas()
	const text = `syntax = "proto3"; message Order { string order_no = 1; int64 shop_id = 2; }`
	expect.Must(r.Register(t.Context(), s.topic+"-value", schema.Source{Format: schema.Protobuf, Text: text}))(t)
	s.file("a.json", "\ufeff"+`{"orderNo":"A"}`)
	s.file("b.json", `{"shopId":7}`)
	s.expect(s.ok("send --topic $T --key-json-path order_no a.json"+registry), "key", "A")
	s.expect(s.ok("send --topic $T --key-json-path shop_id b.json"+registry), "key", "7")
	s.exits(1, "has no key", "send --topic $T --require-key --key-json-path order_no b.json"+registry)
	s.exits(1, "has no key", "send --topic $T --require-key --key-json-path shop_id a.json"+registry)
}

func TestConfigShowsTheRegistry(t *testing.T) {
	s := newShell(t)
	out := s.ok("config --registry https://shop:secret@127.0.0.1:1/api,https://127.0.0.1:2")
	for part, shown := range map[string]bool{"https://127.0.0.1:1/api": true, "https://127.0.0.1:2": true, "--registry": true, "secret": false} {
		expect.Equal(t, strings.Contains(out, part), shown)
	}
	s.exits(2, "percent-encoded", "config --registry https://shop:se/cret@127.0.0.1:1")
}

func TestPipeThroughARegistry(t *testing.T) {
	s := newShell(t)
	out := testbed.Topic(t, s.broker, 1)
	r, registry := s.withSchemas(s.topic)
	expect.Must(r.Register(t.Context(), out, schema.Source{Text: `{"type":"record","name":"Order","fields":[{"name":"no","type":"string"},{"name":"count","type":"long"}]}`}))(t)
	s.stdin = `{"no":"A","count":2}` + "\n" + `{"no":"B","count":3}`
	s.ok("send --topic $T --lines -" + registry)
	s.file("stamp.wasm", string(wasmtest.Stamp(1)))
	pipe := "pipe --topic $T --group $T --json-path no=B --transform stamp.wasm --to-topic " + out + registry
	s.exits(2, "--no-subject", pipe)
	s.ok(pipe + "--subject " + out)
	expect.Equal(t, string(testbed.ReadAll(t, s.broker, out)[0].Value[5:]), "\x02B\x06")
	s.exits(1, "needs a JSON path", "pipe --topic $T --group $T-xml --xpath /Order --to-topic "+out+registry)
}

func TestAParkedMessageAndADeadLetterAreMendedAsJSON(t *testing.T) {
	s := newShop(t, databases.SQLite(t))
	r, registry := s.withSchemas(s.topic)
	from := expect.Must(sender.New(s.broker, sender.Config{Topic: s.topic, KeyJSONPath: "no", Encoder: r.Encoder(schema.Subject{})}))(t)
	expect.Must(from.SendBatch(s.ctx, []sender.Message{{Value: []byte(`{"no":"A","count":-1}`)}, {Value: []byte(`{"@type":"shop.Cancelled","no":"B"}`)}}))(t)
	open := func(group string) *consumer.Consumer {
		return expect.Must(consumer.Open(s.ctx, s.broker, consumer.Config{Topics: []string{s.topic}, Group: s.topic + group, Registry: r, Logger: s.log}))(t)
	}
	handle := func(prefix string, d consumer.Delivery) error {
		text, err := d.JSON()
		if err != nil || !strings.Contains(string(text), "mended") {
			return consumer.Permanent(errors.Join(err, errors.New("refused")))
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handled[prefix+string(d.Key)] = []string{d.Schema().Name() + string(text)}
		return nil
	}
	letters, forInbox, forTrigger := testbed.Topic(t, s.broker, 1), open("inbox"), open("trigger")
	s.background(func(ctx context.Context) error {
		return s.in.Run(ctx, forInbox, func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error { return handle("", d) })
	})
	s.background(func(ctx context.Context) error {
		return forTrigger.Realtime(ctx, consumer.Trigger{DeadLetterTopic: letters}, func(_ context.Context, d consumer.Delivery) error { return handle("letter ", d) })
	})
	s.parks(2, 0)
	ids := s.ids()

	s.file("value.json", strings.Replace(s.ok("parked show --value "+ids["A"]+registry), `"A"`, `"mended"`, 1))
	s.exits(1, "--registry", "parked replace --value "+ids["A"]+" value.json")
	s.ok("parked replace --value " + ids["A"] + " value.json" + registry)
	s.handles("A", `shop.Created{"no":"mended","count":-1}`)
	mend := strings.NewReplacer(`\"B\"`, `\"mended\"`).Replace
	s.file("row.json", mend(s.ok("parked show "+ids["B"]+registry)))
	s.ok("parked replace " + ids["B"] + " row.json" + registry)
	s.handles("B", `shop.Cancelled{"no":"mended"}`)

	expect.Eventually(t, "both are dead letters", func() bool { return len(testbed.ReadAll(t, s.broker, letters)) == 2 })
	redrive := "redrive --group $T --topic " + letters
	s.file("letter.json", mend(s.ok(redrive+" --key B --dry-run --format jsonl"+registry)))
	s.exits(1, "must be encoded again", redrive+" --edited letter.json")
	s.ok(redrive + " --edited letter.json" + registry)
	s.handles("letter B", `shop.Cancelled{"no":"mended"}`)
}
