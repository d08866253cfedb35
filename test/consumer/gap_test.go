package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

// An adminFixture is a fixture whose topic an operator changes.
type adminFixture struct {
	*fixture
	admin     testbed.KafkaAdmin
	url       string // for kafka://, whatever the fixture's backend
	partition broker.Partition
}

func onBothBackends(t *testing.T, partitions int, test func(*adminFixture)) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := testbed.KafkaURL(t)
		b := fixtureOn(t, testbed.Open(t, onBackend(url)+"?refresh_interval=200ms"), partitions)
		test(&adminFixture{b, testbed.Admin(t, url), url, broker.Partition{Topic: b.topic}})
	})
}

func (b *adminFixture) expectGap(err error, from, to int64) {
	b.Helper()
	expect.Is(b.T, err, broker.ErrGap)
	gap, _ := errors.AsType[*broker.GapError](err)
	if errors.Is(err, broker.ErrUnavailable) {
		b.Fatal("a gap invites a retry:", err)
	}
	expect.Equal(b.T, *gap, broker.GapError{Partition: b.partition, From: from, To: to})
}

// drain polls until it has n messages, or fails.
func (b *fixture) drain(c *consumer.Consumer, n int) (values []string, _ error) {
	for len(values) < n {
		batch, err := c.Poll(b.ctx)
		if err != nil && (!errors.Is(err, broker.ErrUnavailable) || b.ctx.Err() != nil) {
			return values, err
		} else if err == nil {
			values = append(values, testbed.Values(batch.Messages)...)
		}
	}
	return values, nil
}

func (b *fixture) expectAll(c *consumer.Consumer, values ...string) {
	b.Helper()
	expect.Equal(b.T, expect.Must(b.drain(c, len(values)))(b.T), values)
}

func TestDeletedMessagesStopEveryWayOfReading(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, testbed.Numbers(0, 1010)...)
		expect.OK(b.T, b.broker.Commit(b.ctx, b.group, broker.Offsets{b.partition: 100}))
		b.admin.DeleteBefore(b.partition, 1000)
		cfg := consumer.Config{Topics: []string{b.topic}, Group: b.group, Batch: noWait(100)}
		expect.Equal(b.T, expect.Must(consumer.Lag(b.ctx, b.broker, cfg))(b.T),
			[]consumer.PartitionLag{{Partition: b.partition, Committed: new(int64(100)), End: 1010, Lag: 10, Gone: 900}})

		handled := errors.New("a message behind the gap was handled")
		poll := func(c *consumer.Consumer) error { _, err := c.Poll(b.ctx); return err }
		for _, way := range []struct {
			cfg  consumer.Config
			read func(*consumer.Consumer) error
		}{
			{cfg, poll},
			{consumer.Config{Group: b.group, Partition: new(int32(0))}, poll},
			{consumer.Config{Group: b.group, Commit: consumer.Transactional}, poll},
			{consumer.Config{From: consumer.FromOffset(100)}, poll},
			{cfg, func(c *consumer.Consumer) error { _, err := c.Await(b.ctx, prefixed, ""); return err }},
			{cfg, func(c *consumer.Consumer) error {
				return c.Realtime(b.ctx, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return handled })
			}},
			{cfg, func(c *consumer.Consumer) error {
				return c.Interval(b.ctx, consumer.Trigger{}, func(context.Context, *consumer.Batch) error { return handled })
			}},
		} {
			c := b.open(way.cfg)
			b.expectGap(way.read(c), 100, 1000)
			b.expectGap(c.Health().Err(), 100, 1000)
			b.close(c)
			expect.Equal(b.T, []int64{c.Health().Missed, b.committed(0)}, []int64{900, 100})
		}

		cfg.AcceptGap = true
		c := b.member(cfg)
		expect.OK(b.T, b.expectPoll(c, consumer.CaughtUp, testbed.Numbers(1000, 1010)...).Commit(b.ctx))
		expect.OK(b.T, c.Health().Err())
		expect.Equal(b.T, []int64{c.Health().Missed, b.committed(0)}, []int64{900, 1010})

		// A reader that has no position has missed nothing.
		b.expectPoll(b.open(consumer.Config{Group: testbed.Name(), Batch: noWait(100)}), consumer.CaughtUp, testbed.Numbers(1000, 1010)...)
	})
}

func TestAGroupThatFinishedNothingKnowsWhatItMissed(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		c := b.member(consumer.Config{Batch: noWait(10)})
		b.expectPoll(c, consumer.CaughtUp)
		b.close(c)
		b.put(0, "a", "b")
		b.admin.DeleteBefore(b.partition, 2)
		_, err := b.drain(b.member(consumer.Config{Batch: noWait(10)}), 1)
		b.expectGap(err, 0, 2)
	})
}

// putOneByOne stores a batch for each value.
func (b *fixture) putOneByOne(values ...string) {
	for _, value := range values {
		b.put(0, value)
	}
}

func TestARunningReaderGetsAllBeforeAGapAndNothingBehindIt(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.putOneByOne(testbed.Numbers(0, 20)...)
		c := b.member(consumer.Config{Batch: noWait(1), MaxBufferedBytes: 1})
		b.expectAll(c, "0")
		b.admin.DeleteBefore(b.partition, 15)
		values, err := b.drain(c, 19)
		expect.Equal(b.T, values, testbed.Numbers(1, 1+len(values)))
		b.expectGap(err, int64(1+len(values)), 15)
		_, again := c.Poll(b.ctx)
		expect.Is(b.T, again, broker.ErrGap)
	})
}

func TestMarkersAreNoGap(t *testing.T) {
	for _, mode := range []consumer.CommitMode{consumer.Auto, consumer.Manual, consumer.Transactional} {
		t.Run(string(mode), func(t *testing.T) {
			onBothBackends(t, 1, func(b *adminFixture) {
				testbed.Transact(b.T, b.url, b.topic, false, "rolled back")
				expect.Eventually(b.T, "the marker is written", func() bool { return expect.Must(b.broker.Bounds(b.ctx, b.topic))(b.T)[b.partition].End == 2 })
				cfg := consumer.Config{Commit: mode, Batch: noWait(10)}
				c := b.member(cfg)
				b.expectPoll(c, consumer.CaughtUp)
				b.close(c)
				b.admin.DeleteBefore(b.partition, 2)
				b.put(0, "a")
				b.expectAll(b.member(cfg), "a")
			})
		})
	}
}

func TestARecreatedTopicIsHandledWhole(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, testbed.Numbers(0, 300)...)
		var groups []string
		cfg := consumer.Config{CommitInterval: time.Hour, Batch: noWait(1000)}
		run := b.realtime(cfg, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return nil })
		run.awaitCalls(300)
		// These close without another fetch, and so commit what they have finished of the old topic.
		var idle []*consumer.Consumer
		for _, partition := range []*int32{nil, new(int32(0))} {
			cfg.Group, cfg.Partition = testbed.Name(), partition
			c := b.open(cfg)
			batch := b.poll(c)
			expect.OK(b.T, batch.Store(batch.Messages[299]))
			idle, groups = append(idle, c), append(groups, cfg.Group)
		}

		b.admin.Remake(b.topic, testbed.Messages(b.topic, 0, testbed.Numbers(300, 800)...)...)
		for i, c := range idle {
			_ = c.Close(b.ctx) // it may say that the commit failed
			b.expectAll(b.open(consumer.Config{Group: groups[i], Batch: noWait(1000)}), testbed.Numbers(300, 800)...)
		}
		run.awaitCalls(800)
		expect.OK(b.T, run.shutDown())
		expect.Equal(b.T, []any{run.seen(), b.committed(0)}, []any{testbed.Numbers(0, 800), int64(500)})
	})
}

func TestARecreatedTopicBehindADeadConnection(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := testbed.KafkaURL(t)
		faulty, network := kafkagotest.FaultyEither(t, onBackend(url))
		b := fixtureOn(t, faulty, 1)
		b.put(0, "a", "b", "c")
		cfg := consumer.Config{Batch: noWait(10)}
		readers := []*consumer.Consumer{b.open(cfg), b.member(cfg)}
		for _, c := range readers {
			b.expectAll(c, "a", "b", "c")
		}
		network.Down()
		testbed.Admin(t, url).Remake(b.topic, testbed.Messages(b.topic, 0, "d", "e", "f", "g")...)
		network.Heal()
		for _, c := range readers {
			b.expectAll(c, "d", "e", "f", "g")
		}
	})
}

func TestWhatADeletedTopicStillHeldIsAGap(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, "a", "b", "c")
		cfg := consumer.Config{Batch: noWait(1)}
		readers := []*consumer.Consumer{b.open(cfg), b.member(cfg)}
		for _, c := range readers {
			b.expectAll(c, "a")
		}
		b.admin.Delete(b.topic)
		for _, c := range readers {
			expect.Eventually(b.T, "the lease ends", func() bool { return len(c.Health().Partitions) == 0 })
			_, err := b.drain(c, 1)
			b.expectGap(err, 1, 3)
		}
	})
}

func TestATruncatedLogIsReadFromTheCut(t *testing.T) {
	t.Parallel()
	url, truncate := testbed.OwnKafka(t)
	b := &adminFixture{fixture: fixtureOn(t, testbed.Open(t, url), 1)}
	b.partition = broker.Partition{Topic: b.topic}
	b.ctx = expect.Within(t, 3*expect.Patience)
	b.putOneByOne(testbed.Numbers(0, 10)...)

	var (
		networks []interface{ Heal() }
		checks   []func()
	)
	for _, url := range []string{url, kafkagotest.URL(url)} {
		faulty, network := kafkagotest.FaultyEither(t, url)
		on := &fixture{t, b.ctx, faulty, b.topic, testbed.Name()}
		cfg := consumer.Config{Batch: noWait(10)}
		stopped := on.member(cfg)
		expect.OK(t, on.poll(stopped).Commit(b.ctx))
		on.close(stopped)
		running, slow := on.open(cfg), on.open(consumer.Config{Batch: noWait(2)})
		on.expectAll(running, testbed.Numbers(0, 10)...)
		on.expectAll(slow, "0", "1")
		network.Down()
		networks, checks = append(networks, network), append(checks, func() {
			on.expectAll(running, testbed.Numbers(10, 20)...)
			expect.Equal(t, on.committed(0), 5)
			on.expectAll(on.member(cfg), testbed.Numbers(10, 20)...)
			expect.Eventually(t, "the lease ends", func() bool {
				return len(slow.Health().Partitions) == 0
			})
			_, err := on.drain(slow, 1)
			b.expectGap(err, 5, 10)
		})
	}
	truncate(b.partition, 5)
	b.put(0, testbed.Numbers(10, 20)...)
	for i, network := range networks {
		network.Heal()
		checks[i]()
	}
}

func TestAPartitionAddedBetweenRunsIsReadFromOffsetZero(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		cfg := consumer.Config{Batch: noWait(10)}
		b.runOnce(cfg)
		expect.OK(b.T, expect.Must(b.admin.CreatePartitions(b.ctx, 1, b.topic))(b.T).Error())
		expect.Eventually(b.T, "there are two partitions", func() bool { return len(expect.Must(b.broker.Bounds(b.ctx, b.topic))(b.T)) == 2 })
		testbed.PutValues(b.T, testbed.Open(b.T, b.url), b.topic, 1, "x", "y", "z")
		b.partition.ID = 1
		b.admin.DeleteBefore(b.partition, 2)
		_, err := b.drain(b.member(cfg), 1)
		b.expectGap(err, 0, 2)
	})
}

func TestDeletionIsAGapAlsoOnATopicThatIsNowCompacted(t *testing.T) {
	expect.Env(t, testbed.KafkaEnv)
	onBothBackends(t, 1, func(b *adminFixture) {
		b.put(0, "a", "b")
		b.admin.DeleteBefore(b.partition, 2)
		expect.Must(b.admin.AlterTopicConfigs(b.ctx, []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, b.topic))(b.T)
		_, err := b.drain(b.open(consumer.Config{From: consumer.FromOffset(1)}), 1)
		b.expectGap(err, 1, 2)
	})
}

func TestARecreatedTopicBetweenTwoPollsIsNotForgottenAtClose(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		cfg := consumer.Config{Reset: consumer.Latest, Batch: noWait(1)}
		c := b.member(cfg)
		b.put(0, "a", "b")
		b.expectAll(c, "a")
		b.admin.Remake(b.topic, testbed.Messages(b.topic, 0, "c")...)
		expect.Eventually(b.T, "the old topic's lease has ended", func() bool {
			lags, err := c.Lag(b.ctx)
			return err == nil && len(lags) == 1 && len(c.Health().Partitions) == 0
		})
		b.expectGap(c.Close(b.ctx), 1, 2)
		b.expectAll(b.member(cfg), "c")
	})
}

func TestAMemberThatLosesItsSessionRemembersWhatItHadNotRead(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := testbed.KafkaURL(t)
		faulty, network := kafkagotest.FaultyEither(t, onBackend(url)+"?session_timeout=1s&request_timeout=1s")
		b := &adminFixture{fixture: fixtureOn(t, faulty, 1)}
		b.partition.Topic = b.topic
		b.put(0, "a", "b", "c")
		c := b.member(consumer.Config{Batch: noWait(1)})
		b.expectAll(c, "a")
		network.Down()
		expect.Eventually(t, "the session ends", func() bool { return len(c.Health().Partitions) == 0 })
		testbed.Admin(t, url).Remake(b.topic, testbed.Messages(b.topic, 0, "d")...)
		network.Heal()
		_, err := b.drain(c, 1)
		b.expectGap(err, 1, 3)
	})
}

func TestADeadlineDoesNotHideWhatADeletedTopicHeld(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		b.putOneByOne(testbed.Numbers(0, 20)...)
		c := b.open(consumer.Config{MaxBufferedBytes: 1})
		b.await(c, "0", "")
		b.admin.Delete(b.topic)
		_, err := c.AwaitUntil(b.ctx, time.Now(), prefixed, "never")
		expect.Is(b.T, err, broker.ErrGap)
	})
}

func TestAPartitionThatTheNewTopicLacksIsAnError(t *testing.T) {
	onBothBackends(t, 2, func(b *adminFixture) {
		c := b.open(consumer.Config{Partition: new(int32(1))})
		b.admin.Remake(b.topic)
		_, err := b.drain(c, 1)
		expect.Is(b.T, err, broker.ErrUnknownPartition)
	})
}
