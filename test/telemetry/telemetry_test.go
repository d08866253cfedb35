package telemetry_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	_ "modernc.org/sqlite"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/telemetry"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

type bed struct {
	*testing.T
	*telemetry.Telemetry
	ctx     context.Context
	broker  broker.Broker
	topic   string
	sender  *sender.Sender
	outbox  *outbox.Outbox
	db      *sql.DB
	spans   *tracetest.SpanRecorder
	metrics *sdkmetric.ManualReader
	tracer  trace.Tracer
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	b := &bed{T: t, ctx: expect.Context(t), broker: backends.Broker(t), spans: tracetest.NewSpanRecorder(), metrics: sdkmetric.NewManualReader()}
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(b.spans))
	b.tracer, b.topic = traces.Tracer("test"), testbed.Topic(t, b.broker, 1)
	b.Telemetry = expect.Must(telemetry.New(telemetry.Config{TracerProvider: traces, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(b.metrics))}))(t)
	b.sender = expect.Must(sender.New(b.broker, sender.Config{Topic: b.topic, KeyJSONPath: "id", Tracer: b.Telemetry}))(t)
	b.db = expect.Must(sql.Open("sqlite", filepath.Join(t.TempDir(), "db")+"?_pragma=busy_timeout(10000)"))(t)
	t.Cleanup(func() { b.db.Close() })
	b.outbox = expect.Must(outbox.Setup(b.ctx, b.db, outbox.Config{Dialect: outbox.SQLite}))(t)
	return b
}

func (b *bed) stage(ctx context.Context, m sender.Message) {
	tx := expect.Must(b.db.Begin())(b.T)
	expect.OK(b.T, errors.Join(b.sender.SendIn(ctx, b.outbox.In(tx), m), tx.Commit()))
}

func (b *bed) consumer(group string) *consumer.Consumer {
	cfg := consumer.Config{Topics: []string{b.topic}, Group: group, MaxIdleSleep: 50 * time.Millisecond}
	return testbed.Closing(b.T, expect.Must(consumer.Open(b.ctx, b.broker, cfg))(b.T))
}

func (b *bed) ended(name string) (spans []sdktrace.ReadOnlySpan) {
	for _, span := range b.spans.Ended() {
		if span.Name() == name {
			spans = append(spans, span)
		}
	}
	return spans
}

func TestATraceRunsFromEachKindOfSendToTheHandler(t *testing.T) {
	b := newBed(t)
	ctx, request := b.tracer.Start(b.ctx, "request")
	stale := []broker.Header{{Key: "tracestate", Value: []byte("old=1")}, {Key: "own", Value: []byte("1")}}
	m := sender.Message{Value: []byte(`{"id":1}`), Headers: stale}
	expect.Must(b.sender.Send(ctx, m))(t)
	expect.OK(t, errors.Join(b.sender.SendAsync(ctx, m, nil), b.sender.Flush(ctx)))
	b.stage(ctx, m)
	expect.Equal(t, stale[0].Key, "tracestate")

	running, stop := context.WithCancel(b.ctx)
	relayed := expect.Go(func() error { return b.outbox.Relay(running, b.broker, outbox.RelayConfig{}) })
	calls := 0
	err := b.consumer("").Realtime(running, consumer.Trigger{Retry: consumer.Retry{Backoff: time.Millisecond}},
		b.Handler(func(ctx context.Context, d consumer.Delivery) error {
			if trace.SpanContextFromContext(ctx).TraceID() != request.SpanContext().TraceID() || d.Headers[0].Key != "own" {
				t.Errorf("message %d, with headers %s, is in another trace", d.Offset, d.Headers)
			}
			calls++
			switch calls {
			case 1:
				panic("once")
			case 4:
				stop()
			}
			return nil
		}))
	stop()
	expect.OK(t, errors.Join(err, expect.Receive(t, relayed)))

	sends, handled := append(b.ended("send "+b.topic), b.ended("create "+b.topic)...), b.ended("process "+b.topic)
	expect.Equal(t, []any{len(sends), len(handled), handled[0].Status().Code, handled[1].Status().Code}, []any{3, 4, codes.Error, codes.Unset})
	for i, send := range sends {
		expect.Equal(t, []trace.SpanID{send.Parent().SpanID(), handled[i+1].Parent().SpanID()}, []trace.SpanID{request.SpanContext().SpanID(), send.SpanContext().SpanID()})
	}

	batch := expect.Must(b.consumer("").Poll(b.ctx))(t)
	expect.OK(t, b.BatchHandler(func(context.Context, *consumer.Batch) error { return nil })(b.ctx, batch))
	expect.Equal(t, len(b.ended("process " + b.topic)[4].Links()), 3)
}

func (b *bed) collectAll() []metricdata.Metrics {
	var all metricdata.ResourceMetrics
	expect.OK(b.T, b.metrics.Collect(b.ctx, &all))
	if len(all.ScopeMetrics) == 0 {
		return nil
	}
	return all.ScopeMetrics[0].Metrics
}

// collect returns each metric's value, under its name and its outcome or state.
func (b *bed) collect() map[string]float64 {
	values := map[string]float64{}
	for _, m := range b.collectAll() {
		var points []metricdata.DataPoint[int64]
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			points = data.DataPoints
		case metricdata.Gauge[int64]:
			points = data.DataPoints
		case metricdata.Gauge[float64]:
			values[m.Name] = data.DataPoints[0].Value
		case metricdata.Histogram[float64]:
			values[m.Name] = data.DataPoints[0].Sum
		}
		for _, p := range points {
			name := m.Name
			for _, key := range []attribute.Key{"waybill.outcome", "waybill.state"} {
				if value, ok := p.Attributes.Value(key); ok {
					name += " " + value.AsString()
				}
			}
			values[name] += float64(p.Value)
		}
	}
	return values
}

func TestMetrics(t *testing.T) {
	b := newBed(t)
	c, hub := b.consumer(testbed.Name()), testbed.Closing(t, expect.Must(await.Open(b.ctx, b.broker, await.Config{Topics: []string{b.topic}}))(t))
	stops := []func(){b.WatchSender(b.sender), b.WatchConsumer(c), b.WatchHub("replies", hub), b.WatchOutbox("orders", b.outbox)}

	expect.Must(hub.Register(await.Wait{Key: "never"}))(t)
	expect.Must(b.sender.SendBatch(b.ctx, []sender.Message{{Value: []byte(`{"id":1}`)}, {Value: []byte(`{}`)}, {Value: []byte(`{"id":3}`)}}))(t)
	_, err := b.sender.Send(b.ctx, sender.Message{Value: []byte(`{`)})
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
	b.stage(b.ctx, sender.Message{Value: []byte(`{"id":4}`)})
	_, err = c.Await(b.ctx, b.Matcher("keyed", matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
		time.Sleep(5 * time.Millisecond)
		return matchers.Verdict{}, map[bool]error{true: sender.ErrNoKey}[m.Key == nil]
	})), nil)
	expect.Is(t, err, sender.ErrNoKey)
	text, complete := matchers.Describe(b.Matcher("keyed", matchers.Key("k")))
	expect.Equal(t, []any{text, complete}, []any{`Key "k"`, true})

	values := b.collect()
	delete(values, "messaging.client.operation.duration")
	for _, name := range []string{"waybill.matcher.duration", "waybill.outbox.age"} {
		if values[name] < 0.009 || values[name] > 60 {
			t.Errorf("%s is %v s, after two pauses of 5 ms", name, values[name])
		}
		delete(values, name)
	}
	expect.Equal(t, values, map[string]float64{
		"waybill.sender.messages stored": 3, "waybill.sender.messages not stored": 1, "waybill.sender.messages unknown": 0,
		"waybill.sender.messages staged": 1, "waybill.sender.queued": 0, "waybill.sender.unresolved_keys": 1,
		"waybill.consumer.lag": 2, "waybill.hub.waiters": 1, "waybill.matcher.messages": 2, "waybill.matcher.failures": 1,
		"waybill.consumer.held": 0, "waybill.consumer.missed": 0, "waybill.hub.missed": 0,
		"waybill.consumer.messages handled": 0, "waybill.consumer.messages retried": 0, "waybill.consumer.messages set aside": 0,
		"waybill.consumer.stuck": 0, "waybill.consumer.paused": 0,
		"waybill.outbox.rows pending": 1, "waybill.outbox.rows parked": 0, "waybill.outbox.rows held": 0,
		"messaging.client.sent.messages": 4,
	})
	for _, stop := range stops {
		stop()
	}
	values = b.collect()
	for _, gauge := range []string{"waybill.consumer.lag", "waybill.hub.waiters", "waybill.outbox.age", "waybill.outbox.rows pending"} {
		if _, reported := values[gauge]; reported {
			t.Errorf("%s outlasts its watch", gauge)
		}
	}
}

// gated sends nothing until open is closed.
type gated struct {
	broker.Wrapper
	open chan struct{}
}

func (g gated) Produce(m *broker.Message, route broker.Route, done func(error)) {
	go func() {
		<-g.open
		g.Broker.Produce(m, route, done)
	}()
}

func TestASendersCountsOutlastItsWatch(t *testing.T) {
	b := newBed(t)
	m, gate := sender.Message{Value: []byte(`{"id":1}`)}, gated{broker.Wrapper{Broker: b.broker}, make(chan struct{})}
	slow := expect.Must(sender.New(gate, sender.Config{Topic: b.topic}))(t)
	stop, stopSlow := b.WatchSender(b.sender), b.WatchSender(slow)
	counts := func() []float64 {
		values := b.collect()
		return []float64{values["waybill.sender.messages stored"], values["waybill.sender.queued"]}
	}

	expect.Must(b.sender.Send(b.ctx, m))(t)
	expect.OK(t, slow.SendAsync(b.ctx, m, nil))
	stop()
	stop()
	stopSlow()
	expect.Equal(t, counts(), []float64{1, 1})
	close(gate.open)
	expect.OK(t, slow.Close(b.ctx))
	expect.Equal(t, counts(), []float64{2, 0})

	expect.Must(b.sender.Send(b.ctx, m))(t) // no longer watched
	expect.Equal(t, counts(), []float64{2, 0})
}
