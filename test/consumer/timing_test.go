package consumer_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// These tests run on a fake clock, so they check the default timers exactly.

func TestTheTimerCommitsWhatIsFinishedEveryFiveSeconds(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		b.put(0, testbed.Numbers(0, 6)...)
		c := b.member(consumer.Config{Batch: noWait(2)})
		b.poll(c)
		b.poll(c)
		time.Sleep(4999 * time.Millisecond)
		expect.Equal(t, b.committed(0), -1)
		time.Sleep(2 * time.Millisecond)
		expect.Equal(t, b.committed(0), 2)
	})
}

func TestCloseHasAMomentToCommitAfterItsContextHasEnded(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		b.put(0, testbed.Numbers(0, 6)...)
		finishABatchAndClose := func() error {
			c := b.member(consumer.Config{Batch: noWait(2)})
			b.poll(c)
			b.poll(c)
			return c.Close(expect.Within(t, 0))
		}
		m.commitTime = 200 * time.Millisecond
		expect.OK(t, finishABatchAndClose())
		expect.Equal(t, b.committed(0), 2)

		m.commitTime = time.Second
		start := time.Now()
		err := finishABatchAndClose()
		expect.Says(t, err, "aren't committed")
		expect.Is(t, err, broker.ErrUnavailable)
		expect.Equal(t, []any{time.Since(start), b.committed(0)}, []any{250 * time.Millisecond, int64(2)})
	})
}

func TestAnEmptyPollEndsAtItsFirstTimeLimit(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		for _, c := range []struct {
			limits consumer.Limits
			stop   consumer.Stop
			after  time.Duration
		}{
			{consumer.Limits{}, consumer.CaughtUp, 5 * time.Second},
			{noWait(10), consumer.CaughtUp, 0},
			{consumer.Limits{MaxDuration: 200 * time.Millisecond}, consumer.TimedOut, 200 * time.Millisecond},
		} {
			start := time.Now()
			b.expectPoll(b.open(consumer.Config{Batch: c.limits}), c.stop)
			expect.Equal(t, time.Since(start), c.after)
		}
	})
}

func TestAWaitEndsWithItsContextWhileOtherTrafficFlows(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		slow := matchers.Func(func(*broker.Message, any) (matchers.Verdict, error) {
			time.Sleep(10 * time.Millisecond)
			return matchers.Verdict{}, nil
		})
		b.put(0, testbed.Numbers(0, 2000)...)
		start := time.Now()
		_, err := b.open(consumer.Config{}).Await(expect.Within(t, 195*time.Millisecond), slow, nil)
		expect.Is(t, err, context.DeadlineExceeded)
		expect.Equal(t, time.Since(start), 200*time.Millisecond) // the end of the running call
	})
}

func TestWithoutALongPollItSleepsUpToTheLimit(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		m.longPoll = false
		c := b.open(consumer.Config{MaxIdleSleep: 100 * time.Millisecond})
		start := time.Now()
		time.AfterFunc(5*time.Second, func() { b.put(0, "m1") })
		b.await(c, "m", "1")
		// Sleeps of 1 to 64 ms take 127 ms, and 49 of 100 ms follow. The first and the last fetch have none.
		expect.Equal(t, []any{time.Since(start), m.fetches.Load()}, []any{5027 * time.Millisecond, int64(7 + 49 + 2)})
	})
}

func TestIntervalCallsOncePerBatchAndNeverForNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		b.put(0, "a", "b", "c", "d", "e")
		start := time.Now()
		var calledAt []time.Duration
		run := b.interval(consumer.Config{Batch: noWait(2)}, consumer.Trigger{Retry: quickRetry}, func(context.Context, *consumer.Batch) error {
			calledAt = append(calledAt, time.Since(start).Round(time.Second))
			time.Sleep(40 * time.Second)
			return errIf(len(calledAt) == 1, errPoison)
		})
		time.Sleep(10 * time.Minute)
		expect.OK(t, run.shutDown())
		expect.Equal(t, []any{run.seen(), b.committed(0)}, []any{[]string{"[a b]", "[a b]", "[c d]", "[e]"}, int64(5)})
		// The tick at 60 s waits for the retry to end.
		expect.Equal(t, calledAt, []time.Duration{0, 40 * time.Second, 80 * time.Second, 120 * time.Second})
	})
}

func TestIntervalPollsAtOnceAndThenEachMinute(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		b.put(0, "a", "b", "c")
		run := b.interval(consumer.Config{Batch: noWait(2), Commit: consumer.None}, consumer.Trigger{}, func(context.Context, *consumer.Batch) error { return nil })
		time.Sleep(59 * time.Second)
		expect.Equal(t, run.seen(), []string{"[a b]"})
		time.Sleep(2 * time.Second)
		expect.OK(t, run.shutDown())
		expect.Equal(t, []any{run.seen(), b.committed(0)}, []any{[]string{"[a b]", "[c]"}, int64(-1)})
	})
}

func TestAnOutageOfAMinuteMakesNoDeadLetter(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		b.put(0, "a", "b")
		start := time.Now()
		run := b.realtime(consumer.Config{}, consumer.Trigger{DeadLetterTopic: "dead"}, func(context.Context, consumer.Delivery) error {
			return errIf(time.Since(start) < time.Minute, broker.ErrUnavailable)
		})
		time.Sleep(2 * time.Minute)
		expect.OK(t, run.shutDown())
		expect.Equal(t, []any{slices.Compact(run.seen()), b.committed(0), len(testbed.ReadAll(t, b.broker, "dead"))}, []any{[]string{"a", "b"}, int64(2), 0})
	})
}

func TestShutdown(t *testing.T) {
	const shutdownAt, drainTimeout = time.Second, 10 * time.Second
	for name, c := range map[string]struct {
		handle    func(context.Context) error
		takes     time.Duration
		committed int64
		errors    []string // one of them
	}{
		"waits for a handler that succeeds": {func(ctx context.Context) error {
			return wait.Sleep(ctx, shutdownAt+9*time.Second)
		}, 9 * time.Second, 1, []string{"<nil>"}},
		// Its return races with that of the trigger.
		"cancels a slow one": {func(ctx context.Context) error {
			return consumer.Permanent(wait.Sleep(ctx, time.Minute))
		}, drainTimeout, 0, []string{"<nil>", "still running"}},
		"abandons one that ignores its context": {func(context.Context) error {
			time.Sleep(time.Minute)
			return nil
		}, drainTimeout, 0, []string{"still running"}},
		"ends the retries": {func(context.Context) error { return errPoison }, 0, 0, []string{"<nil>"}},
	} {
		for _, kind := range []string{"realtime", "interval"} {
			t.Run(kind+" "+name, func(t *testing.T) {
				onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
					b.put(0, "a", "b")
					cfg := consumer.Config{Batch: noWait(1)}
					trigger := consumer.Trigger{DeadLetterTopic: "dead", Retry: consumer.Retry{Backoff: time.Hour}, Every: time.Millisecond}
					var run *runningTrigger
					if kind == "realtime" {
						run = b.realtime(cfg, trigger, func(ctx context.Context, _ consumer.Delivery) error { return c.handle(ctx) })
					} else {
						run = b.interval(cfg, trigger, func(ctx context.Context, _ *consumer.Batch) error { return c.handle(ctx) })
					}
					time.Sleep(shutdownAt)
					start := time.Now()
					got := fmt.Sprint(run.shutDown())
					if !slices.ContainsFunc(c.errors, func(want string) bool { return strings.Contains(got, want) }) {
						t.Errorf("got error %s, want one of %q", got, c.errors)
					}
					took := time.Since(start)
					time.Sleep(time.Minute) // an abandoned handler's late success must not count
					expect.Equal(t, []any{took, len(run.seen()), b.committed(0), len(testbed.ReadAll(t, b.broker, "dead"))}, []any{c.takes, 1, c.committed, 0})
				})
			})
		}
	}
}
