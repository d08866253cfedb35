package kafka_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/process"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestEachCodecIsUsedOnTheWire(t *testing.T) {
	t.Parallel()
	url, value := testbed.KafkaURL(t), strings.Repeat("order ", 500)
	for id, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		b := testbed.Open(t, url+"?compression="+codec)
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, value)
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{value})
		record := testbed.KafkaClient(t, url, kgo.ConsumeTopics(topic)).PollFetches(expect.Context(t)).Records()[0]
		expect.Equal(t, int(record.Attrs.CompressionType()), id)
	}
}

func TestTheGroupUsesTheChosenAssignor(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	for _, assignor := range []string{"cooperative-sticky", "sticky", "range", "roundrobin"} {
		b, group := testbed.Open(t, url+"?assignor="+assignor), testbed.Name()
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, "a")
		c := testbed.Closing(t, expect.Must(consumer.Open(expect.Context(t), b, consumer.Config{Topics: []string{topic}, Group: group}))(t))
		expect.Must(c.Poll(expect.Context(t)))(t)
		described := expect.Must(kadm.NewClient(testbed.KafkaClient(t, url)).DescribeGroups(expect.Context(t), group))(t)
		expect.Equal(t, described[group].Protocol, assignor)
	}
}

func TestOpenNamesAnAddressThatNothingListensOn(t *testing.T) {
	address := expect.Must(process.FreeAddresses(1))(t)[0]
	_, err := broker.Open(expect.Context(t), "kafka://"+address)
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Says(t, err, address)
}

func TestOpenKeepsItsDeadlineAgainstASilentPeer(t *testing.T) {
	t.Parallel()
	silent := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	for _, settings := range []string{"", "?tls=true"} {
		expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) {
			_, err := broker.Open(ctx, "kafka://"+silent.Addr().String()+settings)
			expect.Is(t, err, context.DeadlineExceeded)
		})
	}
}

func TestEveryCallKeepsItsDeadlineAgainstASilentPeer(t *testing.T) {
	t.Parallel()
	b, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	topic, group := testbed.Topic(t, b, 1), testbed.Name()
	testbed.PutValues(t, b, topic, 0, "a")
	r := expect.Must(b.Subscribe(expect.Context(t), broker.Subscription{Topics: []string{topic}, Group: group}))(t)
	var leases []*broker.Lease
	for len(leases) == 0 {
		leases = expect.Must(r.Fetch(expect.Context(t), time.Second))(t).Granted
	}

	network.Withhold()
	result := make(chan error, 1)
	b.Produce(&broker.Message{Topic: topic}, broker.Route{}, func(err error) { result <- err })
	for name, call := range map[string]func(context.Context) error{
		"Bounds":    func(ctx context.Context) error { _, err := b.Bounds(ctx, topic); return err },
		"Committed": func(ctx context.Context) error { _, err := b.Committed(ctx, group, topic); return err },
		"Create":    func(ctx context.Context) error { return b.CreateTopic(ctx, broker.Topic{Name: testbed.Name()}) },
		"Commit":    func(ctx context.Context) error { return r.Commit(ctx, map[*broker.Lease]int64{leases[0]: 1}) },
		"Subscribe": func(ctx context.Context) error {
			_, err := b.Subscribe(ctx, broker.Subscription{Topics: []string{testbed.Name()}})
			return err
		},
	} {
		t.Log(name)
		expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) { expect.Is(t, call(ctx), context.DeadlineExceeded) })
	}
	expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) { expect.Says(t, b.Close(ctx), "1 messages unconfirmed") })
	expect.Equal(t, len(result), 1)
	expect.Is(t, <-result, broker.ErrOutcomeUnknown, broker.ErrClosed)
	expect.OK(t, b.Close(expect.Context(t)))
}

func TestAMessageThatNeverLeftIsNotStored(t *testing.T) {
	t.Parallel()
	b, network := testbed.FaultyKafka(t, testbed.KafkaURL(t)+"?delivery_timeout=1s")
	topic := testbed.Topic(t, b, 1)
	network.Down()
	_, err := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t).Send(expect.Context(t), sender.Message{})
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
}

func TestAStoredOffsetPastTheEndRepeatsRatherThanSkips(t *testing.T) {
	t.Parallel()
	ctx, b, group := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t)), testbed.Name()
	topic := testbed.Topic(t, b, 1)
	p := broker.Partition{Topic: topic}
	testbed.PutValues(t, b, topic, 0, "a", "b")
	expect.OK(t, b.Commit(ctx, group, broker.Offsets{p: 500}))
	expect.OK(t, consumer.Once(ctx, b, consumer.Config{Topics: []string{topic}, Group: group}, func(_ context.Context, batch *consumer.Batch) error {
		expect.Equal(t, testbed.Values(batch.Messages), []string{"a", "b"})
		return nil
	}))
	expect.Equal(t, expect.Must(b.Committed(ctx, group, topic))(t)[p], 2)
}

func TestSendingGoesOnAfterTheTopicIsRecreated(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b := testbed.Open(t, url+"?refresh_interval=200ms")
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "old")
	expect.Must(kadm.NewClient(testbed.KafkaClient(t, url)).DeleteTopic(ctx, topic))(t)
	expect.Eventually(t, "the topic is gone", func() bool { bounds, err := b.Bounds(ctx, topic); return err == nil && len(bounds) == 0 })
	expect.OK(t, broker.CreateTopic(ctx, b, broker.Topic{Name: topic}))

	s := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t)
	expect.Eventually(t, "a send succeeds", func() bool {
		_, err := s.Send(ctx, sender.Message{Value: []byte("new")})
		return err == nil
	})
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"new"})
}

func TestWhatIsOverTheSizeLimitIsRefusedBeforeProduceReturns(t *testing.T) {
	t.Parallel()
	b := testbed.Open(t, testbed.KafkaURL(t)+"?max_message_bytes=1000")
	topic, largest := testbed.Topic(t, b, 1), 0
	for size := 850; size <= 1000; size++ {
		result := make(chan error, 1)
		m := &broker.Message{Topic: topic, Key: []byte("k"), Value: make([]byte, size), Headers: []broker.Header{{Key: "h"}}}
		b.Produce(m, broker.Route{}, func(err error) { result <- err })
		early := len(result) == 1
		err := expect.Receive(t, result)
		if err == nil {
			largest = size
			continue
		}
		expect.Is(t, err, broker.ErrTooLarge)
		if !early {
			t.Fatalf("%d bytes were refused late", size)
		}
	}
	expect.Equal(t, largest, 922)
}

func TestARefusedRetryOfAStoredMessageIsUnknown(t *testing.T) {
	t.Parallel()
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")))(t)
	t.Cleanup(cluster.Close)
	for _, answer := range []*kerr.Error{kerr.RequestTimedOut, kerr.TopicAuthorizationFailed} {
		cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: answer})
	}
	b := testbed.Open(t, "kafka://"+cluster.ListenAddrs()[0])
	_, err := expect.Must(sender.New(b, sender.Config{Topic: "orders"}))(t).Send(expect.Context(t), sender.Message{})
	expect.Equal(t, len(testbed.ReadAll(t, b, "orders")), 1)
	expect.Is(t, err, broker.ErrAuth, broker.ErrOutcomeUnknown)
}
