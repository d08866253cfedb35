package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// awaitOnce is one run of a job that waits in the fixture's group, and finds what is there.
func (b *fixture) awaitOnce(cfg consumer.Config, m matchers.Matcher, args any) (string, error) {
	c := b.member(cfg)
	defer b.close(c)
	match, err := c.AwaitUntil(b.ctx, time.Now(), m, args)
	if err != nil {
		return "", err
	}
	return string(match.Value), match.Commit(b.ctx)
}

func (b *fixture) finds(m matchers.Matcher, args any, want string) {
	b.Helper()
	expect.Equal(b.T, expect.Must(b.awaitOnce(consumer.Config{}, m, args))(b.T), want)
}

func (b *fixture) fails(m matchers.Matcher, args any, want error, says ...string) {
	b.Helper()
	_, err := b.awaitOnce(consumer.Config{}, m, args)
	expect.Is(b.T, err, want)
	for _, text := range says {
		expect.Says(b.T, err, text)
	}
}

func TestAGroupBelongsToTheWaitThatMovedIt(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y4 first", "Y5", "Y4 second", "Y6")
	b.fails(prefixed, "Y9", context.DeadlineExceeded) // a wait that finds nothing takes nothing
	b.finds(prefixed, "Y4", "Y4 first")
	b.fails(prefixed, "Y1", consumer.ErrOtherWait, "hub")
	b.fails(prefixed, "Y5", consumer.ErrOtherWait)
	b.finds(prefixed, "Y4", "Y4 second")
	b.fails(prefixed, "Y4", context.DeadlineExceeded)
	expect.Equal(t, b.committed(0), 5)

	// Neither a poll nor an operator's commit makes the group forget.
	b.put(0, "x", "y", "Y4 third")
	expect.Must(consumer.Advance(b.ctx, b.broker, b.group, broker.Offsets{{Topic: b.topic}: 6}))(t)
	c := b.member(consumer.Config{Batch: noWait(1)})
	expect.OK(t, b.expectPoll(c, consumer.Full, "y").Commit(b.ctx))
	b.close(c)
	b.fails(prefixed, "Y1", consumer.ErrOtherWait)

	newVersion := matchers.All(prefixed, matchers.Not(matchers.Key("none")))
	b.fails(newVersion, "Y4", consumer.ErrOtherWait, "ReplaceMatcher")
	expect.Equal(t, expect.Must(b.awaitOnce(consumer.Config{ReplaceMatcher: true}, newVersion, "Y4"))(t), "Y4 third")
	b.fails(newVersion, "Y4", context.DeadlineExceeded)
}

func TestWaitsThatPassOverNothingShareAGroup(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y2", "Y3")
	b.finds(prefixed, "Y1", "Y1")
	c := b.member(consumer.Config{})
	b.await(c, "Y2", "")
	b.await(c, "Y3", "")
}

func TestAConsumerBelongsToTheWaitThatPassedOverAMessage(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y4")
	c := b.open(consumer.Config{})
	b.await(c, "Y4", "")
	_, err := c.Await(b.ctx, prefixed, "Y1")
	expect.Is(t, err, consumer.ErrOtherWait)
	expect.Says(t, err, "hub")
	b.put(0, "Y4 again")
	b.await(c, "Y4", " again")
}

func order(no string) matchers.Matcher {
	return matchers.Func(func(m *broker.Message, _ any) (matchers.Verdict, error) {
		return matchers.Verdict{Match: strings.HasPrefix(string(m.Value), no)}, nil
	})
}

func TestFunctionsThatDifferInWhatTheyCapturedAreToldApart(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y4 first", "Y4 second")
	b.finds(order("Y4"), nil, "Y4 first")
	b.fails(order("Y1"), nil, consumer.ErrOtherWait)
	b.finds(order("Y4"), nil, "Y4 second")

	c := b.open(consumer.Config{})
	expect.Must(c.Await(b.ctx, order("Y4"), nil))(t)
	_, err := c.Await(b.ctx, order("Y1"), nil)
	expect.Is(t, err, consumer.ErrOtherWait)
	expect.Equal(t, expect.Must(c.Await(b.ctx, order("Y4"), nil))(t).Offset, 2)
}

func TestAWaitIsRefusedWhileAnotherHasTheGroupsPartitions(t *testing.T) {
	byArgs := func(no string) (matchers.Matcher, any) { return prefixed, no }
	for name, c := range map[string]struct {
		partitions int
		wait       func(no string) (matchers.Matcher, any)
	}{
		"one partition": {1, byArgs}, "two": {2, byArgs},
		"closures": {2, func(no string) (matchers.Matcher, any) { return order(no), nil }},
	} {
		t.Run(name, func(t *testing.T) {
			partitions := c.partitions
			b := newFixture(t, partitions)
			b.needBalanced()
			ended := make(chan error, 2)
			start := func(no string) {
				member := b.member(consumer.Config{})
				go func() {
					m, args := c.wait(no)
					_, err := member.Await(b.ctx, m, args)
					ended <- errors.Join(err, member.Close(b.ctx))
				}()
			}
			start("Y1")
			b.untilRegistered()
			start("Y2")
			// An only partition may be assigned to either.
			expect.Is(t, expect.Receive(t, ended), consumer.ErrOtherWait)
			b.put(int32(partitions-1), "Y1", "Y2")
			expect.OK(t, expect.Receive(t, ended))
		})
	}
}

func (b *fixture) untilRegistered() {
	b.Helper()
	expect.Eventually(b.T, "a wait is registered with the group", func() bool {
		stored := expect.Must(checkpoint.Read(b.ctx, b.broker, b.group, b.topic))(b.T)
		return strings.Contains(stored.Notes[broker.Partition{Topic: b.topic}], "m=")
	})
}

// A rebalancingReader says that its assignment is incomplete while rebalancing is set.
type rebalancingReader struct {
	broker.ReaderWrapper
	rebalancing *atomic.Bool
	fetchedPast *atomic.Bool // set by the fetch after one that returned messages
	hadMessages bool
}

func (r *rebalancingReader) Fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	if r.hadMessages {
		r.fetchedPast.Store(true)
	}
	fetched, err := r.Reader.Fetch(ctx, limit)
	fetched.Assigned = fetched.Assigned && !r.rebalancing.Load()
	r.hadMessages = slices.ContainsFunc(fetched.Chunks, func(c broker.Chunk) bool { return len(c.Messages) > 0 })
	return fetched, err
}

func TestAWaitIsRefusedThoughItsPartitionsComeInMidRebalance(t *testing.T) {
	b, rebalancing, fetchedPast := newFixture(t, 2), new(atomic.Bool), new(atomic.Bool)
	b.needBalanced()
	b.wrapReaders(func(r broker.ReaderWrapper) broker.Reader {
		return &rebalancingReader{ReaderWrapper: r, rebalancing: rebalancing, fetchedPast: fetchedPast}
	})
	cfg := consumer.Config{PollTimeout: 50 * time.Millisecond}
	first := b.member(cfg)
	found := expect.Go(func() error { _, err := first.Await(b.ctx, prefixed, "Y1"); return err })
	b.untilRegistered()

	rebalancing.Store(true)
	second := b.member(cfg)
	refused := expect.Go(func() error { _, err := second.Await(b.ctx, prefixed, "Y2"); return err })
	expect.Eventually(t, "each has a partition", func() bool {
		return len(first.Health().Partitions) == 1 && len(second.Health().Partitions) == 1
	})
	b.put(second.Health().Partitions[0].ID, "Y1")
	expect.Eventually(t, "the second has had its chance to skip the message", fetchedPast.Load)
	rebalancing.Store(false)
	expect.Is(t, expect.Receive(t, refused), consumer.ErrOtherWait)
	b.close(second)
	expect.OK(t, expect.Receive(t, found))
}

func TestAWaitWithNoPartitionsSeesOneThatStartsLater(t *testing.T) {
	b := newFixture(t, 1)
	b.needBalanced()
	holder, spare := b.member(consumer.Config{Batch: noWait(1)}), b.member(consumer.Config{Batch: noWait(1)})
	expect.Eventually(t, "one of the two has the partition", func() bool {
		b.poll(holder)
		b.poll(spare)
		if len(spare.Health().Partitions) > 0 {
			holder, spare = spare, holder
		}
		return spare.Health().Assigned && len(spare.Health().Partitions) == 0 && len(holder.Health().Partitions) == 1
	})
	_, err := spare.Await(expect.Within(t, 300*time.Millisecond), prefixed, "Y2")
	expect.Is(t, err, context.DeadlineExceeded)

	found := expect.Go(func() error { _, err := holder.Await(b.ctx, prefixed, "Y1"); return err })
	_, err = spare.Await(b.ctx, prefixed, "Y2")
	expect.Is(t, err, consumer.ErrOtherWait)
	b.put(0, "Y1")
	expect.OK(t, expect.Receive(t, found))
}

func TestADeadlineIsJudgedInTheLog(t *testing.T) {
	b := newFixture(t, 2)
	b.put(0, testbed.Numbers(0, 3000)...)
	b.put(0, "reply")
	past := time.Now()
	for _, cfg := range []consumer.Config{{}, {Group: b.group}} {
		c := b.open(cfg)
		expect.Equal(t, expect.Must(c.AwaitUntil(b.ctx, past, prefixed, "reply"))(t).Offset, 3000)
		_, err := c.AwaitUntil(b.ctx, time.Now().Add(50*time.Millisecond), prefixed, "reply")
		expect.Equal(t, err.Error(), "await: context deadline exceeded")
	}
}

func TestADeadlineWaitsForATransactionThatHoldsItsMessageBack(t *testing.T) {
	b, url := newKafkaFixture(t, 1, "")
	end := testbed.OpenTransaction(t, url, b.topic, "open")
	b.put(0, "reply")
	c := b.open(consumer.Config{})
	found := expect.Go(func() error { _, err := c.AwaitUntil(b.ctx, time.Now(), prefixed, "reply"); return err })
	for range 3 {
		last := c.Health().LastPoll
		expect.Eventually(t, "it reads on past the deadline", func() bool { return c.Health().LastPoll.After(last) })
	}
	end(false)
	expect.OK(t, expect.Receive(t, found))
}

func TestADeadlineInAnOutageIsNoTimeOut(t *testing.T) {
	t.Parallel()
	faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b := fixtureOn(t, faulty, 1)
	c := b.open(consumer.Config{})
	network.Down()
	_, err := c.AwaitUntil(b.ctx, time.Now(), prefixed, "reply")
	expect.Is(t, err, broker.ErrUnavailable)
}

func TestAWaitThatFoundNothingLetsNothingCommitPastIt(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y2")
	c := b.member(consumer.Config{})
	both := matchers.All(prefixed, matchers.Not(matchers.Key("none")))
	for range 2 {
		_, err := c.AwaitUntil(b.ctx, time.Now(), both, "Y9")
		expect.Is(t, err, context.DeadlineExceeded)
	}
	expect.OK(t, c.Commit(b.ctx))
	_, err := c.Poll(b.ctx)
	expect.Is(t, err, consumer.ErrOtherWait)
	expect.Is(t, c.Realtime(b.ctx, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return nil }), consumer.ErrOtherWait)
	b.finds(prefixed, "Y1", "Y1")
}

func TestReplaceMatcherIsNotForOneConsumer(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y4")
	c := b.member(consumer.Config{ReplaceMatcher: true})
	expect.Must(c.Await(b.ctx, matchers.Regexp(regexp.MustCompile("Y4")), nil))(t)
	_, err := c.Await(b.ctx, matchers.Regexp(regexp.MustCompile("Y1")), nil)
	expect.Is(t, err, consumer.ErrOtherWait)
}

func TestAnIdleConsumerDoesNotEraseTheGroupsOwner(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "Y1", "Y4")
	alone := consumer.Config{Partition: new(int32(0))}
	idle := b.member(alone)
	_, err := idle.AwaitUntil(b.ctx, time.Now(), prefixed, "Y9")
	expect.Is(t, err, context.DeadlineExceeded)
	expect.Must(b.awaitOnce(alone, prefixed, "Y4"))(t)
	b.close(idle)
	_, err = b.awaitOnce(alone, prefixed, "Y1")
	expect.Is(t, err, consumer.ErrOtherWait)
}

func TestASampleMatchThatIsDeletedIsRenewed(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, "Y0", "Y1")
		b.finds(order("Y1"), nil, "Y1")
		b.admin.DeleteBefore(b.partition, 2)
		b.put(0, "Y2", "Y4")
		b.finds(order("Y4"), nil, "Y4") // all that the first passed over is gone
		b.fails(order("Y2"), nil, consumer.ErrOtherWait)
	})
}

func TestADeadlineCoversAPartitionThatIsNotAssignedYet(t *testing.T) {
	b := newFixture(t, 1)
	c := b.member(consumer.Config{Pattern: b.topic + ".*"})
	_, err := c.AwaitUntil(b.ctx, time.Now(), prefixed, "reply")
	expect.Is(t, err, context.DeadlineExceeded)
	expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: b.topic + "-new", Partitions: 1}))
	testbed.PutValues(t, b.broker, b.topic+"-new", 0, "reply")
	expect.Must(c.AwaitUntil(b.ctx, time.Now(), prefixed, "reply"))(t)
}

func TestNoTimeOutWhileAMemberThatIsNotWaitingHasPartitions(t *testing.T) {
	b := newFixture(t, 2)
	b.needBalanced()
	b.put(0, "x")
	b.put(1, "x")
	b.poll(b.member(consumer.Config{Commit: consumer.None}))
	_, err := b.member(consumer.Config{}).AwaitUntil(b.ctx, time.Now(), prefixed, "Y1")
	expect.Is(t, err, consumer.ErrOtherWait)
}

func TestAWaitThatHasFoundNothingForAnHourMovesItsGroup(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "x", "y")
	for range 2 {
		b.fails(prefixed, "rare", context.DeadlineExceeded)
		expect.Equal(t, b.committed(0), 0)
	}
	locator := b.broker.(broker.Locator)
	stored := expect.Must(locator.Checkpoint(b.ctx, b.group, b.topic))(t)
	for p, note := range stored.Notes {
		stored.Notes[p] = regexp.MustCompile(`f=\d+`).ReplaceAllString(note, fmt.Sprint("f=", time.Now().Add(-61*time.Minute).UnixMilli()))
	}
	expect.OK(t, locator.CommitCheckpoint(b.ctx, b.group, stored))
	b.fails(prefixed, "rare", context.DeadlineExceeded)
	expect.Equal(t, b.committed(0), 2)
	b.fails(prefixed, "x", consumer.ErrOtherWait)
}

func TestADeadlineWaitsUntilANewTopicHasAnOwner(t *testing.T) {
	b := newFixture(t, 1)
	b.needBalanced()
	b.topic = testbed.Name()
	members := []*consumer.Consumer{b.member(consumer.Config{}), b.member(consumer.Config{})}
	expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: b.topic, Partitions: 1}))
	b.put(0, "Y1")

	// The member that gets the partition must find the message. The other must learn that it gets none.
	deadline, results := time.Now(), make(chan error, len(members))
	for _, c := range members {
		go func() {
			_, err := c.AwaitUntil(b.ctx, deadline, prefixed, "Y1")
			results <- err
		}()
	}
	found := 0
	for range members {
		if err := expect.Receive(t, results); err == nil {
			found++
		} else if errors.Is(err, broker.ErrUnavailable) || b.ctx.Err() != nil {
			t.Fatal(err)
		}
	}
	if found == 0 {
		t.Fatal("both members timed out, though the message was in the log")
	}
}
