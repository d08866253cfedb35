package consumer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// These tests change things while the consumer makes no call, or isn't running.

// pollUntil polls until a batch has messages, whatever errors come first.
func (b *fixture) pollUntil(c *consumer.Consumer, values ...string) {
	b.Helper()
	var batch *consumer.Batch
	expect.Eventually(b.T, "a batch has messages", func() bool {
		batch, _ = c.Poll(b.ctx)
		return batch != nil && len(batch.Messages) > 0
	})
	expect.Equal(b.T, testbed.Values(batch.Messages), values)
}

func TestAPollWithoutTimeoutTakesOverFromAMemberThatLeft(t *testing.T) {
	b := newFixture(t, 1)
	b.needBalanced()
	cfg := consumer.Config{Batch: noWait(10)}
	leaves := b.member(cfg)
	b.expectPoll(leaves, consumer.CaughtUp)
	stays := b.member(cfg)
	b.expectPoll(stays, consumer.CaughtUp)
	if len(stays.Health().Partitions) > 0 {
		leaves, stays = stays, leaves
	}
	b.close(leaves)
	b.put(0, "a")
	b.pollUntil(stays, "a")
}

func TestAPollWithoutTimeoutSeesTheEndOfAnOutage(t *testing.T) {
	t.Parallel()
	faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b := fixtureOn(t, faulty, 1)
	c := b.open(consumer.Config{Batch: noWait(10)})
	b.expectPoll(c, consumer.CaughtUp)
	network.Down()
	expect.Eventually(t, "the reader notices", func() bool {
		_, err := c.Await(expect.Within(t, 1500*time.Millisecond), prefixed, "")
		return errors.Is(err, broker.ErrUnavailable)
	})
	network.Heal()
	b.put(0, "a")
	b.pollUntil(c, "a")
}

func TestAStoredOffsetPastTheEndIsNotCaughtUp(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "")
	b.put(0, "a")
	expect.OK(t, b.broker.Commit(b.ctx, b.group, broker.Offsets{{Topic: b.topic}: 500}))
	b.expectPoll(b.member(consumer.Config{Batch: noWait(10)}), consumer.CaughtUp, "a")
}

// refusingReader fails its commits while refuse is set.
type refusingReader struct {
	broker.ReaderWrapper
	refuse *atomic.Bool
}

func (r refusingReader) Commit(ctx context.Context, next map[*broker.Lease]int64) error {
	if r.refuse.Load() {
		return broker.ErrUnavailable
	}
	return r.Reader.Commit(ctx, next)
}

func TestNoTransactionGetsABatchBeforeTheStartIsStored(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "")
	b.topic = testbed.Name()
	refuse := new(atomic.Bool)
	refuse.Store(true)
	b.wrapReaders(func(r broker.ReaderWrapper) broker.Reader { return refusingReader{r, refuse} })
	c := b.member(consumer.Config{Commit: consumer.Transactional})
	expect.OK(t, broker.CreateTopic(b.ctx, b.broker, broker.Topic{Name: b.topic, Partitions: 1}))
	b.put(0, "a")
	expect.Eventually(t, "the poll fails", func() bool {
		batch, err := c.Poll(b.ctx)
		if err == nil && len(batch.Messages) > 0 {
			t.Fatal("a late commit of the start would undo this batch's transaction")
		}
		return err != nil
	})
	refuse.Store(false)
	b.pollUntil(c, "a")
	expect.Equal(t, b.committed(0), 0)
}

func TestATriggersMatcherAlsoSeesWhatWasFetchedBefore(t *testing.T) {
	b := newFixture(t, 1)
	b.put(0, "first", "x", "m1", "poison", "m2")
	c := b.member(consumer.Config{Batch: noWait(1)})
	b.expectPoll(c, consumer.Full, "first")
	var seen []string
	err := c.Realtime(b.ctx, consumer.Trigger{Matcher: prefixed, Args: "m"}, func(_ context.Context, d consumer.Delivery) error {
		seen = append(seen, string(d.Value))
		return nil
	})
	expect.Is(t, err, errPoison)
	expect.Equal(t, []any{seen, b.committed(0)}, []any{[]string{"m1"}, int64(3)})
}
