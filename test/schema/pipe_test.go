package schema_test

import (
	"context"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/transforms"
)

func (f *fixture) pipe(cfg pipe.Config) *pipe.Pipe {
	cfg.Consumer = f.config()
	return testbed.Closing(f, expect.Must(pipe.Open(f.ctx, f.broker, f.broker, cfg))(f))
}

func TestAPipeCopiesTheStoredBytesOfWhatMatches(t *testing.T) {
	f := newFixture(t, schema.Avro)
	out := testbed.Topic(t, f.broker, 1)
	f.send(0, "A", 1, "")
	f.send(0, "B", 1, "")
	expect.OK(t, f.pipe(pipe.Config{Topic: out, Matcher: f.jsonPath("order.id", "B")}).RunToEnd(f.ctx))
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, f.broker, out)), testbed.Values(testbed.ReadAll(t, f.broker, f.topic))[1:])
}

func TestAPipeEncodesItsOutputsThroughAnOutage(t *testing.T) {
	f := newFixture(t, schema.Avro)
	out, letters := testbed.Topic(t, f.broker, 1), testbed.Topic(t, f.broker, 1)
	f.send(0, "A", 1, "")
	f.send(0, "bad", 1, "")
	f.send(0, "A", 2, "")
	inputs := testbed.ReadAll(t, f.broker, f.topic)
	inHeader := inputs[2]
	inHeader.Value, inHeader.Headers = inHeader.Value[5:], []broker.Header{{Key: broker.ValueSchemaHeader, Value: inHeader.Value[:5]}}
	testbed.Put(t, f.broker, inHeader)
	cfg := pipe.Config{
		Topic: out, DeadLetterTopic: letters, Encoder: f.direct.Encoder(schema.Subject{}),
		Transform: transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
			if string(m.Key) == "bad" {
				return []transforms.Output{{Value: []byte(`{"step":"one"}`)}}, nil
			}
			return []transforms.Output{transforms.Copy(m)}, nil
		}),
	}
	expect.Is(t, f.pipe(cfg).RunToEnd(f.ctx), broker.ErrUnknownSchema) // no message is to blame

	f.register(out+"-value", eventSchema(schema.Protobuf, 1))
	front := registryserver.NewFront(t, f.front.URL)
	front.Break(registryserver.Drop)
	cfg.Encoder = f.open(schema.Config{URL: front.URL, Timeout: expect.Patience / 100}).Encoder(schema.Subject{})
	p := f.pipe(cfg)
	ended := expect.Go(func() error { return p.RunToEnd(f.ctx) })
	expect.Eventually(t, "the encoder has given up once", func() bool { return front.Failed.Load() > 4 })
	front.Heal()
	expect.OK(t, expect.Receive(t, ended))

	for _, m := range testbed.ReadAll(t, f.broker, out) {
		expect.OK(t, f.direct.Resolve(f.ctx, &m))
		expect.OK(t, f.record(&m))
		expect.Equal(t, len(m.Headers), 0)
	}
	f.sees("A1", "A2", "A2")
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, f.broker, letters)), testbed.Values(inputs[1:2]))
}
