package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// putKeys stores n messages in a partition. Each has its key as its value.
func (b *fixture) putKeys(partition int32, n int, key func(i int) string) {
	b.Helper()
	messages := make([]broker.Message, n)
	for i := range messages {
		messages[i] = broker.Message{Topic: b.topic, Partition: partition, Key: []byte(key(i)), Value: []byte(key(i))}
	}
	testbed.Put(b.T, b.broker, messages...)
}

func always(key string) func(int) string { return func(int) string { return key } }

func numbered(prefix any) func(int) string {
	return func(i int) string { return fmt.Sprint(prefix, "-", i) }
}

var forever = consumer.Retry{Attempts: math.MaxInt}

func TestAKeyThatKeepsFailingHoldsUpNoOther(t *testing.T) {
	b := newFixture(t, 6)
	b.putKeys(2, 3, always("bad\x1b"))
	for id := range int32(5) {
		b.putKeys(id, 400, numbered(id))
	}
	var cured atomic.Bool
	run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 8, Order: consumer.PerKey, Retry: consumer.Retry{Attempts: math.MaxInt, MaxBackoff: 100 * time.Millisecond}},
		func(_ context.Context, d consumer.Delivery) error {
			return errIf(string(d.Key) == "bad\x1b" && !cured.Load(), errPoison)
		})
	expect.Eventually(t, "the others are handled", func() bool { h := run.c.Health(); return h.Handled == 2000 && h.Retried > 1 })
	b.awaitCommit(1, 400)
	h := run.c.Health()
	expect.OK(t, h.Err())
	expect.Equal(t, []any{h.StuckCount, max(b.committed(2), 0)}, []any{1, int64(0)})
	expect.Says(t, errors.New(h.Stuck[0].String()), b.topic+`/2@0 (key "bad\x1b") holds up 2 since`)
	expect.Is(t, h.Stuck[0].Err, errPoison)

	cured.Store(true)
	b.awaitCommit(2, 403)
	expect.Equal(t, run.c.Health().StuckCount, 0)
	expect.OK(t, run.shutDown())
}

func TestAHandlersContextEndsWhenAnotherMemberTakesItsPartition(t *testing.T) {
	b := newFixture(t, 2)
	b.needBalanced()
	b.put(0, "a", "b")
	b.put(1, "a", "b")
	ended := make(chan error, 10)
	trigger := consumer.Trigger{Concurrency: 2, DrainTimeout: time.Millisecond, DeadLetterTopic: testbed.Topic(t, b.broker, 1)}
	first := b.realtime(consumer.Config{}, trigger, func(ctx context.Context, _ consumer.Delivery) error {
		<-ctx.Done()
		ended <- context.Cause(ctx)
		return consumer.Permanent(ctx.Err())
	})
	first.awaitCalls(2)
	trigger.DrainTimeout = expect.Patience // the second must end cleanly, also on a busy machine
	second := b.realtime(consumer.Config{}, trigger, func(context.Context, consumer.Delivery) error { return nil })
	expect.Is(t, expect.Receive(t, ended), broker.ErrRevoked)
	second.awaitCalls(2)
	expect.Equal(t, []any{second.seen(), first.c.Health().SetAside}, []any{[]string{"a", "b"}, int64(0)})
	expect.OK(t, second.shutDown())
	_ = first.shutDown() // its other handler may outlast the drain time-out
}

func TestIntervalsContextEndsWithTheLastOfItsPartitions(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		m.partitions = 2
		b.put(0, "a")
		b.put(1, "b")
		causes := make(chan error, 1)
		run := b.interval(consumer.Config{}, consumer.Trigger{}, func(ctx context.Context, _ *consumer.Batch) error {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return ctx.Err()
		})
		time.Sleep(time.Second)
		m.reassign(0)
		time.Sleep(5 * time.Second)
		expect.Equal(t, []int{len(causes), run.c.Health().StuckCount}, []int{0, 1})
		m.reassign(1)
		expect.Is(t, <-causes, broker.ErrRevoked)
		expect.OK(t, run.shutDown())
	})
}

func TestANewLeaseWaitsForTheOldOnesHandlerButNotForItsRetry(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		b.putKeys(0, 1, always("deaf"))
		b.putKeys(0, 1, always("failing"))
		start := time.Now()
		calls := make(chan string, 10)
		run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 4, Order: consumer.PerKey, Retry: consumer.Retry{Backoff: time.Hour}},
			func(_ context.Context, d consumer.Delivery) error {
				switch {
				case time.Since(start) > 0:
					calls <- fmt.Sprintf("%s at %v", d.Key, time.Since(start))
				case string(d.Key) == "deaf":
					time.Sleep(time.Minute)
				default:
					return errPoison
				}
				return nil
			})
		time.Sleep(time.Second)
		m.reassign(0)
		time.Sleep(10 * time.Second)
		expect.Equal(t, run.c.Health().Stuck, []broker.Stuck{{Partition: broker.Partition{Topic: b.topic}, Key: []byte("deaf"), Since: start, Attempts: 1, Waiting: 1}})
		expect.Equal(t, []string{<-calls, <-calls}, []string{"failing at 1s", "deaf at 1m0s"})
		expect.OK(t, run.shutDown())
	})
}

func TestABacklogStarvesNobodyEvenWithOneHandler(t *testing.T) {
	for name, c := range map[string]struct {
		order     consumer.Order
		backlog   func(int) string
		partition int32
	}{
		"a partition":              {consumer.PerPartition, numbered("k"), 1},
		"a partition of many keys": {consumer.PerKey, numbered("k"), 1},
		"a hot key":                {consumer.PerKey, always("hot"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
				m.partitions = 2
				b.putKeys(0, 2000, c.backlog)
				run := b.realtime(consumer.Config{}, consumer.Trigger{Order: c.order}, func(ctx context.Context, _ consumer.Delivery) error {
					return wait.Sleep(ctx, 10*time.Millisecond)
				})
				time.Sleep(time.Second + time.Millisecond)
				b.putKeys(c.partition, 1, always("late"))
				time.Sleep(20 * time.Millisecond)
				expect.Equal(t, slices.Contains(run.seen(), "late"), true)
				expect.OK(t, run.shutDown())
			})
		})
	}
}

// On the fake clock only the handlers take time, so any loss is the scheduler's.
func TestAHotKeyCostsTheOthersOneHandlerAndRunsWithoutPause(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		m.partitions = 6
		for i := range 20_000 {
			key := i % 9973
			if i%20 == 0 {
				key = -6
			}
			m.Produce(&broker.Message{Topic: b.topic, Partition: int32(key % 6), Key: fmt.Append(nil, key)}, broker.Route{}, func(error) {})
		}
		var others atomic.Int64
		run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 256, Order: consumer.PerKey}, func(_ context.Context, d consumer.Delivery) error {
			time.Sleep(10 * time.Millisecond)
			if d.Key[0] != '-' {
				others.Add(1)
			}
			return nil
		})
		time.Sleep(761 * time.Millisecond) // 19,000 take 255 handlers 750 ms
		expect.Equal(t, others.Load(), 19_000)
		time.Sleep(10 * time.Second)
		expect.Equal(t, run.c.Health().Handled, 20_000)
		expect.OK(t, run.shutDown())
	})
}

func TestHealthCountsAndListsTheOldestStuckKeys(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		trigger := consumer.Trigger{Order: consumer.PerKey, DeadLetterTopic: "dead", Retry: consumer.Retry{Attempts: 3, Backoff: time.Second}}
		run := b.realtime(consumer.Config{}, trigger, func(_ context.Context, d consumer.Delivery) error { return errIf(string(d.Key) != "good", errPoison) })
		start := time.Now()
		b.putKeys(0, 1, always("first"))
		time.Sleep(100 * time.Millisecond)
		b.putKeys(0, 149, numbered("k"))
		b.putKeys(0, 7, always("good"))
		time.Sleep(1500 * time.Millisecond)
		h := run.c.Health()
		expect.Equal(t, []any{h.Handled, h.Retried, h.SetAside, h.StuckCount, len(h.Stuck)}, []any{int64(7), int64(300), int64(0), 150, 100})
		expect.Equal(t, h.Stuck[0], broker.Stuck{Partition: broker.Partition{Topic: b.topic}, Key: []byte("first"), Since: start, Attempts: 2, Err: errPoison})
		time.Sleep(time.Minute)
		expect.OK(t, run.shutDown())
		h = run.c.Health()
		expect.Equal(t, h.Retried >= 300, true) // some attempts didn't count
		expect.Equal(t, []any{h.Handled, h.SetAside, h.StuckCount, b.committed(0)}, []any{int64(7), int64(150), 0, int64(157)})

		b.group = testbed.Name()
		b.put(0, "x", "y")
		run = b.interval(consumer.Config{}, trigger, func(context.Context, *consumer.Batch) error { return errPoison })
		time.Sleep(5 * time.Second)
		expect.OK(t, run.shutDown())
		h = run.c.Health()
		expect.Equal(t, []int64{h.Handled, h.Retried, h.SetAside}, []int64{0, 2, 2})
	})
}

func TestALongOutageMakesNoDeadLetterForEveryKey(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		b.putKeys(0, 1000, numbered("k"))
		start := time.Now()
		run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 8, Order: consumer.PerKey, DeadLetterTopic: "dead"}, func(context.Context, consumer.Delivery) error {
			return errIf(time.Since(start) < 2*time.Minute, broker.ErrUnavailable)
		})
		time.Sleep(30 * time.Second)
		m.reassign(0) // the attempts begin again
		time.Sleep(100 * time.Second)
		expect.OK(t, run.shutDown())
		h := run.c.Health()
		expect.Equal(t, []int64{h.SetAside, h.Handled, b.committed(0)}, []int64{100, 900, 1000})
	})
}

func TestKeysThatFailForEverKeepNoOtherFromItsRetry(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		b.putKeys(0, 300, numbered("bad"))
		start := time.Now()
		run := b.realtime(consumer.Config{}, consumer.Trigger{Concurrency: 8, Order: consumer.PerKey, DeadLetterTopic: "dead", Retry: forever},
			func(_ context.Context, d consumer.Delivery) error {
				return errIf(d.Key[0] == 'b' || time.Since(start) < time.Minute, errPoison)
			})
		time.Sleep(30 * time.Second)
		b.putKeys(0, 10, numbered("good"))
		time.Sleep(41 * time.Second)
		h := run.c.Health()
		expect.Equal(t, []any{h.Handled, h.StuckCount}, []any{int64(10), 300})
		expect.OK(t, run.shutDown())
	})
}

func TestAStuckKeyHoldsItsOwnMessagesInAnotherTopic(t *testing.T) {
	b := newFixture(t, 1)
	first, other := b.topic, testbed.Topic(t, b.broker, 1)
	b.putKeys(0, 1, always("17"))
	run := b.realtime(consumer.Config{Topics: []string{first, other}}, consumer.Trigger{Order: consumer.PerKey, Retry: forever},
		func(_ context.Context, d consumer.Delivery) error { return errIf(d.Topic == first, errPoison) })
	expect.Eventually(t, "it has failed", func() bool { return run.c.Health().StuckCount == 1 })
	testbed.Put(t, b.broker, broker.Message{Topic: other, Key: []byte("17"), Value: []byte("17")}, broker.Message{Topic: other, Key: []byte("18")})
	expect.Eventually(t, "only the other key is handled", func() bool {
		h := run.c.Health()
		return h.Handled == 1 && h.Stuck[0].Waiting == 1
	})
	expect.OK(t, run.shutDown())
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It measures the heap, and so isn't parallel.
func TestAStuckKeyStaysWithinTheBoundAndStopsOnlyItsPartition(t *testing.T) {
	const bound, perPartition = 2 << 20, 2000 // 10 times the bound each, in values of 10 KiB
	for name, c := range map[string]struct {
		every     int // one in so many of partition 0's messages has the stuck key
		cantPause bool
		paused    int
	}{
		"a hot key":           {every: 2, paused: 1},
		"a rare key":          {every: 100}, // uncopied, each of its messages would keep a fetch in memory
		"without a Pauser":    {every: 2, cantPause: true, paused: 3},
		"rare, and no Pauser": {every: 100, cantPause: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, b *fixture, m *memoryBroker) {
				m.partitions, m.cantPause = 3, c.cantPause
				value := make([]byte, 10<<10)
				for i := range 3 * perPartition {
					message := broker.Message{Topic: b.topic, Partition: int32(i % 3), Key: fmt.Append(nil, i), Value: value}
					if i%(3*c.every) == 0 {
						message.Key = []byte("stuck")
					}
					m.Produce(&message, broker.Route{}, func(error) {})
				}
				before := liveHeap()
				var cured atomic.Bool
				run := b.start(consumer.Config{MaxBufferedBytes: bound}, func(ctx context.Context, c *consumer.Consumer, _ *runningTrigger) error {
					return c.Realtime(ctx, consumer.Trigger{Concurrency: 8, Order: consumer.PerKey, Retry: forever}, func(_ context.Context, d consumer.Delivery) error {
						return errIf(string(d.Key) == "stuck" && !cured.Load(), errPoison)
					})
				})
				for range 5 {
					time.Sleep(time.Second)
					synctest.Wait()
					if used := liveHeap() - before; used > bound/2 { // the other half is for a real reader
						t.Fatalf("the heap has grown by %d bytes", used)
					}
				}
				h := run.c.Health()
				expect.Equal(t, []int{len(h.Paused), h.StuckCount}, []int{c.paused, 1})
				expect.Equal(t, b.committed(1)+b.committed(2) == 2*perPartition, c.paused < 3)
				if c.paused == 0 {
					expect.Equal(t, h.Handled, int64(3*perPartition-perPartition/c.every))
				}

				m.reassign(0) // which frees the memory, or nothing more would be fetched
				cured.Store(true)
				time.Sleep(time.Second)
				h = run.c.Health()
				expect.Equal(t, []any{len(h.Paused), b.committed(0) + b.committed(1) + b.committed(2)}, []any{0, int64(3 * perPartition)})
				expect.OK(t, run.shutDown())
			})
		})
	}
}

func TestAPausedPartitionGoesOnWithoutAHole(t *testing.T) {
	b := newFixture(t, 2)
	for from := 0; from < 3000; from += 100 {
		b.put(0, testbed.Numbers(from, from+100)...)
	}
	var cured atomic.Bool
	trigger := consumer.Trigger{Retry: consumer.Retry{Attempts: math.MaxInt, MaxBackoff: 50 * time.Millisecond}}
	run := b.realtime(consumer.Config{MaxBufferedBytes: 256 << 10}, trigger, func(_ context.Context, d consumer.Delivery) error {
		return errIf(d.Partition == 0 && !cured.Load(), errPoison)
	})
	expect.Eventually(t, "it is paused", func() bool { return slices.Equal(run.c.Health().Paused, []broker.Partition{{Topic: b.topic}}) })
	b.put(1, slices.Repeat([]string{"other"}, 2000)...)
	b.awaitCommit(1, 2000)
	cured.Store(true)
	b.awaitCommit(0, 3000)
	expect.OK(t, run.shutDown())
	expect.Equal(t, slices.Compact(slices.DeleteFunc(run.seen(), func(v string) bool { return v == "other" })), testbed.Numbers(0, 3000))
}

func TestAGapIsNoticedWhileEverythingIsPaused(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, testbed.Numbers(0, 100)...)
		run := b.realtime(consumer.Config{MaxBufferedBytes: 1}, consumer.Trigger{Retry: forever}, func(context.Context, consumer.Delivery) error { return errPoison })
		expect.Eventually(b.T, "it is paused", func() bool { return len(run.c.Health().Paused) == 1 })
		b.admin.Delete(b.topic)
		b.expectGap(run.wait(), 0, 100)
	})
}

func TestATriggerTakesOverWhatAPollHasFetched(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, _ *memoryBroker) {
		b.put(0, "a", "b", "c")
		run := b.start(consumer.Config{Batch: noWait(1)}, func(ctx context.Context, c *consumer.Consumer, r *runningTrigger) error {
			b.poll(c)
			return c.Realtime(ctx, consumer.Trigger{}, func(_ context.Context, d consumer.Delivery) error {
				r.record(string(d.Value))
				return nil
			})
		})
		time.Sleep(time.Second)
		expect.OK(t, run.shutDown())
		expect.Equal(t, []any{run.seen(), b.committed(0)}, []any{[]string{"b", "c"}, int64(3)})
	})
}
