package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestConformanceWithTheLeadersAckAndSmallFetches(t *testing.T) {
	t.Parallel()
	conform(t, testbed.KafkaURL(t)+"?acks=leader&fetch_max_bytes=100000&fetch_partition_bytes=20000")
}

func TestSettingsReachTheWire(t *testing.T) {
	t.Parallel()
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")))(t)
	t.Cleanup(cluster.Close)
	seen := func(key kmsg.Key) <-chan kmsg.Request {
		first := make(chan kmsg.Request, 1)
		cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			select {
			case first <- request:
			default:
			}
			return nil, nil, false
		})
		return first
	}
	produces, fetches := seen(kmsg.Produce), seen(kmsg.Fetch)
	b := testbed.Open(t, "kafka://"+cluster.ListenAddrs()[0]+
		"?acks=leader&request_timeout=7s&fetch_min_bytes=2&fetch_max_bytes=2000000&fetch_partition_bytes=3000&rack=east")
	testbed.PutValues(t, b, "orders", 0, strings.Repeat("larger than a fetch", 500))
	expect.Equal(t, len(testbed.ReadAll(t, b, "orders")), 1)

	produce, fetch := expect.Receive(t, produces).(*kmsg.ProduceRequest), expect.Receive(t, fetches).(*kmsg.FetchRequest)
	expect.Equal(t, []int32{int32(produce.Acks), produce.TimeoutMillis}, []int32{1, 7000})
	expect.Equal(t, []int32{fetch.MinBytes, fetch.MaxBytes, fetch.Topics[0].Partitions[0].PartitionMaxBytes}, []int32{2, 2_000_000, 3000})
	expect.Equal(t, fetch.Rack, "east")
}

func TestWithoutIdempotenceOnlyAskedForRetriesDouble(t *testing.T) {
	t.Parallel()
	for query, want := range map[string]struct {
		outcome broker.Outcome
		copies  int
	}{
		"?disable_idempotence=true":           {broker.Unknown, 1},
		"?disable_idempotence=true&retries=1": {broker.Stored, 2},
		"?retries=0":                          {broker.Stored, 1},
	} {
		t.Run(query, func(t *testing.T) {
			b, network := testbed.FaultyKafka(t, testbed.KafkaURL(t)+query)
			topic, value := testbed.Topic(t, b, 1), []byte("an order whose reply is lost")
			testbed.PutValues(t, b, topic, 0, "first")
			network.LoseReplyTo(value)
			s := testbed.Closing(t, expect.Must(sender.New(b, sender.Config{Topic: topic}))(t))
			_, err := s.Send(expect.Context(t), sender.Message{Value: value})
			expect.Equal(t, broker.OutcomeOf(err), want.outcome)
			expect.Equal(t, len(testbed.ReadAll(t, b, topic))-1, want.copies)
		})
	}
}

func TestATransactionIsNotWeakenedByTheLeadersAck(t *testing.T) {
	t.Parallel()
	ctx, value := expect.Context(t), []byte("an order whose reply is lost")
	b, network := testbed.FaultyKafka(t, testbed.KafkaURL(t)+"?acks=leader&retries=1")
	topic := testbed.Topic(t, b, 1)
	s := testbed.Closing(t, expect.Must(sender.New(b, sender.Config{Topic: topic}))(t))
	transactions := testbed.Closing(t, expect.Must(sender.NewTransactions(ctx, b, sender.TxConfig{ID: testbed.Name(), Concurrency: 1}))(t))
	network.LoseReplyTo(value)
	expect.OK(t, transactions.Do(ctx, func(tx *sender.Tx) error { return s.SendIn(ctx, tx, sender.Message{Value: value}) }))
	expect.Eventually(t, "the commit shows", func() bool { return len(testbed.ReadAll(t, b, topic)) > 0 })
	expect.Equal(t, []int{network.Lost(), len(testbed.ReadAll(t, b, topic))}, []int{1, 1})
}

func TestAStaticMemberKeepsItsPlaceAndPosition(t *testing.T) {
	t.Parallel()
	ctx, url, group := expect.Context(t), testbed.KafkaURL(t), testbed.Name()
	b := testbed.Open(t, url+"?instance_id=replica-1")
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a", "b")
	for _, want := range []string{"a", "b"} {
		c := expect.Must(consumer.Open(ctx, b, consumer.Config{
			Topics: []string{topic}, Group: group, Commit: consumer.Manual, Batch: consumer.Limits{MaxMessages: 1, Timeout: new(expect.Patience)},
		}))(t)
		batch := expect.Must(c.Poll(ctx))(t)
		expect.Equal(t, testbed.Values(batch.Messages), []string{want})
		expect.OK(t, batch.Commit(ctx))
		expect.OK(t, c.Close(ctx))
	}
	members := expect.Must(kadm.NewClient(testbed.KafkaClient(t, url)).DescribeGroups(ctx, group))(t)[group].Members
	expect.Equal(t, len(members), 1)
	expect.Equal(t, *members[0].InstanceID, "replica-1")
}

func TestDefaultsAreSafeAndStable(t *testing.T) {
	cfg := expect.Must(kafka.Config{Brokers: []string{"localhost"}, SessionTimeout: 900 * time.Millisecond}.WithDefaults())(t)
	cfg = expect.Must(cfg.WithDefaults())(t)
	expect.Equal(t, []any{cfg.Acks, cfg.DisableIdempotence, cfg.Retries == nil, cfg.HeartbeatInterval}, []any{kafka.AllReplicas, false, true, 300 * time.Millisecond})
}

func TestBadSettingsAreNamed(t *testing.T) {
	for query, want := range map[string]string{
		"acks=0":                     `acks "0" is not one of [all leader]`,
		"retries=-1":                 "retries is negative",
		"request_timeout=-1s":        "negative",
		"heartbeat_interval=45s":     "misses the session time-out",
		"fetch_max_bytes=2147483648": "fetch",
	} {
		cfg, err := kafka.ConfigFromURL(expect.Must(broker.ParseURL("kafka://localhost?" + query))(t))
		if err == nil {
			_, err = cfg.WithDefaults()
		}
		expect.Says(t, err, want)
	}
}
