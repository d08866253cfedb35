package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// A lentStream is a stream whose handler waits while the test works with it.
type lentStream struct {
	*consumer.Stream
	b   *fixture
	ctx context.Context
}

// streams runs Streams in the group, and passes on each stream.
func (b *fixture) streams(cfg consumer.Config) (*runningTrigger, <-chan lentStream) {
	lent := make(chan lentStream, 100)
	return b.start(cfg, func(ctx context.Context, c *consumer.Consumer, _ *runningTrigger) error {
		return c.Streams(ctx, 0, func(ctx context.Context, s *consumer.Stream) error {
			lent <- lentStream{s, b, ctx}
			<-s.Stopping()
			return nil
		})
	}), lent
}

// stream is streams for a topic of one partition.
func (b *fixture) stream(cfg consumer.Config) (*runningTrigger, lentStream) {
	run, lent := b.streams(cfg)
	return run, expect.Receive(b.T, lent)
}

func (s lentStream) seek(offset int64) {
	s.b.Helper()
	expect.OK(s.b.T, s.Seek(s.b.ctx, broker.Position{Offset: offset}))
}

// readTo reads until the position has reached end, and finishes what it reads if finish is set.
func (s lentStream) readTo(end int64, finish bool) (values []string, _ error) {
	for s.Position().Offset < end {
		messages, err := s.Read(s.b.ctx, time.Second)
		if err != nil {
			return values, err
		}
		values = append(values, testbed.Values(messages)...)
		if finish {
			s.Finish(s.Position().Offset)
		}
	}
	return values, nil
}

func (s lentStream) expectNumbers(from, to int) {
	s.b.Helper()
	expect.Equal(s.b.T, expect.Must(s.readTo(int64(to), true))(s.b.T), testbed.Numbers(from, to))
}

func (b *fixture) awaitCommit(partition int32, next int64) {
	b.Helper()
	expect.Eventually(b.T, fmt.Sprint("the group is at ", next), func() bool { return b.committed(partition) == next })
}

func TestAStreamSeeksBackAndForthAndTheGroupFollowsFinish(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, testbed.Numbers(0, 100)...)
	run, s := b.stream(consumer.Config{})
	expect.Equal(t, []any{s.Partition(), s.Position().Offset}, []any{broker.Partition{Topic: b.topic}, int64(0)})
	s.seek(40)
	expect.Equal(t, expect.Must(s.readTo(100, false))(t), testbed.Numbers(40, 100))
	s.Finish(70)
	b.awaitCommit(0, 70)

	s.seek(10)
	b.awaitCommit(0, 10)
	b.put(0, testbed.Numbers(100, 120)...)
	s.expectNumbers(10, 120)
	stored := s.Position()
	b.put(0, testbed.Numbers(120, 130)...)
	expect.Must(s.readTo(130, false))(t)
	expect.OK(t, run.shutDown())
	expect.Equal(t, b.committed(0), 120)
	_, err := s.Read(b.ctx, 0)
	expect.Is(t, err, context.Canceled)

	run, s = b.stream(consumer.Config{})
	expect.Equal(t, s.Position().Offset, 120)
	stored.Offset = 5
	expect.OK(t, s.Seek(b.ctx, stored))
	s.expectNumbers(5, 130)
	s.seek(1000) // past the end
	s.expectNumbers(0, 130)
	expect.Says(t, s.Seek(b.ctx, broker.Position{Offset: -1}), "negative")
	expect.OK(t, run.shutDown())
}

// Small fetches end at other offsets in the stream's own reader than in the group's.
func TestAStreamLosesAndDoublesNothingWhereItsReadersMeet(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
				const end = 500
				random := rand.New(rand.NewPCG(seed, 0))
				m.cantPause, m.longPoll = seed%4 == 0, seed%3 > 0
				b.put(0, testbed.Numbers(0, end)...)
				run, s := b.stream(consumer.Config{MaxBufferedBytes: 1 << random.IntN(19)})
				var next, finished int64
				for range 100 {
					switch random.IntN(6) {
					case 0:
						next = random.Int64N(end)
						finished = min(finished, next)
						s.seek(next)
					case 1:
						finished += random.Int64N(next - finished + 1)
						s.Finish(finished)
					case 2:
						time.Sleep(200 * time.Millisecond)
						expect.Equal(t, b.committed(0), finished)
					default:
						messages := expect.Must(s.Read(b.ctx, time.Duration(random.IntN(2))*time.Second))(t)
						for _, m := range messages {
							expect.Equal(t, string(m.Value), fmt.Sprint(next))
							next++
						}
						clear(messages) // the slice is the caller's
					}
					expect.Equal(t, s.Position().Offset, next)
				}
				s.Finish(next)
				s.expectNumbers(int(next), end)
				expect.OK(t, run.shutDown())
				expect.Equal(t, b.committed(0), end)
			})
		})
	}
}

func TestAStreamThatFinishesNothingIsPausedAlone(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		m.partitions = 2
		b.put(0, testbed.Numbers(0, 5000)...)
		b.put(1, testbed.Numbers(0, 5000)...)
		run, lent := b.streams(consumer.Config{MaxBufferedBytes: 64 << 10})
		stuck, other := <-lent, <-lent
		if stuck.Partition().ID == 1 {
			stuck, other = other, stuck
		}
		other.expectNumbers(0, 5000)
		messages, start := expect.Must(stuck.Read(b.ctx, 0))(t), time.Now()
		stuck.SetStuck(&messages[1], start, nil)
		expect.Equal(t, run.c.Health().StuckCount, 0)
		expect.Equal(t, len(expect.Must(stuck.Read(b.ctx, time.Minute))(t)), 0)
		for _, err := range []error{errPoison, errPoison, nil} {
			stuck.SetStuck(&messages[1], time.Now(), err)
		}
		stuck.Count(3, 2, 1)
		h := run.c.Health()
		expect.Equal(t, []any{h.Paused, h.Handled, h.Retried, h.SetAside}, []any{[]broker.Partition{stuck.Partition()}, int64(3), int64(2), int64(1)})
		expect.Equal(t, h.Stuck, []broker.Stuck{{Partition: stuck.Partition(), Offset: 1, Since: start, Attempts: 2, Err: errPoison, Waiting: len(messages) - 2}})

		stuck.SetStuck(nil, time.Time{}, nil)
		stuck.Finish(math.MaxInt64) // counts only as far as it has read
		time.Sleep(time.Second)
		expect.Equal(t, []int{int(b.committed(0)), run.c.Health().StuckCount}, []int{len(messages), 0})
		stuck.expectNumbers(len(messages), 5000)
		expect.OK(t, run.shutDown())
	})
}

func TestARebalanceEndsACatchUpAndTheNextStreamWaitsForTheLast(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *fixture, m *memoryBroker) {
		b.put(0, testbed.Numbers(0, 1000)...)
		m.offsets[broker.Partition{Topic: b.topic}] = 900
		start, finished := time.Now(), int64(0)
		err := b.member(consumer.Config{MaxBufferedBytes: 64 << 10}).Streams(b.ctx, 0, func(ctx context.Context, s *consumer.Stream) error {
			if finished > 0 {
				expect.Equal(t, []any{time.Since(start), s.Position().Offset}, []any{time.Minute, finished})
				panic("boom")
			}
			expect.OK(t, s.Seek(ctx, broker.Position{Offset: 100}))
			finished = 100 + int64(len(expect.Must(s.Read(ctx, time.Second))(t)))
			s.Finish(finished)
			m.reassign(0)
			_, err := s.Read(b.ctx, time.Hour)
			expect.Is(t, err, broker.ErrRevoked)
			expect.Is(t, s.Seek(b.ctx, broker.Position{}), broker.ErrRevoked)
			time.Sleep(time.Minute)
			expect.Is(t, context.Cause(ctx), broker.ErrRevoked)
			return errPoison // which stops nothing by now
		})
		expect.Says(t, err, "panic: boom")
	})
}

func TestAStreamHandsOverToAnotherMemberDuringACatchUp(t *testing.T) {
	b := newFixture(t, 2)
	b.needBalanced()
	for id := range int32(2) {
		b.put(id, testbed.Numbers(0, 100)...)
		b.put(id, testbed.Numbers(100, 200)...)
	}
	expect.Must(consumer.Advance(b.ctx, b.broker, b.group, broker.Offsets{{Topic: b.topic}: 200, {Topic: b.topic, ID: 1}: 200}))(t)
	first, lent := b.streams(consumer.Config{MaxBufferedBytes: 16 << 10})
	old := map[broker.Partition]lentStream{}
	for range 2 {
		s := expect.Receive(t, lent)
		s.seek(10)
		expect.Must(s.readTo(11, false))(t)
		s.Finish(11)
		old[s.Partition()] = s
	}
	b.awaitCommit(0, 11)
	b.awaitCommit(1, 11)
	second, s := b.stream(consumer.Config{})
	s.expectNumbers(11, 200)
	<-old[s.Partition()].ctx.Done()
	expect.Is(t, context.Cause(old[s.Partition()].ctx), broker.ErrRevoked)
	expect.OK(t, errors.Join(first.shutDown(), second.shutDown()))
}

// A stored position is located by its log, so one with too old a log would go back.
func TestAPositionAheadOfTheGroupsReaderKeepsItsPlace(t *testing.T) {
	b := newFixture(t, 1)
	for from := 0; from < 1000; from += 100 {
		b.put(0, testbed.Numbers(from, from+100)...)
	}
	for range 2 {
		run, s := b.stream(consumer.Config{MaxBufferedBytes: 16 << 10})
		s.seek(900)
		s.Finish(900)
		expect.OK(t, s.Seek(b.ctx, s.Position()))
		expect.Equal(t, s.Position().Offset, 900)
		expect.OK(t, run.shutDown())
		expect.Equal(t, b.committed(0), 900)
	}
}

func TestAStreamHasAGapOnlyFromItsPositionOn(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.putOneByOne(testbed.Numbers(0, 10)...)
		expect.Must(consumer.Advance(b.ctx, b.broker, b.group, broker.Offsets{b.partition: 2}))(b.T)
		b.admin.DeleteBefore(b.partition, 5)
		run, s := b.stream(consumer.Config{})
		for range 2 {
			_, err := s.readTo(10, true)
			b.expectGap(err, 2, 5)
		}
		expect.Equal(b.T, run.c.Health().Missed, 3)
		expect.OK(b.T, run.shutDown())
		expect.Equal(b.T, b.committed(0), 2)

		run, s = b.stream(consumer.Config{})
		s.seek(5)
		s.expectNumbers(5, 10)
		expect.Equal(b.T, run.c.Health().Missed, 0)
		s.seek(4)
		_, err := s.readTo(10, true)
		b.expectGap(err, 4, 5)
		expect.OK(b.T, run.shutDown())

		run, s = b.stream(consumer.Config{AcceptGap: true})
		s.seek(1)
		s.expectNumbers(5, 10)
		expect.Equal(b.T, run.c.Health().Missed, 4)
		expect.OK(b.T, run.shutDown())
	})
}

func TestAStreamPassesMarkersAtTheEnd(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		testbed.Transact(b.T, b.url, b.topic, true, "0", "1")
		testbed.Transact(b.T, b.url, b.topic, false, "rolled back")
		run, s := b.stream(consumer.Config{})
		for _, from := range []int64{0, 1, 2} {
			s.seek(from)
			expect.Equal(b.T, fmt.Sprint(expect.Must(s.readTo(5, true))(b.T)), fmt.Sprint([]string{"0", "1"}[from:]))
			b.awaitCommit(0, 5)
		}
		expect.OK(b.T, run.shutDown())
	})
}

func TestAStreamOfARecreatedTopic(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, "a", "b", "c")
		run, lent := b.streams(consumer.Config{})
		s := expect.Receive(b.T, lent)
		s.seek(3) // so what the group hasn't read is no gap
		stored := s.Position()
		b.admin.Remake(b.topic, testbed.Messages(b.topic, 0, testbed.Numbers(0, 5)...)...)
		expect.Is(b.T, s.Seek(b.ctx, stored), broker.ErrRevoked)

		s = expect.Receive(b.T, lent)
		expect.OK(b.T, s.Seek(b.ctx, stored))
		expect.Equal(b.T, expect.Must(s.readTo(5, false))(b.T), testbed.Numbers(0, 5))
		s.Finish(2)
		b.admin.Delete(b.topic)
		b.expectGap(run.wait(), 2, 5)
	})
}

func TestASeekOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b := fixtureOn(t, faulty, 1)
	b.put(0, testbed.Numbers(0, 10)...)
	run, s := b.stream(consumer.Config{})
	s.expectNumbers(0, 10)
	network.Down()
	expect.Is(t, s.Seek(expect.Within(t, 200*time.Millisecond), broker.Position{Offset: 3}), context.DeadlineExceeded)
	expect.Equal(t, s.Position().Offset, 10)
	time.AfterFunc(200*time.Millisecond, network.Heal)
	s.seek(3)
	s.expectNumbers(3, 10)
	expect.OK(t, run.shutDown())
}
