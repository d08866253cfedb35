package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// These tests need what only Kafka has: transactions, added partitions, a dialer.

func newKafkaFixture(t *testing.T, partitions int, settings string) (b *fixture, url string) {
	t.Parallel()
	url = testbed.KafkaURL(t)
	return fixtureOn(t, testbed.Open(t, url+settings), partitions), url
}

func TestNoWayOfReadingSeesARolledBackMessageOrAMarker(t *testing.T) {
	b, url := newKafkaFixture(t, 1, "")
	testbed.Transact(t, url, b.topic, false, "A")
	testbed.Transact(t, url, b.topic, true, "B")
	testbed.Transact(t, url, b.topic, false, "A")
	expect.Eventually(t, "the markers are written", func() bool {
		return expect.Must(b.broker.Bounds(b.ctx, b.topic))(t)[broker.Partition{Topic: b.topic}].End == 6
	})

	b.await(b.open(consumer.Config{}), "", "B")
	b.expectPoll(b.open(consumer.Config{From: consumer.FromOffset(3), Batch: noWait(10)}), consumer.CaughtUp)
	expect.OK(t, b.expectPoll(b.member(consumer.Config{}), consumer.CaughtUp, "B").Commit(b.ctx))
	expect.Equal(t, b.committed(0), 6) // so that the lag is 0

	b.group = testbed.Name()
	run := b.realtime(consumer.Config{}, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return nil })
	expect.Eventually(t, "the trigger reaches the end", func() bool { return b.committed(0) == 6 })
	expect.OK(t, run.shutDown())
	expect.Equal(t, run.seen(), []string{"B"})
}

func TestAddedPartitionsAreReadFromTheirBeginning(t *testing.T) {
	b, url := newKafkaFixture(t, 1, "?refresh_interval=300ms")
	cfg := consumer.Config{Reset: consumer.Latest, Batch: noWait(10)}
	alone, member := b.open(cfg), b.member(cfg)
	b.expectPoll(member, consumer.CaughtUp)
	later := fixture{b.T, b.ctx, b.broker, b.topic, testbed.Name()}
	later.close(later.member(cfg))

	expect.OK(t, expect.Must(kadm.NewClient(testbed.KafkaClient(t, url)).CreatePartitions(b.ctx, 1, b.topic))(t).Error())
	expect.Eventually(t, "the new partition takes a message", func() bool {
		stored := make(chan error, 1)
		b.broker.Produce(&broker.Message{Topic: b.topic, Value: []byte("m1")}, broker.Route{Partition: new(int32(1))}, func(err error) { stored <- err })
		return <-stored == nil
	})
	for _, c := range []*consumer.Consumer{alone, member, later.member(cfg)} {
		b.await(c, "m", "1")
	}
}

func TestSlowWorkBetweenPollsKeepsTheMembership(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "?session_timeout=4s")
	b.put(0, "a", "b")
	c := b.member(consumer.Config{Batch: noWait(1)})
	batch := b.poll(c)
	time.Sleep(6 * time.Second) // the server's clock must pass the session time-out
	expect.OK(t, batch.Commit(b.ctx))
	b.expectPoll(c, consumer.Full, "b")
}

func TestAnOutageIsNeverAnEmptyTopic(t *testing.T) {
	t.Parallel()
	faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b := fixtureOn(t, faulty, 1)
	b.put(0, "a")
	c := b.member(consumer.Config{Batch: consumer.Limits{Timeout: new(time.Second)}})
	batch := b.poll(c)

	network.Down()
	_, err := c.Poll(b.ctx)
	expect.Is(t, err, broker.ErrUnavailable)
	_, err = c.Await(expect.Within(t, 1500*time.Millisecond), prefixed, "m")
	expect.Is(t, err, context.DeadlineExceeded, broker.ErrUnavailable)
	if batch.Commit(expect.Within(t, 200*time.Millisecond)) == nil {
		t.Fatal("committed without a broker")
	}

	network.Heal()
	b.put(0, "m1")
	match := b.await(c, "m", "1")

	network.Withhold()
	expect.Is(t, match.Commit(expect.Within(t, 200*time.Millisecond)), context.DeadlineExceeded)
	_, err = c.Poll(b.ctx)
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Sooner(t, time.Second, func() { // the context's 200 ms and a grace of 250 ms, where a commit may take 10 s
		err := c.Close(expect.Within(t, 200*time.Millisecond))
		expect.Says(t, err, "aren't committed")
		expect.Is(t, err, broker.ErrUnavailable)
	})
	network.Heal()
}

func TestReadingGoesOnAfterARestartAndMissesNothing(t *testing.T) {
	t.Parallel()
	expect.Long(t)
	url, restart := testbed.RestartableKafka(t)
	b := fixtureOn(t, testbed.Open(t, url), 2)
	b.ctx = expect.Within(t, 4*expect.Patience)
	run := b.realtime(consumer.Config{}, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return nil })
	alone := b.open(consumer.Config{})
	b.put(0, "before")
	b.await(alone, "before", "")
	expect.Eventually(t, "the first is committed", func() bool { return b.committed(0) == 1 })

	waiting := expect.Go(func() error { _, err := alone.Await(b.ctx, prefixed, "after"); return err })
	sent := make(chan error, 1)
	restart(func() {
		b.broker.Produce(&broker.Message{Topic: b.topic, Value: []byte("meanwhile")}, broker.Route{Partition: new(int32(0))}, func(err error) { sent <- err })
	})
	expect.OK(t, expect.Receive(t, sent))
	b.put(0, "after")
	expect.OK(t, expect.Receive(t, waiting))
	expect.Eventually(t, "all are handled", func() bool { return len(run.seen()) >= 3 })
	expect.OK(t, run.shutDown())
	expect.Equal(t, run.seen(), []string{"before", "meanwhile", "after"})
}
