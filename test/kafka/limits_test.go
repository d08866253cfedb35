package kafka_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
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

// onBoth runs test on each Kafka backend, with the settings added to its URL.
func onBoth(t *testing.T, settings string, test func(t *testing.T, b broker.Broker, admin testbed.KafkaAdmin)) {
	url := testbed.KafkaURL(t)
	for name, own := range map[string]string{"kafka": url, "kafkago": kafkagotest.URL(url)} {
		t.Run(name+settings, func(t *testing.T) {
			t.Parallel()
			test(t, testbed.Open(t, own+settings), testbed.Admin(t, url))
		})
	}
}

// orders have seven keys, or none, and bytes that don't compress.
func orders(n, size int, keyed bool) []sender.Message {
	messages := make([]sender.Message, n)
	for i := range messages {
		m := &messages[i]
		m.Value = make([]byte, size)
		rand.Read(m.Value)
		binary.BigEndian.PutUint32(m.Value, uint32(i))
		if keyed {
			m.Key = []byte(strconv.Itoa(i % 7))
		}
	}
	return messages
}

// expectOrders checks that the topic has n orders, each once, and each partition's in order.
func expectOrders(t *testing.T, b broker.Broker, topic string, n int) {
	t.Helper()
	log, next := testbed.ReadAll(t, b, topic), map[int32]uint32{}
	for _, m := range log {
		number := binary.BigEndian.Uint32(m.Value)
		if number < next[m.Partition] {
			t.Fatalf("%d follows %d in partition %d", number, next[m.Partition]-1, m.Partition)
		}
		next[m.Partition] = number + 1
	}
	expect.Equal(t, len(log), n)
}

func TestALimitLoweredUnderARunningSenderFailsNoSmallMessage(t *testing.T) {
	t.Parallel()
	for _, settings := range []string{"", "?compression=zstd", "?acks=leader"} {
		onBoth(t, settings, func(t *testing.T, b broker.Broker, admin testbed.KafkaAdmin) {
			ctx, topic, all := expect.Context(t), testbed.Topic(t, b, 2), orders(5001, 200, settings != "?acks=leader")
			s := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t)
			expect.Must(s.Send(ctx, all[0]))(t)
			admin.LimitMessages(topic, 20_000)
			for _, m := range all[1:] {
				expect.OK(t, s.SendAsync(ctx, m, nil))
			}
			expect.OK(t, s.Flush(ctx))
			expectOrders(t, b, topic, len(all))

			large := orders(1, 30_000, true)[0]
			_, err := s.Send(ctx, large)
			expect.Is(t, err, broker.ErrTooLarge)
			expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
			admin.LimitMessages(topic, 40_000)
			expect.Eventually(t, "the raised limit holds", func() bool { _, err := s.Send(ctx, large); return err == nil })
		})
	}
}

func TestATransactionFollowsALoweredLimit(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	topic, all := testbed.Topic(t, b, 2), orders(5001, 200, true)
	s := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t)
	p := testbed.Closing(t, expect.Must(sender.NewTransactions(ctx, b, sender.TxConfig{ID: testbed.Name()}))(t))
	send := func(messages []sender.Message, result error) error {
		return p.Do(ctx, func(tx *sender.Tx) error {
			for _, m := range messages {
				expect.OK(t, s.SendIn(ctx, tx, m))
			}
			return result
		})
	}
	expect.OK(t, send(all[:1], nil))
	testbed.Admin(t, url).LimitMessages(topic, 20_000)
	changedMind := errors.New("rolled back")
	expect.Is(t, send(all[1:], changedMind), changedMind)
	expect.OK(t, send(all[1:], nil))
	expect.Is(t, send(orders(3, 30_000, true), nil), broker.ErrTooLarge)
	expectOrders(t, b, topic, len(all))
}

func TestALimitIsLearnedWithoutTheRightToReadIt(t *testing.T) {
	t.Parallel()
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.BrokerConfigs(map[string]string{"message.max.bytes": "20000"})))(t)
	t.Cleanup(cluster.Close)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	for _, scheme := range []string{"kafka://", "kafkago://"} {
		b := testbed.Open(t, scheme+cluster.ListenAddrs()[0])
		topic := testbed.Topic(t, b, 1)
		s := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t)
		expect.Must(s.SendBatch(expect.Context(t), orders(300, 2000, true)))(t)
		expectOrders(t, b, topic, 300)
		_, err := s.Send(expect.Context(t), orders(1, 30_000, true)[0])
		expect.Is(t, err, broker.ErrTooLarge)
	}
}

// measuring notes the largest request on its connection.
type measuring struct {
	net.Conn
	left    int // of the current request
	largest *atomic.Int64
}

func (m *measuring) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if m.left == 0 {
			m.left = 4 + int(binary.BigEndian.Uint32(rest))
			m.largest.Store(max(m.largest.Load(), int64(m.left)))
		}
		n := min(m.left, len(rest))
		m.left, rest = m.left-n, rest[n:]
	}
	return m.Conn.Write(p)
}

func TestRequestsStayWithinTheLimit(t *testing.T) {
	t.Parallel()
	const limit = 100_000
	url := testbed.KafkaURL(t)
	for name, url := range map[string]string{"kafka": url, "kafkago": kafkagotest.URL(url)} {
		t.Run(name, func(t *testing.T) {
			var largest atomic.Int64
			ctx, cfg := expect.Context(t), kafkagotest.Config(t, url).Config
			cfg.MaxMessageBytes = limit
			cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return &measuring{Conn: conn, largest: &largest}, err
			}
			b := expect.Must(kafkagotest.OpenEither(t, url, cfg))(t)
			s := expect.Must(sender.New(b, sender.Config{Topic: testbed.Topic(t, b, 8)}))(t)
			expect.Must(s.SendBatch(ctx, orders(2000, 2000, true)))(t)
			expect.Must(s.SendBatch(ctx, orders(20_000, 10, true)))(t)
			if got := largest.Load(); got > limit || got < limit/10 {
				t.Fatal("the largest request took", got, "bytes")
			}
			_, err := s.Send(ctx, orders(1, limit-250, true)[0])
			expect.OK(t, err)
		})
	}
}

func TestOnlyTheKeylessMessageFailsOnACompactedTopic(t *testing.T) {
	t.Parallel()
	expect.Env(t, testbed.KafkaEnv)
	for _, settings := range []string{"", "?compression=lz4"} {
		onBoth(t, settings, func(t *testing.T, b broker.Broker, admin testbed.KafkaAdmin) {
			ctx, topic, all := expect.Context(t), testbed.Name(), orders(200, 100, true)
			expect.Must(admin.CreateTopic(ctx, 1, 1, map[string]*string{"cleanup.policy": new("compact")}, topic))(t)
			expect.OK(t, broker.CreateTopic(ctx, b, broker.Topic{Name: topic}))
			all[117].Key = nil
			results, err := expect.Must(sender.New(b, sender.Config{Topic: topic}))(t).SendBatch(ctx, all)
			for _, want := range []string{"1 not stored, 0 unknown", "message 117", "with no key", "ompacted topic"} {
				expect.Says(t, err, want)
			}
			expect.Says(t, results[117].Err, fmt.Sprint(len(all[117].Value), " bytes"))
			expectOrders(t, b, topic, 199)
		})
	}
}
