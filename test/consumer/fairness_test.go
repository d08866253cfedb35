package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestNoPartitionStarvesAcrossRuns(t *testing.T) {
	b := newFixture(t, 3)
	for id := range int32(3) {
		b.put(id, testbed.Numbers(0, 1000)...)
	}
	served := map[int32]bool{}
	for run := 0; len(served) < 3; run++ {
		if run == 80 {
			t.Fatal("80 runs read only from", served)
		}
		expect.OK(t, consumer.Once(b.ctx, b.broker, consumer.Config{Topics: []string{b.topic}, Group: b.group}, func(_ context.Context, batch *consumer.Batch) error {
			served[batch.Messages[0].Partition] = true
			return nil
		}))
	}
}

func TestSmallBatchesTakeFromEachPartitionInTurn(t *testing.T) {
	b, _ := newKafkaFixture(t, 3, "")
	for id := range int32(3) {
		b.put(id, testbed.Numbers(0, 100)...)
	}
	c, served := b.open(consumer.Config{}), map[int32]int{}
	for range 6 {
		for _, m := range b.poll(c).Messages {
			expect.Equal(t, m.Offset, int64(served[m.Partition]))
			served[m.Partition]++
		}
	}
	expect.Equal(t, served, map[int32]int{0: 20, 1: 20, 2: 20})
}

func TestLagShowsWhatAnOpenTransactionHoldsBack(t *testing.T) {
	onBothBackends(t, 1, func(b *adminFixture) {
		end := testbed.OpenTransaction(b.T, b.url, b.topic, "open")
		time.Sleep(5 * time.Millisecond) // times are in milliseconds
		at := time.Now().Truncate(time.Millisecond)
		b.put(0, testbed.Numbers(0, 50)...)
		expect.Equal(b.T, expect.Must(consumer.Lag(b.ctx, b.broker, consumer.Config{Topics: []string{b.topic}, Group: b.group}))(b.T),
			[]consumer.PartitionLag{{Partition: broker.Partition{Topic: b.topic}, Lag: 51, Held: 51}})
		c := b.open(consumer.Config{From: consumer.FromTime(at), Batch: noWait(100)})
		b.expectPoll(c, consumer.CaughtUp)
		end(true)
		b.expectAll(c, testbed.Numbers(0, 50)...)
	})
}

func TestASharedInstanceIDIsNamed(t *testing.T) {
	b, _ := newKafkaFixture(t, 1, "?instance_id=replica-1")
	first := b.member(consumer.Config{Batch: noWait(10)})
	b.expectPoll(first, consumer.CaughtUp)
	second := b.member(consumer.Config{Batch: noWait(10)})
	b.expectPoll(second, consumer.CaughtUp)
	_, err := b.drain(first, 1)
	expect.Says(t, err, `instance id "replica-1"; give each its own instance_id`)
	b.close(first)
	b.put(0, "a")
	b.expectAll(second, "a")
}
