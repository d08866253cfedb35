package kafka_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/testbed"
	"github.com/waybill-go/waybill/sender"
)

// franz-go has failed the message, but can't say so behind a slow callback, when the next is queued.
func TestNothingPassesAFailureWhosePromiseIsLate(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{100 * time.Millisecond, 600 * time.Millisecond} {
		ctx, url := testbed.Context(t), testbed.KafkaURL(t)
		b := testbed.Open(t, url)
		topic, other := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)
		testbed.Admin(t, url).LimitMessages(topic, 1000)
		testbed.PutValues(t, b, topic, 0, "first")
		s := testbed.Must(sender.New(b, sender.Config{Topic: topic}))(t)
		send := func(key string, value []byte) {
			testbed.OK(t, s.SendAsync(ctx, sender.Message{Key: []byte(key), Value: value}, func(sender.Receipt, error) {}))
		}
		blocked, hear := make(chan struct{}), make(chan struct{})
		// However slow this test is, the caller can't know before it has sent all three.
		testbed.OK(t, s.SendAsync(ctx, sender.Message{Partition: new(int32(9))}, func(sender.Receipt, error) { <-hear }))
		b.Produce(&broker.Message{Topic: other}, broker.Route{}, func(error) { close(blocked); time.Sleep(delay) })
		<-blocked
		send("k", make([]byte, 2000))
		time.Sleep(50 * time.Millisecond)
		send("innocent", []byte("second"))
		send("k", []byte("past the hole"))
		close(hear)
		testbed.OK(t, s.Close(ctx))
		testbed.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"first", "second"})
	}
}

func TestNothingPassesAMessageForAMissingPartition(t *testing.T) {
	testbed.OnBothKafkaBackends(t, func(t *testing.T, onBackend func(string) string) {
		ctx, b := testbed.Context(t), testbed.Open(t, onBackend(testbed.KafkaURL(t)))
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, "first")
		s := testbed.Closing(t, testbed.Must(sender.New(b, sender.Config{Topic: topic}))(t))
		for i := range 20 {
			key := []byte(strconv.Itoa(i))
			_, err := s.SendBatch(ctx, []sender.Message{{Key: key, Partition: new(int32(7))}, {Key: key, Value: []byte("past the hole")}})
			testbed.Is(t, err, broker.ErrUnknownPartition)
		}
		testbed.Must(s.Send(ctx, sender.Message{Key: []byte("0"), Value: []byte("again")}))(t)
		testbed.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"first", "again"})
	})
}

func TestCallbacksThatProduceHoldNothingUp(t *testing.T) {
	t.Parallel()
	b := testbed.Open(t, testbed.KafkaURL(t))
	topic := testbed.Topic(t, b, 2)
	var chains sync.WaitGroup
	var next func(chain, left int)
	next = func(chain, left int) {
		b.Produce(&broker.Message{Topic: topic, Key: []byte(strconv.Itoa(chain))}, broker.Route{}, func(err error) {
			if err == nil && left > 1 {
				next(chain, left-1)
			} else {
				chains.Done()
			}
		})
	}
	for chain := range 16 {
		chains.Add(1)
		next(chain, 300)
	}
	testbed.Receive(t, testbed.Go(func() bool { chains.Wait(); return true }))
	testbed.Equal(t, len(testbed.ReadAll(t, b, topic)), 16*300)
}

func TestADeliveryTimeoutLeavesNoHole(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"kafka://", "kafkago://"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			ctx := testbed.Context(t)
			cluster := testbed.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")))(t)
			t.Cleanup(cluster.Close)
			b := testbed.Open(t, scheme+cluster.ListenAddrs()[0]+"?delivery_timeout=1s")
			s := testbed.Must(sender.New(b, sender.Config{Topic: "orders", Key: "k"}))(t)
			testbed.Must(s.Send(ctx, sender.Message{Value: []byte("first")}))(t)

			outage := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
			// This callback keeps the caller from hearing of the time-out.
			hear := make(chan struct{})
			testbed.OK(t, s.SendAsync(ctx, sender.Message{Partition: new(int32(9)), Key: []byte("other")}, func(sender.Receipt, error) { <-hear }))
			send := func() { testbed.OK(t, s.SendAsync(ctx, sender.Message{}, func(sender.Receipt, error) {})) }
			testbed.Eventually(t, "one has timed out", func() bool { send(); stats := s.Stats(); return stats.NotStored+stats.Unknown > 1 })
			outage.Remove()
			send()
			close(hear)
			testbed.OK(t, s.Flush(ctx))
			testbed.Must(s.Send(ctx, sender.Message{Value: []byte("again")}))(t)
			testbed.Equal(t, testbed.Values(testbed.ReadAll(t, b, "orders")), []string{"first", "again"})
		})
	}
}

func TestNothingPassesARefusalOnceTheServerHasForgottenTheProducer(t *testing.T) {
	t.Parallel()
	url, _ := testbed.OwnKafka(t, "producer.id.expiration.ms=1000", "producer.id.expiration.check.interval.ms=100")
	ctx := testbed.Context(t)
	b, network := testbed.FaultyKafka(t, url)
	topic := testbed.Topic(t, b, 1)
	testbed.Admin(t, url).LimitMessages(topic, 1000)
	s := testbed.Must(sender.New(b, sender.Config{Topic: topic, Key: "k"}))(t)
	testbed.Must(s.Send(ctx, sender.Message{Value: []byte("first")}))(t)
	time.Sleep(2 * time.Second)

	network.Withhold() // so that both are in flight, if they may be
	for _, value := range [][]byte{make([]byte, 2000), []byte("past the hole")} {
		testbed.OK(t, s.SendAsync(ctx, sender.Message{Value: value}, nil))
		time.Sleep(100 * time.Millisecond)
	}
	network.Heal()
	testbed.Is(t, s.Flush(ctx), broker.ErrTooLarge)
	testbed.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"first"})
}
