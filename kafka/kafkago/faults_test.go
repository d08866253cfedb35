package kafkago_test

import (
	"context"
	"errors"
	"net"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestReadingAndSendingGoOnAfterARestart(t *testing.T) {
	t.Parallel()
	url, restart := testbed.RestartableKafka(t)
	b := open(t, url)
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "before")
	watchers := both(t, b, topic)
	expectAll(watchers, "before")

	queued := make(chan error, 1)
	restart(func() {
		for _, w := range watchers {
			expect.Is(t, w.failure(), broker.ErrUnavailable)
		}
		_, err := b.Bounds(expect.Context(t), topic)
		expect.Is(t, err, broker.ErrUnavailable)
		b.Produce(&broker.Message{Topic: topic, Value: []byte("during")}, broker.Route{}, func(err error) { queued <- err })
	})
	expect.OK(t, expect.Receive(t, queued))
	testbed.PutValues(t, b, topic, 0, "after")
	for _, w := range watchers {
		w.ctx = expect.Context(t)
		w.expect("during", "after")
		expect.Eventually(t, "the outage is over", func() bool { return w.fetch() == nil })
	}
}

func TestASilentServerIsAnOutageAndCostsOneDeadline(t *testing.T) {
	t.Parallel()
	b, network := kafkagotest.Faulty(t, testbed.KafkaURL(t)+"?request_timeout=2s")
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	watchers := both(t, b, topic)
	expectAll(watchers, "a")

	network.Withhold()
	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { return watchers[1].Commit(ctx, watchers[1].live()) },
		func(ctx context.Context) error { _, err := b.Topics(ctx); return err },
		func(ctx context.Context) error { _, err := b.Committed(ctx, testbed.Name(), topic); return err },
	} {
		expect.KeepsDeadline(t, 100*time.Millisecond, func(ctx context.Context) { expect.Is(t, call(ctx), context.DeadlineExceeded) })
	}
	for _, w := range watchers {
		expect.Is(t, w.failure(), broker.ErrUnavailable)
	}
	result := make(chan error, 1)
	b.Produce(&broker.Message{Topic: topic}, broker.Route{}, func(err error) { result <- err })
	expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) { expect.Says(t, b.Close(ctx), "unconfirmed") })
	expect.Is(t, expect.Receive(t, result), broker.ErrClosed)
}

// The handshake of a new connection goes unanswered, so the message is never written.
func TestAMessageThatNeverLeftIsNotStored(t *testing.T) {
	t.Parallel()
	b, network := kafkagotest.Faulty(t, testbed.KafkaURL(t)+"?delivery_timeout=2s")
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	network.Down()
	expect.Eventually(t, "the connections are gone", func() bool { _, err := b.Topics(expect.Context(t)); return err != nil })
	network.Heal()
	network.Withhold()
	err := send(t, b, &broker.Message{Topic: topic})
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
}

func TestOnlyARefusalBeforeTheWriteIsRetried(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		err      *kerr.Error
		offset   int64
		want     broker.Outcome
		requests int32
	}{
		{kerr.NotLeaderForPartition, -1, broker.Stored, 2},
		{kerr.NotEnoughReplicas, -1, broker.Stored, 2},
		{kerr.InvalidRecord, -1, broker.NotStored, 1},
		{kerr.NotLeaderForPartition, 7, broker.Unknown, 1},
		{kerr.NotEnoughReplicasAfterAppend, 7, broker.Unknown, 1},
		{kerr.RequestTimedOut, 7, broker.Unknown, 1},
		{kerr.UnknownServerError, -1, broker.Unknown, 1},
	} {
		cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
		var requests, acks atomic.Int32
		cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			acks.Store(int32(request.(*kmsg.ProduceRequest).Acks))
			reply := request.ResponseKind().(*kmsg.ProduceResponse)
			reply.Topics = []kmsg.ProduceResponseTopic{{
				Topic: "orders", Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: c.err.Code, BaseOffset: c.offset}},
			}}
			return reply, nil, requests.Add(1) == 1
		})
		err := send(t, open(t, url), &broker.Message{Topic: "orders"})
		if broker.OutcomeOf(err) != c.want || requests.Load() != c.requests || acks.Load() != -1 {
			t.Errorf("%s at offset %d: %v after %d requests with acks=%d", c.err.Message, c.offset, err, requests.Load(), acks.Load())
		}
	}
}

func TestReadersFollowLeadersAndCoordinators(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(3), kfake.SeedTopics(6, "orders"))
	watchers := both(t, open(t, url), "orders")
	for round := range 4 {
		values, writer := testbed.Numbers(6*round, 6*round+6), open(t, url)
		for id, value := range values {
			testbed.PutValues(t, writer, "orders", int32(id), value)
		}
		expectAll(watchers, values...)
		cluster.ShufflePartitionLeaders()
		if round == 2 {
			expect.OK(t, cluster.RemoveNode((cluster.CoordinatorFor("none")+1)%3))
		}
	}
}

func TestNewPartitionsAreRead(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	b := open(t, url+"?refresh_interval=200ms")
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	watchers := both(t, b, topic)
	expectAll(watchers, "a")
	expect.OK(t, expect.Must(admin(t, url).CreatePartitions(expect.Context(t), 1, topic))(t).Error())
	expect.Eventually(t, "the partition takes a message", func() bool {
		return send(t, b, &broker.Message{Topic: topic, Partition: 1, Value: []byte("b")}) == nil
	})
	expectAll(watchers, "b")
}

func TestATopicThatIsRecreatedIsReadFromItsStart(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b, slow := open(t, url+"?refresh_interval=200ms"), open(t, url+"?refresh_interval=1h")
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, slow, topic, 0, "old")
	w := watch(t, b, broker.Subscription{Topics: []string{topic}})
	w.expect("old")

	expect.Must(admin(t, url).DeleteTopic(ctx, topic))(t)
	w.until(func() bool { return len(w.live()) == 0 })
	err := send(t, slow, &broker.Message{Topic: topic})
	expect.Is(t, err, broker.ErrUnknownTopic)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)

	expect.OK(t, broker.CreateTopic(ctx, b, broker.Topic{Name: topic}))
	testbed.PutValues(t, slow, topic, 0, "a", "b")
	w.expect("a", "b")
}

func TestOpenSaysWhatIsWrongWithAnAddress(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(nil)
	defer web.Close()
	closed := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	closed.Close()
	for _, address := range []string{closed.Addr().String(), web.Listener.Addr().String()} {
		_, err := broker.Open(expect.Context(t), "kafkago://"+address+"?dial_timeout=500ms")
		expect.Says(t, err, address)
		if !errors.Is(err, broker.ErrUnavailable) {
			t.Fatal(err)
		}
	}
	testbed.Open(t, "kafkago://"+closed.Addr().String()+","+testbed.Embedded(t).Addr())
}
