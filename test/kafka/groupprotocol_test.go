package kafka_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestKafkaGoSharesAGroupOfTheConsumerProtocol(t *testing.T) {
	t.Parallel()
	url := expect.Env(t, testbed.KafkaEnv)
	classic, newer := testbed.Open(t, kafkagotest.URL(url)), testbed.Open(t, url+"?group_protocol=consumer")
	cfg := consumer.Config{Topics: []string{testbed.Topic(t, classic, 2)}, Group: testbed.Name(), CommitInterval: 50 * time.Millisecond}
	ctx, stop := context.WithCancel(expect.Context(t))
	defer stop()
	run := func(c *consumer.Consumer) <-chan error {
		return expect.Go(func() error {
			return c.Realtime(ctx, consumer.Trigger{}, func(context.Context, consumer.Delivery) error { return nil })
		})
	}
	first := testbed.Closing(t, expect.Must(consumer.Open(ctx, classic, cfg))(t))
	firstEnded := run(first)
	expect.Eventually(t, "kafka-go has both partitions", func() bool { return len(first.Health().Partitions) == 2 })
	second := testbed.Closing(t, expect.Must(consumer.Open(ctx, newer, cfg))(t))
	secondEnded := run(second)
	expect.Eventually(t, "each has one", func() bool { return len(first.Health().Partitions) == 1 && len(second.Health().Partitions) == 1 })

	testbed.PutValues(t, classic, cfg.Topics[0], 0, "a")
	testbed.PutValues(t, classic, cfg.Topics[0], 1, "b")
	expect.Eventually(t, "both commit", func() bool {
		stored := expect.Must(classic.Committed(ctx, cfg.Group, cfg.Topics...))(t)
		return slices.Equal(slices.Collect(maps.Values(stored)), []int64{1, 1})
	})
	expect.Equal(t, []int64{first.Health().Handled, second.Health().Handled}, []int64{1, 1})
	stop()
	expect.OK(t, errors.Join(expect.Receive(t, firstEnded), expect.Receive(t, secondEnded)))
}
