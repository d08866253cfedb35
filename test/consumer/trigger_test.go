package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A running trigger, with the values that its handler was called for.
type running struct {
	t      *testing.T
	cancel context.CancelFunc
	result <-chan error

	mu     sync.Mutex
	values []string
}

func (r *running) note(value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, value)
}

func (r *running) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values)
}

func (r *running) awaitCalls(n int) {
	r.t.Helper()
	expect.Eventually(r.t, fmt.Sprint(n, " calls"), func() bool { return len(r.seen()) >= n })
}

func (r *running) wait() error { return expect.Receive(r.t, r.result) }

func (r *running) shutDown() error {
	r.cancel()
	return r.wait()
}

func (b *bed) start(cfg consumer.Config, run func(context.Context, *consumer.Consumer, *running) error) *running {
	cfg.CommitInterval = 50 * time.Millisecond
	c := b.member(cfg)
	ctx, cancel := context.WithCancel(b.ctx)
	r := &running{t: b.T, cancel: cancel}
	r.result = expect.Go(func() error { return run(ctx, c, r) })
	return r
}

func (b *bed) realtime(cfg consumer.Config, t consumer.Trigger, handle func(context.Context, consumer.Delivery) error) *running {
	return b.start(cfg, func(ctx context.Context, c *consumer.Consumer, r *running) error {
		return c.Realtime(ctx, t, func(ctx context.Context, d consumer.Delivery) error {
			r.note(string(d.Value))
			return handle(ctx, d)
		})
	})
}

func (b *bed) interval(cfg consumer.Config, t consumer.Trigger, handle func(context.Context, *consumer.Batch) error) *running {
	return b.start(cfg, func(ctx context.Context, c *consumer.Consumer, r *running) error {
		return c.Interval(ctx, t, func(ctx context.Context, batch *consumer.Batch) error {
			r.note(fmt.Sprint(testbed.Values(batch.Messages)))
			return handle(ctx, batch)
		})
	})
}

var quickRetry = consumer.Retry{Backoff: time.Millisecond, MaxBackoff: time.Millisecond}

func TestRealtimeKeepsOrderWithinItsBound(t *testing.T) {
	for order, lanes := range map[consumer.Order]int{consumer.PerPartition: 2, consumer.PerKey: 4} {
		t.Run(string(order), func(t *testing.T) {
			b := newBed(t, 3)
			var messages []broker.Message
			for i := range 1200 {
				key := i % 60
				messages = append(messages, broker.Message{Topic: b.topic, Partition: int32(key % 3), Key: fmt.Append(nil, key), Value: fmt.Append(nil, i)})
			}
			testbed.Put(t, b.broker, messages...)

			var (
				mu         sync.Mutex
				busy, most int
				last       = map[string]int{}
			)
			run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: lanes, Order: order}, func(_ context.Context, d consumer.Delivery) error {
				n, _ := strconv.Atoi(string(d.Value))
				stream := map[consumer.Order]string{consumer.PerKey: string(d.Key), consumer.PerPartition: fmt.Sprint(d.Partition)}[order]
				mu.Lock()
				busy++
				most = max(most, busy)
				mu.Unlock()
				time.Sleep(200 * time.Microsecond)
				mu.Lock()
				defer mu.Unlock()
				if busy--; n < last[stream] {
					return consumer.Permanent(fmt.Errorf("%d after %d", n, last[stream]))
				}
				last[stream] = n
				return nil
			})
			run.awaitCalls(1200)
			expect.OK(t, run.shutDown())
			expect.Equal(t, []int64{int64(len(run.seen())), int64(most), b.committed(0), b.committed(1), b.committed(2)}, []int64{1200, int64(lanes), 400, 400, 400})
		})
	}
}

func TestAfterAFailureItResumesAtTheFailedMessage(t *testing.T) {
	b := newBed(t, 1)
	for i := range 40 {
		testbed.Put(t, b.broker, broker.Message{Topic: b.topic, Key: fmt.Append(nil, i), Value: fmt.Append(nil, i)})
	}
	var earlier, later atomic.Int64
	run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 8, Order: consumer.PerKey}, func(_ context.Context, d consumer.Delivery) error {
		switch {
		case d.Offset < 6:
			earlier.Add(1)
		case d.Offset > 6:
			later.Add(1)
		default:
			for earlier.Load() < 6 || later.Load() == 0 {
				time.Sleep(time.Millisecond)
			}
			return consumer.Permanent(errPoison)
		}
		return nil
	})
	err := run.wait()
	expect.Is(t, err, errPoison)
	expect.Says(t, err, b.topic+"/0@6, attempt 1")
	b.expect(b.member(consumer.Config{Batch: noWait(2)}), consumer.Full, "6", "7")
}

func TestFailuresAndPanicsAreRetriedThenStop(t *testing.T) {
	b := newBed(t, 1)
	b.put(0, "flaky", "panics", "never reached")
	calls := 0
	run := b.realtime(consumer.Config{}, consumer.Trigger{Retry: quickRetry}, func(_ context.Context, d consumer.Delivery) error {
		if calls++; string(d.Value) == "panics" {
			panic("boom")
		}
		return map[bool]error{true: errPoison}[calls < 3]
	})
	failure, _ := errors.AsType[*consumer.HandlerError](run.wait())
	expect.Says(t, failure, "attempt 3: panic: boom")
	expect.Equal(t, run.seen(), []string{"flaky", "flaky", "flaky", "panics", "panics", "panics"})
	expect.Equal(t, b.committed(0), 1)
}

func TestAMatcherPicksTheMessagesAndItsFailureStopsThere(t *testing.T) {
	b := newBed(t, 1)
	b.put(0, "x", "m1", "x", "m2", "m3", "x", "poison", "m4")
	trigger := consumer.Trigger{Matcher: prefixed, Args: "m", Every: time.Millisecond}
	var payloads []string
	run := b.realtime(consumer.Config{}, trigger, func(_ context.Context, d consumer.Delivery) error {
		payloads = append(payloads, string(d.Payload))
		return nil
	})
	expect.Is(t, run.wait(), errPoison)
	expect.Equal(t, []any{payloads, b.committed(0)}, []any{[]string{"1", "2", "3"}, int64(6)})

	b.group, payloads = testbed.Name(), nil
	run = b.interval(consumer.Config{Batch: noWait(2)}, trigger, func(_ context.Context, batch *consumer.Batch) error {
		payloads = append(payloads, fmt.Sprintf("%s", batch.Payloads))
		return nil
	})
	expect.Is(t, run.wait(), errPoison)
	expect.Equal(t, []any{payloads, b.committed(0)}, []any{[]string{"[1 2]", "[3]"}, int64(6)})
}

func TestInManualModeATriggerCommitsWhatItsMatcherPassesOver(t *testing.T) {
	b := newBed(t, 1)
	b.put(0, "x", "poison")
	trigger := consumer.Trigger{Matcher: prefixed, Args: "m", DeadLetterTopic: testbed.Topic(t, b.broker, 1)}
	run := b.realtime(consumer.Config{Commit: consumer.Manual}, trigger, func(context.Context, consumer.Delivery) error { return nil })
	expect.Eventually(t, "both are committed", func() bool { return b.committed(0) == 2 })
	expect.OK(t, run.shutDown())
}

func TestIntervalCallsOncePerBatchAndNeverForNothing(t *testing.T) {
	b := newBed(t, 1)
	b.put(0, "a", "b", "c")
	var starts []time.Time
	run := b.interval(consumer.Config{Batch: noWait(2)}, consumer.Trigger{Every: 10 * time.Millisecond, Retry: quickRetry},
		func(context.Context, *consumer.Batch) error {
			starts = append(starts, time.Now()) // the race detector would see an overlap
			time.Sleep(30 * time.Millisecond)
			return map[bool]error{true: errPoison}[len(starts) == 1]
		})
	expect.Eventually(t, "all is committed", func() bool { return b.committed(0) == 3 })
	time.Sleep(100 * time.Millisecond)
	expect.OK(t, run.shutDown())
	expect.Equal(t, run.seen(), []string{"[a b]", "[a b]", "[c]"})

	// The first poll is at once, and the second a minute later.
	b.group = testbed.Name()
	run = b.interval(consumer.Config{Batch: noWait(2), Commit: consumer.None}, consumer.Trigger{}, func(context.Context, *consumer.Batch) error { return nil })
	run.awaitCalls(1)
	time.Sleep(100 * time.Millisecond)
	expect.OK(t, run.shutDown())
	expect.Equal(t, []any{run.seen(), b.committed(0)}, []any{[]string{"[a b]"}, int64(-1)})
}

func TestShutdown(t *testing.T) {
	release := make(chan struct{})
	t.Cleanup(func() { close(release) })
	for name, c := range map[string]struct {
		handle    func(ctx context.Context, shutdown <-chan struct{}) error
		drain     time.Duration
		committed int64
		says      string
	}{
		"drains a handler that succeeds": {func(ctx context.Context, shutdown <-chan struct{}) error {
			<-shutdown
			time.Sleep(50 * time.Millisecond)
			return ctx.Err()
		}, time.Minute, 1, ""},
		"cuts off a slow one": {func(ctx context.Context, _ <-chan struct{}) error {
			<-ctx.Done()
			return consumer.Permanent(ctx.Err())
		}, 50 * time.Millisecond, 0, ""},
		"leaves a deaf one behind": {func(context.Context, <-chan struct{}) error { <-release; return nil }, 50 * time.Millisecond, 0, "still running"},
		"ends the retries":         {func(context.Context, <-chan struct{}) error { return errPoison }, time.Minute, 0, ""},
	} {
		for _, kind := range []string{"realtime", "interval"} {
			t.Run(kind+" "+name, func(t *testing.T) {
				b := newBed(t, 1)
				b.put(0, "a", "b")
				shutdown, dead := make(chan struct{}), testbed.Topic(t, b.broker, 1)
				cfg := consumer.Config{Batch: noWait(1)}
				trigger := consumer.Trigger{DrainTimeout: c.drain, DeadLetterTopic: dead, Retry: consumer.Retry{Backoff: time.Hour}, Every: time.Millisecond}
				var run *running
				if kind == "realtime" {
					run = b.realtime(cfg, trigger, func(ctx context.Context, _ consumer.Delivery) error { return c.handle(ctx, shutdown) })
				} else {
					run = b.interval(cfg, trigger, func(ctx context.Context, _ *consumer.Batch) error { return c.handle(ctx, shutdown) })
				}
				run.awaitCalls(1)
				run.cancel()
				close(shutdown)
				switch err := run.wait(); {
				case c.says != "":
					expect.Says(t, err, c.says)
				case c.drain == time.Minute: // one that is cut off may or may not have returned yet
					expect.OK(t, err)
				}
				expect.Equal(t, []any{len(run.seen()), b.committed(0), len(testbed.ReadAll(t, b.broker, dead))}, []any{1, c.committed, 0})
			})
		}
	}
}
