package kafka_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// franz-go has failed the message, but can't say so behind a slow callback, when the next is queued.
func TestNothingPassesAFailureWhosePromiseIsLate(t *testing.T) {
	t.Parallel()
	for _, delay := range []time.Duration{100 * time.Millisecond, 600 * time.Millisecond} {
		ctx, url := expect.Context(t), testbed.KafkaURL(t)
		b := testbed.Open(t, url)
		topic, other := testbed.Topic(t, b, 1), testbed.Topic(t, b, 1)
		testbed.Admin(t, url).LimitMessages(topic, 1000)
		testbed.PutValues(t, b, topic, 0, "first")
		s := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t)
		send := func(key string, value []byte) {
			expect.OK(t, s.SendAsync(ctx, sender.Message{Key: []byte(key), Value: value}, func(sender.Receipt, error) {}))
		}
		blocked, hear := make(chan struct{}), make(chan struct{})
		// However slow this test is, the caller can't know before it has sent all three.
		expect.OK(t, s.SendAsync(ctx, sender.Message{Partition: new(int32(9))}, func(sender.Receipt, error) { <-hear }))
		b.Produce(&broker.Message{Topic: other}, broker.Route{}, func(error) { close(blocked); time.Sleep(delay) })
		<-blocked
		send("k", make([]byte, 2000))
		time.Sleep(50 * time.Millisecond)
		send("innocent", []byte("second"))
		send("k", []byte("past the hole"))
		close(hear)
		expect.OK(t, s.Close(ctx))
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"first", "second"})
	}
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
	expect.Receive(t, expect.Go(func() bool { chains.Wait(); return true }))
	expect.Equal(t, len(testbed.ReadAll(t, b, topic)), 16*300)
}

func TestNothingPassesARefusalOnceTheServerHasForgottenTheProducer(t *testing.T) {
	t.Parallel()
	url, _ := testbed.OwnKafka(t, "producer.id.expiration.ms=1000", "producer.id.expiration.check.interval.ms=100")
	ctx := expect.Context(t)
	b, network := testbed.FaultyKafka(t, url)
	b.SetIdleLimit(time.Second)
	topic := testbed.Topic(t, b, 1)
	testbed.Admin(t, url).LimitMessages(topic, 1000)
	s := expect.Must(sender.New(b, sender.Config{Topic: topic, Key: "k"}))(t)
	expect.Must(s.Send(ctx, sender.Message{Value: []byte("first")}))(t)
	time.Sleep(2 * time.Second) // past both the idle limit and the server's expiry

	network.Withhold() // so that both are in flight, if they may be
	for _, value := range [][]byte{make([]byte, 2000), []byte("past the hole")} {
		expect.OK(t, s.SendAsync(ctx, sender.Message{Value: value}, nil))
		time.Sleep(100 * time.Millisecond)
	}
	network.Heal()
	expect.Is(t, s.Flush(ctx), broker.ErrTooLarge)
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"first"})
}

func TestAPartitionThatWasIdleStoresEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	b, _ := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	b.SetIdleLimit(0) // every pause counts as a long one
	topic := testbed.Topic(t, b, 1)
	for i := range 20 {
		testbed.PutValues(t, b, topic, 0, testbed.Numbers(50*i, 50*i+50)...)
	}
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), testbed.Numbers(0, 1000))
}
