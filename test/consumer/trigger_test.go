package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A runningTrigger has the values that its handler was called for.
type runningTrigger struct {
	t      *testing.T
	c      *consumer.Consumer
	cancel context.CancelFunc
	result <-chan error

	mu     sync.Mutex
	values []string
}

func (r *runningTrigger) record(value string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, value)
}

func (r *runningTrigger) seen() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.values)
}

func (r *runningTrigger) awaitCalls(n int) {
	r.t.Helper()
	expect.Eventually(r.t, fmt.Sprint(n, " calls"), func() bool { return len(r.seen()) >= n })
}

func (r *runningTrigger) wait() error { return expect.Receive(r.t, r.result) }

func (r *runningTrigger) shutDown() error {
	r.cancel()
	return r.wait()
}

func (b *fixture) start(cfg consumer.Config, run func(context.Context, *consumer.Consumer, *runningTrigger) error) *runningTrigger {
	cfg.CommitInterval = 50 * time.Millisecond
	c := b.member(cfg)
	ctx, cancel := context.WithCancel(b.ctx)
	r := &runningTrigger{t: b.T, c: c, cancel: cancel}
	r.result = expect.Go(func() error { return run(ctx, c, r) })
	return r
}

func (b *fixture) realtime(cfg consumer.Config, t consumer.Trigger, handle func(context.Context, consumer.Delivery) error) *runningTrigger {
	return b.start(cfg, func(ctx context.Context, c *consumer.Consumer, r *runningTrigger) error {
		return c.Realtime(ctx, t, func(ctx context.Context, d consumer.Delivery) error {
			r.record(string(d.Value))
			return handle(ctx, d)
		})
	})
}

func (b *fixture) interval(cfg consumer.Config, t consumer.Trigger, handle func(context.Context, *consumer.Batch) error) *runningTrigger {
	return b.start(cfg, func(ctx context.Context, c *consumer.Consumer, r *runningTrigger) error {
		return c.Interval(ctx, t, func(ctx context.Context, batch *consumer.Batch) error {
			r.record(fmt.Sprint(testbed.Values(batch.Messages)))
			return handle(ctx, batch)
		})
	})
}

var quickRetry = consumer.Retry{Backoff: time.Millisecond, MaxBackoff: time.Millisecond}

func TestRealtimeKeepsOrderWithinItsBound(t *testing.T) {
	for order, workers := range map[consumer.Order]int{consumer.PerPartition: 2, consumer.PerKey: 4} {
		t.Run(string(order), func(t *testing.T) {
			b := newFixture(t, 3)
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
			run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: workers, Order: order}, func(_ context.Context, d consumer.Delivery) error {
				n, _ := strconv.Atoi(string(d.Value))
				stream := map[consumer.Order]string{consumer.PerKey: string(d.Key), consumer.PerPartition: fmt.Sprint(d.Partition)}[order]
				mu.Lock()
				busy++
				most = max(most, busy)
				mu.Unlock()
				time.Sleep(200 * time.Microsecond) // the work, during which other handlers overlap
				mu.Lock()
				defer mu.Unlock()
				busy--
				if n < last[stream] {
					return consumer.Permanent(fmt.Errorf("%d after %d", n, last[stream]))
				}
				last[stream] = n
				return nil
			})
			run.awaitCalls(1200)
			expect.OK(t, run.shutDown())
			expect.Equal(t, []int64{int64(len(run.seen())), int64(most), b.committed(0), b.committed(1), b.committed(2)}, []int64{1200, int64(workers), 400, 400, 400})
		})
	}
}

func TestAfterAFailureItResumesAtTheFailedMessage(t *testing.T) {
	b := newFixture(t, 1)
	for i := range 40 {
		testbed.Put(t, b.broker, broker.Message{Topic: b.topic, Key: fmt.Append(nil, i), Value: fmt.Append(nil, i)})
	}
	// Message 6 fails once all earlier ones and a later one have been handled.
	var others sync.WaitGroup
	others.Add(7)
	laterHandled := sync.OnceFunc(others.Done)
	run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 8, Order: consumer.PerKey}, func(_ context.Context, d consumer.Delivery) error {
		switch {
		case d.Offset < 6:
			others.Done()
		case d.Offset > 6:
			laterHandled()
		default:
			others.Wait()
			return consumer.Permanent(errPoison)
		}
		return nil
	})
	err := run.wait()
	expect.Is(t, err, errPoison)
	expect.Says(t, err, b.topic+"/0@6, attempt 1")
	b.expectPoll(b.member(consumer.Config{Batch: noWait(2)}), consumer.Full, "6", "7")
}

func TestFailuresAndPanicsAreRetriedThenStop(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "flaky", "panics", "never reached")
	calls := 0
	run := b.realtime(consumer.Config{}, consumer.Trigger{Retry: quickRetry}, func(_ context.Context, d consumer.Delivery) error {
		calls++
		if string(d.Value) == "panics" {
			panic("boom")
		}
		return errIf(calls < 3, errPoison)
	})
	failure, _ := errors.AsType[*consumer.HandlerError](run.wait())
	expect.Says(t, failure, "attempt 3: panic: boom")
	expect.Equal(t, run.seen(), []string{"flaky", "flaky", "flaky", "panics", "panics", "panics"})
	expect.Equal(t, b.committed(0), 1)
}

func TestAMatcherPicksTheMessagesAndItsFailureStopsThere(t *testing.T) {
	b := newFixture(t, 1)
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
	b := newFixture(t, 1)
	b.put(0, "x", "poison")
	trigger := consumer.Trigger{Matcher: prefixed, Args: "m", DeadLetterTopic: testbed.Topic(t, b.broker, 1)}
	run := b.realtime(consumer.Config{Commit: consumer.Manual}, trigger, func(context.Context, consumer.Delivery) error { return nil })
	expect.Eventually(t, "both are committed", func() bool { return b.committed(0) == 2 })
	expect.OK(t, run.shutDown())
}
