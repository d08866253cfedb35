package kafka_test

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// beginWith opens a transaction whose one message the server has acknowledged.
func beginWith(t *testing.T, b broker.Transactor, id, topic string, timeout time.Duration) broker.TxProducer {
	t.Helper()
	p := expect.Must(b.OpenTxProducer(expect.Context(t), id, timeout))(t)
	expect.OK(t, p.Begin())
	sent := make(chan error, 1)
	p.Produce(&broker.Message{Topic: topic, Value: []byte("a")}, broker.Route{}, func(err error) { sent <- err })
	expect.OK(t, expect.Receive(t, sent))
	return p
}

func TestACommitWhoseReplyIsLostOrLateIsNeverFailed(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	b, network := testbed.FaultyKafka(t, url)
	steady, id := testbed.Open(t, url), testbed.Name()
	topic := testbed.Topic(t, b, 1)
	stored := func(n int) {
		expect.Eventually(t, "the commit shows", func() bool { return len(testbed.ReadAll(t, steady, topic)) == n })
	}

	p := beginWith(t, b, id, topic, time.Minute)
	network.LoseReplyTo([]byte(id))
	expect.OK(t, p.Commit(expect.Context(t)))
	expect.Equal(t, network.Lost(), 1)
	stored(1)

	p = beginWith(t, b, id, topic, time.Minute)
	network.Withhold()
	ctx, cancel := context.WithCancel(t.Context())
	committing := expect.Go(func() error { return p.Commit(ctx) })
	stored(2)
	cancel()
	expect.Is(t, expect.Receive(t, committing), broker.ErrOutcomeUnknown)
	network.Heal()
}

func TestFencingAndTimeOutAreToldApart(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	b, _ := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	topic, id := testbed.Topic(t, b, 1), testbed.Name()

	older := beginWith(t, b, id, topic, time.Minute)
	late := beginWith(t, b, id, topic, 2*time.Second)
	err := older.Commit(ctx)
	expect.Is(t, err, broker.ErrFenced)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)

	time.Sleep(2 * time.Second)
	expect.Is(t, late.Commit(ctx), broker.ErrTxTimeout)
	expect.Equal(t, len(testbed.ReadAll(t, b, topic)), 0)
}

func TestOffsetsFromOutsideAGroupCommitWithOrWithoutMessages(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	b, _ := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	topic, group := testbed.Topic(t, b, 1), testbed.Name()
	p := expect.Must(b.OpenTxProducer(ctx, testbed.Name(), time.Minute))(t)
	for next, withMessage := range []bool{false, true, false, false, true, true, false} {
		expect.OK(t, p.Begin())
		if withMessage {
			p.Produce(&broker.Message{Topic: topic}, broker.Route{}, func(error) {})
		}
		want := broker.Offsets{{Topic: topic}: int64(next)}
		expect.OK(t, p.Commit(ctx, broker.Consumed{Group: group, Offsets: want}))
		expect.Equal(t, expect.Must(b.Committed(ctx, group, topic))(t), want)
	}
	expect.Eventually(t, "the messages show", func() bool { return len(testbed.ReadAll(t, b, topic)) == 3 })
}

// Begin has no context, so it must not need the server, whatever came before.
func TestBeginAfterARollbackAsksTheServerNothing(t *testing.T) {
	t.Parallel()
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"), kfake.MaxVersions(kversion.V3_7_0())))(t)
	t.Cleanup(cluster.Close)
	b, network := testbed.FaultyKafka(t, "kafka://"+cluster.ListenAddrs()[0])
	p := beginWith(t, b, testbed.Name(), "orders", time.Minute)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnknownProducerID})
	sent := make(chan error, 1)
	p.Produce(&broker.Message{Topic: "orders"}, broker.Route{}, func(err error) { sent <- err })
	expect.Is(t, expect.Receive(t, sent), kerr.UnknownProducerID)
	expect.OK(t, p.Abort(expect.Context(t)))

	network.Withhold()
	defer network.Heal()
	expect.Sooner(t, time.Second, func() { expect.OK(t, p.Begin()) }) // a request would take its time-out of 10 s
}

func TestTheEndOfATransactionCutsItsLingerShort(t *testing.T) {
	t.Parallel()
	b := testbed.Open(t, testbed.Embedded(t).URL()+"?linger=1m")
	topic := testbed.Topic(t, b, 1)
	p := expect.Must(b.(broker.Transactor).OpenTxProducer(expect.Context(t), testbed.Name(), time.Minute))(t)
	begin := func(value string) {
		expect.OK(t, p.Begin())
		p.Produce(&broker.Message{Topic: topic, Value: []byte(value)}, broker.Route{}, func(error) {})
	}
	// The first message may leave with the topic's metadata, and only later ones linger.
	for _, value := range []string{"a", "b"} {
		begin(value)
		expect.OK(t, p.Commit(expect.Context(t)))
		begin("rolled back")
		expect.OK(t, p.Abort(expect.Context(t)))
	}
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"a", "b"})
}
