package await_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

// A fixture is a test's broker and topic.
type fixture struct {
	*testing.T
	ctx    context.Context
	broker broker.Broker
	topic  string
}

func newFixture(t *testing.T) *fixture {
	b := backends.Broker(t)
	return &fixture{t, expect.Context(t), b, testbed.Topic(t, b, 2)}
}

func (b *fixture) open(key await.Key) *await.Hub {
	b.Helper()
	cfg := await.Config{Topics: []string{b.topic}, Key: key, MaxIdleSleep: 50 * time.Millisecond}
	return testbed.Closing(b.T, expect.Must(await.Open(b.ctx, b.broker, cfg))(b.T))
}

func (b *fixture) put(key string, values ...string) {
	b.Helper()
	for _, value := range values {
		testbed.Put(b.T, b.broker, broker.Message{Topic: b.topic, Partition: 1, Key: []byte(key), Value: []byte(value)})
	}
}

func (b *fixture) register(h *await.Hub, w await.Wait) *await.Waiter {
	b.Helper()
	return expect.Must(h.Register(w))(b.T)
}

func (b *fixture) expectReply(w *await.Waiter, value string) await.Reply {
	b.Helper()
	reply := expect.Must(w.Wait(b.ctx))(b.T)
	expect.Equal(b.T, string(reply.Value), value)
	return reply
}

// sync returns once the hub has read all that was put so far.
func (b *fixture) sync(h *await.Hub) {
	b.Helper()
	for range 2 { // the second shows that the first one's chunk is done
		key := testbed.Name()
		w := b.register(h, await.Wait{Key: key})
		b.put(key, "sync")
		b.expectReply(w, "sync")
	}
}

var errPoison = errors.New("poison")

var equals = matchers.Func(func(m *broker.Message, want string) (matchers.Verdict, error) {
	if string(m.Value) == "poison" {
		return matchers.Verdict{}, errPoison
	}
	return matchers.Verdict{Match: string(m.Value) == want, Payload: []byte("payload")}, nil
})

func TestEachKindOfKeyGoesOnPastOddMessages(t *testing.T) {
	t.Parallel()
	const id, near = "100000000000000000002", "100000000000000000001"
	for name, c := range map[string]struct {
		key     await.Key
		message func(id string) broker.Message
	}{
		"key": {nil, func(id string) broker.Message { return broker.Message{Key: []byte(id)} }},
		"header": {await.ByHeader("id"), func(id string) broker.Message {
			return broker.Message{Headers: []broker.Header{{Key: "id", Value: []byte(id)}}}
		}},
		"XPath": {await.ByXPath("/n:a/@id", map[string]string{"n": "urn:n"}), func(id string) broker.Message {
			return broker.Message{Value: []byte(`<a xmlns="urn:n" id="` + id + `"/>`)}
		}},
		"function": {await.ByFunc(func(m *broker.Message) ([]byte, error) {
			_, id, _ := bytes.Cut(m.Value, []byte("id="))
			return id, nil
		}), func(id string) broker.Message { return broker.Message{Value: []byte("id=" + id)} }},
		"JSON path": {await.ByJSONPath("id"), func(id string) broker.Message { return broker.Message{Value: []byte(`{"id":` + id + `}`)} }},
	} {
		t.Run(name, func(t *testing.T) {
			b := newFixture(t)
			messages := []broker.Message{c.message(id), {}, {Value: []byte{}}, {Value: []byte("\xff<{")}, c.message(near), c.message(id)}
			for i := range messages {
				messages[i].Topic = b.topic
			}
			testbed.Put(t, b.broker, messages[0]) // before the hub's time
			w := b.register(b.open(c.key), await.Wait{Key: id})
			testbed.Put(t, b.broker, messages[1:]...)
			expect.Equal(t, expect.Must(w.Wait(b.ctx))(t).Offset, 5)
		})
	}
}

func TestAKeyFunctionThatFailsOrPanicsEndsNoWaitAndIsNamed(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(await.ByFunc(func(m *broker.Message) ([]byte, error) {
		switch string(m.Value) {
		case "fails":
			return m.Key, errPoison // a key that comes with an error doesn't count
		case "panics":
			panic("boom")
		}
		return m.Key, nil
	}))
	for value, says := range map[string]string{"fails": "poison", "panics": "panicked: boom"} {
		answered, unanswered := b.register(h, await.Wait{Key: "a"}), b.register(h, await.Wait{Key: "b"})
		b.put("a", value, "reply")
		b.expectReply(answered, "reply")
		expect.Says(t, h.Health().LastError, says)
		_, err := unanswered.Wait(expect.Within(t, 0))
		expect.Is(t, err, context.DeadlineExceeded)
		expect.Says(t, err, says)
	}

	_, err := await.Open(b.ctx, b.broker, await.Config{Topics: []string{b.topic}, Key: await.ByFunc(nil)})
	expect.Says(t, err, "key function is nil")
}

func TestWaitersUnderOneKeyHaveTheirOwnMatchers(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(nil)
	var calls atomic.Int64
	counting := matchers.Func(func(*broker.Message, any) (matchers.Verdict, error) { calls.Add(1); return matchers.Verdict{}, nil })
	first := b.register(h, await.Wait{Key: "k"})
	cancelled := b.register(h, await.Wait{Key: "k", Matcher: counting})
	strict := b.register(h, await.Wait{Key: "k", Matcher: equals, Args: "shipped"})
	lenient := b.register(h, await.Wait{Key: "k", Matcher: equals, Args: "shipped", SkipErrors: true})
	other := b.register(h, await.Wait{Key: "other", Matcher: counting})
	cancelled.Cancel()
	b.put("k", "packed", "poison", "shipped")

	b.expectReply(first, "packed")
	expect.Equal(t, string(b.expectReply(lenient, "shipped").Payload), "payload")
	_, err := strict.Wait(b.ctx)
	expect.Is(t, err, errPoison)
	expect.Says(t, err, b.topic+"/1@1")
	_, err = cancelled.Wait(b.ctx)
	expect.Is(t, err, context.Canceled)
	expect.Equal(t, []int{int(calls.Load()), h.Waiting()}, []int{0, 1})

	expect.OK(t, h.Close(b.ctx))
	expect.Receive(t, h.Done())
	expect.Is(t, h.Health().Err(), broker.ErrClosed)
	_, err = other.Wait(b.ctx)
	expect.Is(t, err, broker.ErrClosed)
	_, err = h.Register(await.Wait{Key: "k"})
	expect.Is(t, err, broker.ErrClosed)
}

func TestDeadlinesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	// A time-out must wait neither for a long poll nor for an idle sleep.
	cfg := await.Config{Topics: []string{b.topic}, PollTimeout: 20 * time.Second, MaxIdleSleep: 20 * time.Second}
	h := testbed.Closing(t, expect.Must(await.Open(b.ctx, b.broker, cfg))(t))
	then := make(chan error, 1)
	b.register(h, await.Wait{Key: "a", Deadline: time.Now().Add(100 * time.Millisecond), Then: func(_ await.Reply, err error) { then <- err }})
	w := b.register(h, await.Wait{Key: "b"})
	b.put("other", testbed.Numbers(0, 20)...)
	expect.KeepsDeadline(t, 100*time.Millisecond, func(ctx context.Context) {
		_, err := w.Wait(ctx)
		expect.Is(t, err, context.DeadlineExceeded)
	})
	expect.Sooner(t, 3*time.Second, func() { expect.Is(t, expect.Receive(t, then), context.DeadlineExceeded) })
	expect.Equal(t, h.Waiting(), 0)
}

// A replyingBroker has the reply written, and read by the hub, before it acknowledges the request.
type replyingBroker struct {
	broker.Wrapper
	reply func(request *broker.Message)
}

func (e replyingBroker) Produce(m *broker.Message, _ broker.Route, done func(error)) {
	e.reply(m)
	done(nil)
}

func TestRequestCatchesAReplyWrittenBeforeSendReturns(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(nil)
	warehouse := replyingBroker{broker.Wrapper{Broker: b.broker}, func(m *broker.Message) {
		b.put(string(m.Key), "confirmed")
		b.sync(h)
	}}
	s := expect.Must(sender.New(warehouse, sender.Config{Topic: "orders", KeyXPath: "/Order/@No"}))(t)
	order := sender.Message{Value: []byte(`<Order No="Y1"/>`)}
	expect.Equal(t, string(expect.Must(h.Request(b.ctx, s, order, await.Wait{}))(t).Key), "Y1")

	_, err := h.Request(b.ctx, s, order, await.Wait{Key: "never", Deadline: time.Now()})
	expect.Is(t, err, await.ErrNoReply, context.DeadlineExceeded)
	expect.Equal(t, broker.OutcomeOf(err), broker.Stored)
	_, err = h.Request(b.ctx, s, sender.Message{Value: []byte("<")}, await.Wait{Key: "k"})
	expect.Equal(t, []any{broker.OutcomeOf(err), h.Waiting()}, []any{broker.NotStored, 0})
	_, err = h.Request(b.ctx, s, order, await.Wait{Matcher: equals, Args: 7})
	expect.Says(t, err, "matcher arguments")
	expect.Equal(t, []any{broker.OutcomeOf(err), h.Waiting()}, []any{broker.NotStored, 0})
}

func TestRequestSendsAndWaitsUnderTheKeyThatMiddlewareLeaves(t *testing.T) {
	t.Parallel()
	b := newFixture(t)
	h := b.open(nil)
	warehouse := replyingBroker{broker.Wrapper{Broker: b.broker}, func(m *broker.Message) { b.put(string(m.Key), "confirmed") }}
	addRegion := func(next sender.SendFunc) sender.SendFunc {
		return func(ctx context.Context, m sender.Outgoing) error {
			m.Value = []byte(`<Order No="eu-Y1"/>`)
			return next(ctx, m)
		}
	}
	s := expect.Must(sender.New(warehouse, sender.Config{Topic: "orders", KeyXPath: "/Order/@No", Middleware: []sender.Middleware{addRegion}}))(t)
	reply := expect.Must(h.Request(b.ctx, s, sender.Message{Value: []byte(`<Order No="Y1"/>`)}, await.Wait{}))(t)
	expect.Equal(t, string(reply.Key), "eu-Y1")
}

func TestManyWaitersUnderOneKeyCostNothingOnceAnswered(t *testing.T) {
	const n = 50_000
	b := newFixture(t)
	h := b.open(nil)
	b.sync(h)
	// This one holds the reader until the burst below is stored, which then comes in one piece.
	gate := make(chan struct{})
	b.register(h, await.Wait{Key: "gate", Matcher: matchers.Func(func(*broker.Message, any) (matchers.Verdict, error) {
		<-gate
		return matchers.Verdict{Match: true}, nil
	})})
	for range n {
		b.register(h, await.Wait{Key: "k"})
	}
	last := b.register(h, await.Wait{Key: "last"})
	b.put("gate", "")
	testbed.Put(t, b.broker, slices.Repeat([]broker.Message{{Topic: b.topic, Partition: 1, Key: []byte("k")}}, 1000)...)
	b.put("last", "done")

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	close(gate)
	b.expectReply(last, "done")
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / n; each > 2000 {
		t.Fatal(each, "bytes allocated a waiter")
	}
}

func TestAHundredThousandWaitersOwnNoGoroutine(t *testing.T) {
	const n = 100_000
	b := newFixture(t)
	h := b.open(nil)
	b.sync(h)
	before := runtime.NumGoroutine()
	waiters, replies := make([]*await.Waiter, n), make([]broker.Message, n)
	for i := range waiters {
		key := fmt.Append(nil, i)
		waiters[i] = b.register(h, await.Wait{Key: string(key), Deadline: time.Now().Add(time.Hour)})
		replies[i] = broker.Message{Topic: b.topic, Partition: int32(i % 2), Key: key, Value: key}
	}
	if grown := runtime.NumGoroutine() - before; grown > 20 {
		t.Fatal(grown, "more goroutines")
	}
	testbed.Put(t, b.broker, replies...)
	for i, w := range waiters {
		b.expectReply(w, fmt.Sprint(i))
	}
	expect.Equal(t, h.Waiting(), 0)
}

func TestAnOutageIsNamedAndOutlasted(t *testing.T) {
	t.Parallel()
	faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b := &fixture{t, expect.Context(t), faulty, testbed.Topic(t, faulty, 2)}
	h := b.open(nil)
	patient := b.register(h, await.Wait{Key: "k"})
	b.sync(h)
	network.Down()
	expect.Eventually(t, "a wait that ends says why", func() bool {
		_, err := b.register(h, await.Wait{Key: "k"}).Wait(expect.Within(t, 0))
		return errors.Is(err, broker.ErrUnavailable)
	})
	resumed := b.register(h, await.Wait{Key: "k", From: patient.Cursor()})
	network.Heal()
	b.put("k", "a")
	b.expectReply(patient, "a")
	b.expectReply(resumed, "a")
}
