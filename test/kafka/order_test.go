package kafka_test

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestNothingPassesAMessageForAMissingPartition(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		ctx, b := expect.Context(t), testbed.Open(t, onBackend(testbed.KafkaURL(t)))
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, "first")
		s := testbed.Closing(t, expect.Must(sender.New(b, sender.Config{Topic: topic}))(t))
		for i := range 20 {
			key := []byte(strconv.Itoa(i))
			_, err := s.SendBatch(ctx, []sender.Message{{Key: key, Partition: new(int32(7))}, {Key: key, Value: []byte("past the hole")}})
			expect.Is(t, err, broker.ErrUnknownPartition)
		}
		expect.Must(s.Send(ctx, sender.Message{Key: []byte("0"), Value: []byte("again")}))(t)
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"first", "again"})
	})
}

func TestADeliveryTimeoutLeavesNoHole(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"kafka://", "kafkago://"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			ctx := expect.Context(t)
			cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")))(t)
			t.Cleanup(cluster.Close)
			b := testbed.Open(t, scheme+cluster.ListenAddrs()[0]+"?delivery_timeout=1s")
			s := expect.Must(sender.New(b, sender.Config{Topic: "orders", Key: "k"}))(t)
			expect.Must(s.Send(ctx, sender.Message{Value: []byte("first")}))(t)

			outage := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
			// This callback keeps the caller from hearing of the time-out.
			hear := make(chan struct{})
			expect.OK(t, s.SendAsync(ctx, sender.Message{Partition: new(int32(9)), Key: []byte("other")}, func(sender.Receipt, error) { <-hear }))
			send := func() { expect.OK(t, s.SendAsync(ctx, sender.Message{}, func(sender.Receipt, error) {})) }
			expect.Eventually(t, "one has timed out", func() bool { send(); stats := s.Stats(); return stats.NotStored+stats.Unknown > 1 })
			outage.Remove()
			send()
			close(hear)
			expect.OK(t, s.Flush(ctx))
			expect.Must(s.Send(ctx, sender.Message{Value: []byte("again")}))(t)
			expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, "orders")), []string{"first", "again"})
		})
	}
}
