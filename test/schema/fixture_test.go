// Package schema_test runs senders and every kind of reader through a schema registry.
package schema_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/schema"
	_ "github.com/waybill-go/waybill/schema/avro"
	_ "github.com/waybill-go/waybill/schema/jsonschema"
	_ "github.com/waybill-go/waybill/schema/protobuf"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { databases.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

// eventSchema returns version 1 of an order's event, or version 2, which also has a note.
func eventSchema(format schema.Format, version int) schema.Source {
	text, note := map[schema.Format][2]string{
		schema.Avro: {`{"type":"record","name":"Event","namespace":"shop","fields":[
			{"name":"order","type":{"type":"record","name":"Ref","fields":[{"name":"id","type":"string"}]}},
			{"name":"step","type":"int"}%s]}`, `,{"name":"note","type":"string","default":""}`},
		schema.Protobuf: {`syntax = "proto3"; package shop;
			message Event { Ref order = 1; int32 step = 2; %s } message Ref { string id = 1; }`, `string note = 3;`},
		schema.JSONSchema: {`{"title":"shop.Event","type":"object","additionalProperties":false,"properties":{
			"order":{"type":"object","properties":{"id":{"type":"string"}}},"step":{"type":"integer"}%s}}`, `,"note":{"type":"string"}`},
	}[format], ""
	if version == 2 {
		note = text[1]
	}
	return schema.Source{Format: format, Text: fmt.Sprintf(text[0], note)}
}

type event struct {
	Order struct {
		ID string `json:"id"`
	} `json:"order"`
	Step int    `json:"step"`
	Note string `json:"note,omitempty"`
}

func newEvent(id string, step int, note string) (e event) {
	e.Order.ID, e.Step, e.Note = id, step, note
	return e
}

// A fixture has a topic with two partitions, and version 1 of its subject.
type fixture struct {
	*testing.T
	ctx    context.Context
	broker broker.Broker
	topic  string
	format schema.Format

	direct   *schema.Registry // for the test's own sends
	front    *registryserver.Front
	registry *schema.Registry // behind front
	sender   *sender.Sender

	mu   sync.Mutex
	seen []string
}

func newFixture(t *testing.T, format schema.Format) *fixture {
	t.Parallel()
	url := registryserver.URL(t)
	f := &fixture{T: t, ctx: expect.Context(t), broker: backends.Broker(t), format: format, front: registryserver.NewFront(t, url)}
	f.topic, f.direct, f.registry = testbed.Topic(t, f.broker, 2), f.open(schema.Config{URL: url, Timeout: expect.Patience}), f.open(schema.Config{URL: f.front.URL})
	f.register(f.topic+"-value", eventSchema(format, 1))
	f.sender = f.newSender(sender.Config{KeyJSONPath: "order.id", RequireKey: true, Encoder: f.direct.Encoder(schema.Subject{})})
	return f
}

func eachFormat(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for _, format := range []schema.Format{schema.Avro, schema.Protobuf, schema.JSONSchema} {
		t.Run(string(format), func(t *testing.T) { test(newFixture(t, format)) })
	}
}

func (f *fixture) open(cfg schema.Config) *schema.Registry {
	r := expect.Must(schema.Open(cfg))(f)
	f.Cleanup(r.Close)
	return r
}

func (f *fixture) register(subject string, s schema.Source) {
	expect.Must(f.direct.Register(f.ctx, subject, s))(f)
}

func (f *fixture) evolve() { f.register(f.topic+"-value", eventSchema(f.format, 2)) }

func (f *fixture) newSender(cfg sender.Config) *sender.Sender {
	cfg.Topic = f.topic
	return testbed.Closing(f, expect.Must(sender.New(f.broker, cfg))(f))
}

// send stores an event in a partition. One with a note needs version 2.
func (f *fixture) send(partition int32, id string, step int, note string) {
	f.Helper()
	expect.Must(f.sender.Send(f.ctx, sender.Message{Object: newEvent(id, step, note), Partition: &partition}))(f)
}

func (f *fixture) config() consumer.Config {
	return consumer.Config{Topics: []string{f.topic}, Group: f.topic, Registry: f.registry, Logger: quiet, MaxIdleSleep: 50 * time.Millisecond}
}

func (f *fixture) consumer(cfg consumer.Config) *consumer.Consumer {
	return testbed.Closing(f, expect.Must(consumer.Open(f.ctx, f.broker, cfg))(f))
}

// background runs until stop is called or the test ends, and must end without an error.
func (f *fixture) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	result := expect.Go(func() error { return run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		expect.OK(f, expect.Receive(f, result))
	})
	f.Cleanup(stop)
	return stop
}

// record notes a message as "A1", for step 1 of order A.
func (f *fixture) record(m *broker.Message) error {
	var e event
	if err := m.Decode(&e); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = append(f.seen, fmt.Sprint(e.Order.ID, e.Step))
	return nil
}

// sees waits for as many records as want has, and compares and forgets them.
func (f *fixture) sees(want ...string) {
	f.Helper()
	var got []string
	expect.Eventually(f, fmt.Sprint(want, " are seen"), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		got, f.seen = append(got, f.seen...), nil
		return len(got) >= len(want)
	})
	expect.Equal(f, got, want)
}

// meetsFault waits until the front has failed some more requests.
func (f *fixture) meetsFault() {
	f.Helper()
	before := f.front.Failed.Load()
	expect.Eventually(f, "the registry is asked", func() bool { return f.front.Failed.Load() >= before+2 })
}

func (f *fixture) jsonPath(path, value string) matchers.Matcher {
	return expect.Must(matchers.JSONPath(path, value))(f)
}
