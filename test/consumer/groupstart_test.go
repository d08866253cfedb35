package consumer_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

var latest = consumer.Config{Reset: consumer.Latest, Batch: noWait(10)}

// runOnce is one run of a job in the fixture's group.
func (b *fixture) runOnce(cfg consumer.Config, values ...string) {
	b.Helper()
	c := b.member(cfg)
	expect.OK(b.T, b.expectPoll(c, consumer.CaughtUp, values...).Commit(b.ctx))
	b.close(c)
}

func TestLatestReplaysNothingWhereAnotherClientStoredNoOffset(t *testing.T) {
	onBothBackends(t, 3, func(b *adminFixture) {
		for id := range int32(3) {
			b.put(id, "old", "old")
		}
		var stored kadm.Offsets
		stored.Add(kadm.Offset{Topic: b.topic, At: 2, LeaderEpoch: -1, Metadata: "another client's"})
		expect.OK(b.T, b.admin.CommitAllOffsets(b.ctx, b.group, stored))
		b.put(0, "unread")
		b.runOnce(latest, "unread")
		b.put(2, "new")
		b.runOnce(latest, "new")
	})
}

func TestLatestReadsPartitionsAndTopicsThatCameBetweenRuns(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		cfg, late := latest, b.topic+"-late"
		cfg.Pattern = b.topic + ".*"
		b.put(0, "old")
		b.runOnce(cfg)

		expect.OK(b.T, expect.Must(b.admin.CreatePartitions(b.ctx, 1, b.topic))(b.T).Error())
		expect.OK(b.T, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: late, Partitions: 1}))
		expect.Eventually(b.T, "there are two partitions", func() bool { return len(expect.Must(b.broker.Bounds(b.ctx, b.topic))(b.T)) == 2 })
		// A message's time is its sender's word, and needn't be when it was written.
		backdated := broker.Message{Topic: b.topic, Partition: 1, Value: []byte("new"), Time: time.Now().Add(-time.Hour)}
		testbed.Put(b.T, testbed.Open(b.T, b.url), backdated, broker.Message{Topic: late, Value: backdated.Value, Time: backdated.Time})
		b.runOnce(cfg, "new", "new")
	})
}

func TestLatestOnAFurtherTopicBeginsWhereTheGroupDid(t *testing.T) {
	b := newFixture(t, 1)
	further := testbed.Topic(t, b.broker, 1)
	testbed.PutValues(t, b.broker, further, 0, "old")
	time.Sleep(5 * time.Millisecond) // times are in milliseconds
	b.runOnce(latest)
	time.Sleep(5 * time.Millisecond)
	testbed.PutValues(t, b.broker, further, 0, "new")
	both := latest
	both.Topics = []string{b.topic, further}
	b.runOnce(both, "new")
}

func TestLatestNeedsATopicToStoreItsStartIn(t *testing.T) {
	b := newFixture(t, 1)
	_, err := consumer.Open(b.ctx, b.broker, consumer.Config{Topics: []string{testbed.Name()}, Group: b.group, Reset: consumer.Latest})
	expect.Is(t, err, broker.ErrUnknownTopic)
	expect.Says(t, err, "create the topic first")

	// With one, a member that opens later knows that the other topic is newer than the group.
	cfg, late := latest, testbed.Name()
	cfg.Topics = []string{b.topic, late}
	b.close(b.member(cfg))
	expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: late, Partitions: 1}))
	testbed.PutValues(t, b.broker, late, 0, "a", "b")
	b.runOnce(cfg, "a", "b")
}

func TestAnOffsetLivesAsLongAsItsReaderRuns(t *testing.T) {
	t.Parallel()
	url, _ := testbed.OwnKafka(t, "offsets.retention.minutes=1", "offsets.retention.check.interval.ms=500")
	b := fixtureOn(t, testbed.Open(t, url), 1)
	b.ctx = expect.Within(t, 3*expect.Patience)
	b.put(0, "a")
	in := func(group string) *fixture { return &fixture{t, b.ctx, b.broker, b.topic, group} }
	alone := consumer.Config{Partition: new(int32(0)), Batch: noWait(10)}
	idle, job, member := in("idle"), in("job"), in("member job")
	expect.OK(t, idle.poll(idle.member(alone)).Commit(b.ctx))
	job.runOnce(alone, "a")
	member.runOnce(consumer.Config{Batch: noWait(10)}, "a")
	newer := in("job of the consumer protocol")
	newer.broker = testbed.Open(t, url+"?group_protocol=consumer")
	newer.runOnce(consumer.Config{Batch: noWait(10)}, "a")

	// The server has dropped an offset that was stored after theirs.
	expect.OK(t, b.broker.Commit(b.ctx, b.group, broker.Offsets{{Topic: b.topic}: 1}))
	for b.committed(0) >= 0 {
		job.runOnce(alone)
		member.runOnce(consumer.Config{Batch: noWait(10)})
		newer.runOnce(consumer.Config{Batch: noWait(10)})
		time.Sleep(5 * time.Second)
	}
	expect.Equal(t, []int64{idle.committed(0), job.committed(0), member.committed(0), newer.committed(0)}, []int64{1, 1, 1, 1})
}

func TestKeepingAnOffsetAliveUndoesNoOtherCommit(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a", "b")
	c := b.member(consumer.Config{Partition: new(int32(0)), Commit: consumer.Manual, Batch: noWait(10)})
	b.poll(c)
	expect.Must(consumer.Advance(b.ctx, b.broker, b.group, broker.Offsets{{Topic: b.topic}: 2}))(t)
	b.close(c)
	expect.Equal(t, b.committed(0), 2)

	c = b.member(consumer.Config{Partition: new(int32(0)), Batch: noWait(10)})
	b.poll(c)
	expect.OK(t, b.broker.Commit(b.ctx, b.group, broker.Offsets{{Topic: b.topic}: 1}))
	b.close(c)
	expect.Equal(t, b.committed(0), 1)
}

func TestAPollThatFailsFinishesNothing(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "a", "b", "c")
	for name, goOn := range map[string]func(context.Context, *consumer.Consumer) error{
		"Poll": func(ctx context.Context, c *consumer.Consumer) error { _, err := c.Poll(ctx); return err },
		"Await": func(ctx context.Context, c *consumer.Consumer) error {
			_, err := c.Await(ctx, prefixed, "")
			return err
		},
		"Realtime": func(ctx context.Context, c *consumer.Consumer) error {
			expect.OK(t, c.Realtime(ctx, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return nil })) // a shutdown is no error
			return ctx.Err()
		},
	} {
		c := b.member(consumer.Config{Batch: noWait(2)})
		b.expectPoll(c, consumer.Full, "a", "b")
		shutdown, cancel := context.WithCancel(b.ctx)
		cancel()
		expect.Is(t, goOn(shutdown, c), context.Canceled)
		b.close(c)
		if b.committed(0) != 0 {
			t.Fatal(name, "has finished a batch that was cut short")
		}
	}
}

func TestARebalanceDuringAPollRepeatsNoBatch(t *testing.T) {
	b := newFixture(t, 2)
	b.needBalanced()
	b.put(0, "a")
	b.put(1, "a")
	first := b.member(consumer.Config{Batch: consumer.Limits{Timeout: new(time.Hour), MaxMessages: 2}, CommitInterval: time.Hour})
	b.expectAll(first, "a", "a")
	polled := first.Health().LastPoll
	done := expect.Go(func() error { _, err := first.Poll(b.ctx); return err })
	expect.Eventually(t, "the poll is running", func() bool { return first.Health().LastPoll.After(polled) })
	second := b.member(consumer.Config{Batch: noWait(10)})
	expect.Eventually(t, "the second has a partition", func() bool {
		expect.Equal(t, len(b.poll(second).Messages), 0)
		return len(second.Health().Partitions) == 1
	})
	b.close(first)
	expect.Is(t, expect.Receive(t, done), broker.ErrClosed)
}

func TestLatestJoinsAGroupWhoseTopicWasJustRecreated(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := testbed.KafkaURL(t)
		faulty, network := kafkagotest.FaultyEither(t, onBackend(url))
		b := fixtureOn(t, faulty, 1)
		cfg := latest
		cfg.CommitInterval = 100 * time.Millisecond
		running := b.member(cfg)
		b.expectPoll(running, consumer.CaughtUp)
		network.Withhold()
		testbed.Admin(t, url).Remake(b.topic, testbed.Messages(b.topic, 0, "a", "b")...)
		time.AfterFunc(500*time.Millisecond, network.Heal)
		b.broker = testbed.Open(t, onBackend(url))
		later := b.member(latest)
		b.close(running)
		b.expectAll(later, "a", "b")
	})
}

func TestLatestOutlastsATopicThatIsRecreatedJustBeforeClose(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := testbed.KafkaURL(t)
		b := fixtureOn(t, testbed.Open(t, onBackend(url)), 1)
		b.put(0, "before the group")
		closing := b.member(latest)
		b.expectPoll(closing, consumer.CaughtUp)
		testbed.Admin(t, url).Remake(b.topic, testbed.Messages(b.topic, 0, "a", "b")...)
		b.close(closing)
		b.runOnce(latest, "a", "b")
	})
}

// A stallingBounds answers no call of Bounds once stalled is set.
type stallingBounds struct {
	broker.Wrapper
	stalled *atomic.Bool
}

func (s stallingBounds) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	if s.stalled.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return s.Broker.Bounds(ctx, topics...)
}

func TestCloseSaysThatItCouldNotCheckTheStartOfLatest(t *testing.T) {
	b := newFixture(t, 1)
	stalled := new(atomic.Bool)
	b.broker = stallingBounds{broker.Wrapper{Broker: b.broker}, stalled}
	c := b.member(latest)
	b.expectPoll(c, consumer.CaughtUp)
	stalled.Store(true)
	ended, cancel := context.WithCancel(b.ctx)
	cancel()
	err := c.Close(ended)
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Says(t, err, "can't check for a recreated topic")
	expect.Equal(t, errors.Is(err, context.Canceled), false)
}

// A slowLocator calls meanwhile before it returns a checkpoint that it has read.
type slowLocator struct {
	broker.Wrapper
	broker.Locator
	meanwhile func()
}

func (s slowLocator) Checkpoint(ctx context.Context, group string, topics ...string) (broker.Checkpoint, error) {
	defer s.meanwhile()
	return s.Locator.Checkpoint(ctx, group, topics...)
}

func TestLatestKeepsTheFirstCommitOfAMemberThatLeavesMeanwhile(t *testing.T) {
	t.Parallel()
	b := fixtureOn(t, testbed.Open(t, expect.Env(t, iggyserver.Env)), 1)
	b.put(0, "a", "b")
	leaving := b.member(consumer.Config{Batch: noWait(1), CommitInterval: time.Hour})
	batch := b.expectPoll(leaving, consumer.Full, "a")
	expect.Equal(t, b.committed(0), -1)
	locator, _ := broker.As[broker.Locator](b.broker)
	b.broker = slowLocator{broker.Wrapper{Broker: b.broker}, locator, sync.OnceFunc(func() {
		expect.OK(t, batch.Commit(b.ctx))
		b.close(leaving)
	})}
	b.runOnce(latest, "b")
}

func TestAnOffsetThatAToolCopiedFromAnotherClusterCounts(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, "a", "b")
		var copied kadm.Offsets
		copied.Add(kadm.Offset{Topic: b.topic, At: 1, LeaderEpoch: -1, Metadata: "waybill/1 NG7xkeSPK6Zy5u0Bfizd1g t=1&v=1"})
		expect.OK(b.T, b.admin.CommitAllOffsets(b.ctx, b.group, copied))
		b.runOnce(consumer.Config{Batch: noWait(10)}, "b")
	})
}
