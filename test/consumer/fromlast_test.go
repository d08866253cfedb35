package consumer_test

import (
	"context"
	"slices"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestFromLastCountsMessages(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	b := fixtureOn(t, testbed.Open(t, url), 3)
	b.put(0, testbed.Numbers(0, 20)...)
	testbed.Transact(t, url, b.topic, false, testbed.Numbers(100, 200)...)
	testbed.Transact(t, url, b.topic, true, "20", "21")
	testbed.Transact(t, url, b.topic, true, "22")
	testbed.Transact(t, url, b.topic, false, "rolled back")
	b.put(1, "a", "b", "c")
	expect.Eventually(t, "the last marker is written", func() bool {
		return expect.Must(b.broker.Bounds(b.ctx, b.topic))(t)[broker.Partition{Topic: b.topic}].End == 128
	})

	for _, url := range []string{url, kafkagotest.URL(url)} {
		b.broker = testbed.Open(t, url)
		for _, n := range []int{0, 1, 2, 5, 23, 50} {
			c := b.open(consumer.Config{From: consumer.FromLast(int64(n)), Batch: noWait(100)})
			got := testbed.Values(b.poll(c).Messages)
			want := append(testbed.Numbers(max(23-n, 0), 23), []string{"a", "b", "c"}[max(3-n, 0):]...)
			expect.Equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
			b.close(c)
		}
	}
}

type subscriptionCounter struct {
	broker.Wrapper
	count int
}

func (c *subscriptionCounter) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	c.count++
	return c.Broker.Subscribe(ctx, sub)
}

func TestFromLastCountsOnceWithoutHoles(t *testing.T) {
	b := newFixture(t, 2)
	b.put(0, testbed.Numbers(0, 50)...)
	b.put(1, testbed.Numbers(0, 50)...)
	counter := &subscriptionCounter{Wrapper: broker.Wrapper{Broker: b.broker}}
	b.broker = counter
	for n, want := range map[int64]int{0: 1, 5: 2, 50: 1} { // one is the consumer's own
		counter.count = 0
		b.open(consumer.Config{From: consumer.FromLast(n)})
		expect.Equal(t, counter.count, want)
	}
}
