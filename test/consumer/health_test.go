package consumer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestHealthFollowsAssignmentOutageAndFailure(t *testing.T) {
	t.Parallel()
	faulty, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b := fixtureOn(t, faulty, 2)
	c := b.member(consumer.Config{})
	expect.Says(t, c.Health().Err(), "no partitions")
	result := expect.Go(func() error {
		return c.Realtime(b.ctx, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return consumer.Permanent(errPoison) })
	})
	ready := func() bool { return c.Health().Err() == nil }
	expect.Eventually(t, "it is ready", ready)
	expect.Equal(t, c.Health().Partitions, []broker.Partition{{Topic: b.topic}, {Topic: b.topic, ID: 1}})

	network.Down()
	expect.Eventually(t, "the outage shows", func() bool { return errors.Is(c.Health().Err(), broker.ErrUnavailable) })
	network.Heal()
	expect.Eventually(t, "it is ready again", ready)
	expect.Is(t, c.Health().LastError, broker.ErrUnavailable)

	b.put(0, "a")
	expect.Is(t, expect.Receive(t, result), errPoison)
	expect.Is(t, c.Health().Err(), errPoison)
	expect.Equal(t, len(c.Health().Partitions), 0)
}
