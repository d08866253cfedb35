package telemetry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/telemetry"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/transforms"
)

type outOfStock struct{ error }

func (outOfStock) ErrorType() string { return "out_of_stock" }

func TestASendAndItsHandlerHaveTheConventionsAttributes(t *testing.T) {
	b, group := newBed(t), testbed.Name()
	b.send(`{"id":"personal"}`)
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	failures := []error{outOfStock{errRefused}, fmt.Errorf("order 7: %w", context.DeadlineExceeded), errRefused}
	expect.OK(t, b.consumer(group).Realtime(ctx, consumer.Trigger{Retry: consumer.Retry{Attempts: 4, Backoff: time.Millisecond}},
		b.Handler(func(context.Context, consumer.Delivery) (err error) {
			if len(failures) == 0 {
				stop()
				return nil
			}
			err, failures = failures[0], failures[1:]
			return err
		})))

	send, handled := b.ended("send " + b.topic)[0], b.ended("process " + b.topic)[3]
	got := attributesOf(handled.Attributes())
	system := strings.TrimSuffix(strings.TrimSuffix(expect.Must(broker.ParseURL(backends.URL(t)))(t).Scheme, "go"), "+http")
	want := attributes{
		"messaging.system": system, "messaging.system.name": system, "messaging.operation.name": "process", "messaging.operation.type": "process",
		"messaging.destination.name": b.topic, "messaging.destination.partition.id": "0", "messaging.consumer.group.name": group, "waybill.offset": "0",
	}
	want["server.address"], want["server.port"], _ = strings.Cut(b.broker.Caps().Server, ":")
	if system == "kafka" {
		want["kafka.offset"], want["messaging.kafka.offset"], want["kafka.cluster.id"] = "0", "0", b.broker.Caps().Cluster
	}
	expect.Equal(t, got, want)
	expect.Equal(t, linksOf(handled), []trace.SpanID{send.SpanContext().SpanID()})

	got = attributesOf(send.Attributes())
	maps.Copy(want, attributes{"messaging.operation.name": "send", "messaging.operation.type": "send"})
	delete(want, "messaging.consumer.group.name")
	if !b.broker.Caps().Offsets {
		delete(want, "waybill.offset")
		delete(got, "waybill.offset")
	}
	expect.Equal(t, got, want)
	expect.Equal(t, []trace.SpanKind{send.SpanKind(), handled.SpanKind()}, []trace.SpanKind{trace.SpanKindProducer, trace.SpanKindConsumer})

	attempts := map[string]int{"process": 1, "process out_of_stock": 1, "process timeout": 1, "process _OTHER": 1}
	expect.Equal(t, []map[string]int{b.series(sent), b.series(operationTime), b.series(consumed), b.series(processTime)},
		[]map[string]int{{"send": 1}, {"send": 1}, attempts, attempts})
}

func TestAFailedSendHasItsErrorType(t *testing.T) {
	b := newBed(t)
	_, err := b.sender.Send(b.ctx, sender.Message{Value: []byte(`{}`), Partition: new(int32(9))})
	expect.Is(t, err, broker.ErrUnknownPartition)
	expect.Equal(t, attributesOf(b.ended("send " + b.topic)[0].Attributes())["error.type"], "unknown_partition")
	expect.Equal(t, b.series(sent), map[string]int{"send unknown_partition": 1})
}

func TestASendInATransactionEndsWithIt(t *testing.T) {
	b := newBed(t)
	kafka := testbed.Open(t, testbed.KafkaURL(t))
	b.broker, b.topic = kafka, testbed.Topic(t, kafka, 1)
	orders := expect.Must(sender.New(kafka, sender.Config{Topic: b.topic, Tracer: b.Telemetry}))(t)
	transactions := testbed.Closing(t, expect.Must(sender.NewTransactions(b.ctx, kafka, sender.TxConfig{ID: testbed.Name(), Concurrency: 1}))(t))
	for i, result := range []error{nil, errRefused} {
		err := transactions.Do(b.ctx, func(tx *sender.Tx) error {
			expect.OK(t, orders.SendIn(b.ctx, tx, sender.Message{Value: []byte("a")}))
			expect.Equal(t, len(b.ended("send "+b.topic)), i)
			return result
		})
		expect.Equal(t, errors.Is(err, result), true)
	}
	expect.Equal(t, attributesOf(b.ended("send " + b.topic)[1].Attributes())["waybill.outcome"], "not stored")
	expect.Equal(t, b.series(sent), map[string]int{"send": 1, "send _OTHER": 1})
}

func TestKeysAreRecordedOnlyOnRequest(t *testing.T) {
	b := newBed(t)
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(b.spans))
	recording := expect.Must(telemetry.New(telemetry.Config{TracerProvider: traces, RecordKeys: true}))(t)
	kafka := testbed.Open(t, testbed.KafkaURL(t))
	topic := testbed.Topic(t, kafka, 1)
	for _, tracer := range []*telemetry.Telemetry{b.Telemetry, recording} {
		for _, key := range []string{"Y1", "\xff"} {
			expect.Must(expect.Must(sender.New(kafka, sender.Config{Topic: topic, Tracer: tracer}))(t).Send(b.ctx, sender.Message{Key: []byte(key)}))(t)
		}
	}
	var got []string
	for _, span := range b.ended("send " + topic) {
		a := attributesOf(span.Attributes())
		got = append(got, a["kafka.message.key"]+" "+a["kafka.message.tombstone"])
	}
	expect.Equal(t, got, []string{" true", " true", "Y1 true", " true"})
}

func TestAnOutboxsMessageIsSentOnlyByItsRelay(t *testing.T) {
	b := newBed(t)
	b.stage(b.ctx, sender.Message{Value: []byte(`{"id":1}`)})
	b.stage(b.ctx, sender.Message{Value: []byte(`{"id":2}`)})
	expect.Equal(t, b.series(sent), map[string]int{})

	b.during(func(ctx context.Context) error {
		return b.outbox.Relay(ctx, b.broker, outbox.RelayConfig{OnAttempt: b.RelayAttempt})
	}, func(values map[string]float64) bool { return values[sent] >= 2 })
	relayed := b.ended("send " + b.topic)[0]
	expect.Equal(t, []any{relayed.SpanKind(), linksOf(relayed), attributesOf(relayed.Attributes())["messaging.batch.message_count"]},
		[]any{trace.SpanKindClient, idsOf(b.ended("create " + b.topic)), "2"})
	expect.Equal(t, []map[string]int{b.series(sent), b.series(operationTime)}, []map[string]int{{"send": 2}, {"create": 2, "send": 1}})
}

func TestARelayCountsARefusedRowAsFailedAndEachOtherOnce(t *testing.T) {
	b := newBed(t)
	b.stage(b.ctx, sender.Message{Value: []byte(`{"id":1}`)})
	b.stage(b.ctx, sender.Message{Value: []byte(`{"id":2}`)})
	refusing := refuseKey{broker.Wrapper{Broker: b.broker}, "2"}
	b.during(func(ctx context.Context) error {
		return b.outbox.Relay(ctx, refusing, outbox.RelayConfig{AtLeastOnce: true, OnAttempt: b.RelayAttempt})
	}, func(map[string]float64) bool { return b.series(sent)["send too_large"] > 0 })
	expect.Equal(t, b.series(sent)["send"], 1)
}

type refuseKey struct {
	broker.Wrapper
	key string
}

func (r refuseKey) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if string(m.Key) == r.key {
		done(broker.ErrTooLarge)
		return
	}
	r.Broker.Produce(m, route, done)
}

func TestAPolledMessageIsConsumedOnce(t *testing.T) {
	b := newBed(t)
	b.send(`{"id":1}`, `{"id":2}`)
	sends, handle := idsOf(b.ended("send "+b.topic)), b.BatchHandler(func(_ context.Context, batch *consumer.Batch) error {
		clear(batch.Messages)
		return nil
	})
	expect.OK(t, handle(b.ctx, expect.Must(b.Poll(b.ctx, b.consumer("")))(t)))
	polled := b.ended("poll " + b.topic)[0]
	expect.Equal(t, []any{attributesOf(polled.Attributes())["messaging.operation.type"], linksOf(polled)}, []any{"receive", sends})
	expect.Equal(t, b.series(consumed), map[string]int{"poll": 2})

	expect.OK(t, consumer.Once(b.ctx, b.broker, consumer.Config{Topics: []string{b.topic}}, handle))
	expect.Equal(t, linksOf(b.ended("process " + b.topic)[1]), sends)
	expect.Equal(t, []map[string]int{b.series(consumed), b.series(processTime)}, []map[string]int{{"poll": 2, "process": 2}, {"process": 2}})
}

func TestAnInboxsRetriesKnowTheirGroup(t *testing.T) {
	for _, batched := range []bool{false, true} {
		t.Run(fmt.Sprint("batched=", batched), func(t *testing.T) {
			b, group := newBed(t), testbed.Name()
			b.send(`{"id":1}`)
			parked := make(chan struct{})
			in := expect.Must(inbox.Setup(b.ctx, b.db, inbox.Config{Dialect: inbox.SQLite, Backoff: time.Millisecond, OnParked: func(inbox.Row) { close(parked) }}))(t)
			handle := func() error {
				select {
				case <-parked:
					return nil
				default:
					return errRefused
				}
			}
			c := b.consumer(group)
			b.during(func(ctx context.Context) error {
				if batched {
					return in.RunBatch(ctx, c, b.InboxBatchHandler(func(context.Context, *sql.Tx, []consumer.Delivery) error { return handle() }))
				}
				return in.Run(ctx, c, b.InboxHandler(func(context.Context, *sql.Tx, consumer.Delivery) error { return handle() }))
			}, func(map[string]float64) bool { return b.series(consumed)["process"] == 1 })
			for _, span := range b.ended("process " + b.topic) {
				expect.Equal(t, []any{attributesOf(span.Attributes())["messaging.consumer.group.name"], linksOf(span)}, []any{group, idsOf(b.ended("send " + b.topic))})
			}
			expect.Equal(t, b.series(consumed)["process _OTHER"] > 0, true)
		})
	}
}

func TestAPipesTransformIsItsProcessing(t *testing.T) {
	b := newBed(t)
	b.send(`{"id":1}`, `{"id":2}`)
	refuseSecond := transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
		if m.Offset == 1 {
			return nil, consumer.Permanent(errRefused)
		}
		return nil, nil
	})
	p := testbed.Closing(t, expect.Must(pipe.Open(b.ctx, b.broker, b.broker, pipe.Config{
		Consumer:  consumer.Config{Topics: []string{b.topic}, Group: testbed.Name()},
		Transform: b.Transform("refuse", refuseSecond), Topic: testbed.Topic(t, b.broker, 1), DeadLetterTopic: testbed.Topic(t, b.broker, 1),
	}))(t))
	expect.OK(t, p.RunToEnd(b.ctx))
	var links []trace.SpanID
	for _, span := range b.ended("process " + b.topic) {
		links = append(links, linksOf(span)...)
	}
	expect.Equal(t, links, idsOf(b.ended("send "+b.topic)))
	expect.Equal(t, b.series(consumed), map[string]int{"process": 1, "process permanent": 1})
}
