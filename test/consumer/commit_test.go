package consumer_test

import (
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAutoFinishesABatchAtTheNextPollAndNotAtClose(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, testbed.Numbers(0, 6)...)
	c := b.member(consumer.Config{Batch: noWait(2), CommitInterval: 20 * time.Millisecond})
	b.poll(c)
	expect.Eventually(t, "the timer stores the start", func() bool { return b.committed(0) >= 0 })
	expect.Equal(t, b.committed(0), 0)
	b.poll(c)
	expect.Eventually(t, "the timer commits", func() bool { return b.committed(0) == 2 })
	b.close(c)
	expect.Equal(t, b.committed(0), 2)

	// Close commits what is finished, without waiting for the timer.
	c = b.member(consumer.Config{Batch: noWait(2), CommitInterval: time.Hour})
	b.expectPoll(c, consumer.Full, "2", "3")
	b.poll(c)
	b.close(c)
	expect.Equal(t, b.committed(0), 4)
}

func TestManualMovesOnlyWhenTold(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, testbed.Numbers(0, 12)...)
	c := b.member(consumer.Config{Commit: consumer.Manual, Batch: noWait(3), CommitInterval: 20 * time.Millisecond})
	first, second, third := b.poll(c), b.poll(c), b.poll(c)
	expect.Eventually(t, "the timer stores the start", func() bool { return b.committed(0) >= 0 })
	expect.Equal(t, b.committed(0), 0)

	expect.OK(t, first.CommitThrough(b.ctx, first.Messages[0]))
	expect.Equal(t, b.committed(0), 1)
	expect.OK(t, second.Commit(b.ctx))
	expect.Equal(t, b.committed(0), 1) // the first batch isn't finished
	expect.OK(t, first.Commit(b.ctx))
	expect.Equal(t, b.committed(0), 6)

	expect.Says(t, first.Store(third.Messages[1]), "isn't in this batch")
	expect.OK(t, third.Store(third.Messages[1]))
	expect.Eventually(t, "the timer commits", func() bool { return b.committed(0) == 8 })
	b.poll(c)
	expect.OK(t, c.Commit(b.ctx))
	expect.Equal(t, b.committed(0), 12)
}

func TestExactlyOffsetZeroIsCommitted(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a", "b")
	c := b.member(consumer.Config{Batch: noWait(1)})
	expect.OK(t, b.poll(c).Commit(b.ctx))
	b.close(c)
	b.expectPoll(b.member(consumer.Config{}), consumer.CaughtUp, "b")
}

func TestNoneNeverCommits(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a", "b")
	c := b.member(consumer.Config{Commit: consumer.None, Batch: noWait(1)})
	expect.OK(t, b.poll(c).Commit(b.ctx))
	b.poll(c)
	b.close(c)
	expect.Equal(t, b.committed(0), -1)
}

func TestLatestStoresItsStartSoThatTheNextRunSkipsNothing(t *testing.T) {
	b := newFixture(t, 2)
	b.put(0, "old")
	cfg := consumer.Config{Reset: consumer.Latest, Batch: noWait(1)}
	c := b.member(cfg)
	b.expectPoll(c, consumer.CaughtUp)
	b.close(c)

	b.put(1, "between runs")
	b.expectPoll(b.member(cfg), consumer.Full, "between runs")
}

func TestLatestIsStoredAlsoWhenTheGroupIsBusyElsewhere(t *testing.T) {
	b := newFixture(t, 1)
	b.needBalanced()
	elsewhere := testbed.Topic(t, b.broker, 1)
	testbed.PutValues(t, b.broker, elsewhere, 0, "x")
	b.poll(b.member(consumer.Config{Topics: []string{elsewhere}}))
	b.put(0, "old")
	b.expectPoll(b.member(consumer.Config{Reset: consumer.Latest, Batch: noWait(1)}), consumer.CaughtUp)
	expect.Equal(t, b.committed(0), 1)
}

func TestALateCommitIsRefusedAndMovesNothingBack(t *testing.T) {
	b := newFixture(t, 2)
	b.needBalanced()
	b.put(0, "a")
	b.put(1, "a")
	cfg := consumer.Config{Commit: consumer.Manual, Batch: noWait(10)}
	slow := b.member(cfg)
	held := b.expectPoll(slow, consumer.CaughtUp, "a", "a")
	b.put(0, "b")
	b.put(1, "b")

	// The first member makes no call meanwhile, and holds up nothing.
	second := b.member(cfg)
	taken := b.expectPoll(second, consumer.CaughtUp, "a", "b")
	expect.OK(t, taken.Commit(b.ctx))
	expect.Is(t, held.Commit(b.ctx), broker.ErrRevoked)
	expect.Equal(t, b.committed(taken.Messages[0].Partition), 2)
	expect.Sooner(t, 2*time.Second, func() { b.close(slow) }) // a commit that is retried takes 10 s
}

func TestOnePartitionIsReadAndCommittedWithoutJoining(t *testing.T) {
	b := newFixture(t, 2)
	b.put(0, "x")
	b.put(1, "a", "b", "c")
	cfg := consumer.Config{Partition: new(int32(1)), Batch: noWait(2)}
	first := b.member(cfg)
	expect.OK(t, b.expectPoll(first, consumer.Full, "a", "b").Commit(b.ctx))
	b.expectPoll(b.member(cfg), consumer.CaughtUp, "c") // a member would have had to share with the first
	expect.Equal(t, []int64{b.committed(0), b.committed(1)}, []int64{-1, 2})
}

func TestLagAndAdvance(t *testing.T) {
	b := newFixture(t, 2)
	p0, p1 := broker.Partition{Topic: b.topic}, broker.Partition{Topic: b.topic, ID: 1}
	b.put(0, "a", "b", "c")
	b.put(1, "x")
	advance := func(next broker.Offsets) (broker.Offsets, error) {
		return consumer.Advance(b.ctx, b.broker, b.group, next)
	}
	expect.Equal(t, expect.Must(advance(broker.Offsets{p0: 2}))(t), broker.Offsets{p0: 2})
	expect.Equal(t, expect.Must(advance(broker.Offsets{p0: 1}))(t), broker.Offsets{p0: 2})
	_, err := advance(broker.Offsets{p0: 3, p1: 2})
	expect.Says(t, err, "past the end")

	expect.Equal(t, expect.Must(consumer.Lag(b.ctx, b.broker, consumer.Config{Topics: []string{b.topic}, Group: b.group}))(t),
		[]consumer.PartitionLag{{Partition: p0, Committed: new(int64(2)), End: 3, Lag: 1}, {Partition: p1, End: 1, Lag: 1}})
	_, err = consumer.Lag(b.ctx, b.broker, consumer.Config{Topics: []string{testbed.Name()}, Group: b.group})
	expect.Is(t, err, broker.ErrUnknownTopic)
}

func TestAdvanceIsRefusedWhileTheGroupHasMembers(t *testing.T) {
	b := newFixture(t, 1)
	b.needBalanced()
	b.put(0, "a")
	b.poll(b.member(consumer.Config{}))
	_, err := consumer.Advance(b.ctx, b.broker, b.group, broker.Offsets{{Topic: b.topic}: 1})
	expect.Is(t, err, broker.ErrGroupActive)
}
