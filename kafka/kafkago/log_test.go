package kafkago_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// readFrom returns partition 0 from an offset to its end, which it fails to reach if the reader sticks.
func readFrom(t *testing.T, b broker.Broker, topic string, from int64) (messages []broker.Message) {
	t.Helper()
	ctx, p := expect.Context(t), broker.Partition{Topic: topic}
	end := expect.Must(b.Bounds(ctx, topic))(t)[p].End
	r := expect.Must(b.Subscribe(ctx, broker.Subscription{Partitions: []broker.Partition{p}, Start: broker.Offsets{p: from}}))(t)
	defer r.Close(ctx)
	for from < end {
		for _, chunk := range expect.Must(r.Fetch(ctx, time.Second))(t).Chunks {
			messages, from = append(messages, chunk.Messages...), chunk.Next
		}
	}
	return messages
}

func admin(t *testing.T, url string) *kadm.Client { return kadm.NewClient(testbed.KafkaClient(t, url)) }

func topicWith(t *testing.T, url string, settings map[string]*string) string {
	name := testbed.Name()
	expect.Must(admin(t, url).CreateTopic(expect.Context(t), 1, 1, settings, name))(t)
	expect.OK(t, broker.CreateTopic(expect.Context(t), open(t, url), broker.Topic{Name: name})) // waits for the leader
	return name
}

func fake(t *testing.T, opts ...kfake.Opt) (cluster *kfake.Cluster, url string) {
	cluster = expect.Must(kfake.NewCluster(opts...))(t)
	t.Cleanup(cluster.Close)
	return cluster, "kafka://" + strings.Join(cluster.ListenAddrs(), ",")
}

// interleave has a producer for each codec write transactions across one another's. It returns
// what was committed, in order. The last thing in the log is a rollback's marker.
func interleave(t *testing.T, url, topic string, key func(*rand.Rand) []byte) (committed []*kgo.Record) {
	ctx, random := expect.Context(t), rand.New(rand.NewPCG(7, 7))
	var clients []*kgo.Client
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		clients = append(clients, testbed.KafkaClient(t, url,
			kgo.TransactionalID(testbed.Name()), kgo.ProducerBatchCompression(codec), kgo.DefaultProduceTopic(topic)))
	}
	pending := make([][]*kgo.Record, len(clients))
	write := func(i int) {
		if len(pending[i]) == 0 {
			expect.OK(t, clients[i].BeginTransaction())
		}
		batch := make([]*kgo.Record, 1+random.IntN(3))
		for n := range batch {
			batch[n] = &kgo.Record{Key: key(random), Value: fmt.Appendf(nil, "%0300d", random.Uint64())}
		}
		expect.OK(t, clients[i].ProduceSync(ctx, batch...).FirstErr())
		pending[i] = append(pending[i], batch...)
	}
	end := func(i int, commit bool) {
		expect.OK(t, clients[i].EndTransaction(ctx, kgo.TransactionEndTry(commit)))
		if commit {
			committed = append(committed, pending[i]...)
		}
		pending[i] = nil
	}
	for range 70 {
		if i := random.IntN(len(clients)); len(pending[i]) > 0 && random.IntN(2) == 0 {
			end(i, random.IntN(2) == 0)
		} else {
			write(i)
		}
	}
	for i := range slices.Backward(clients) {
		write(i)
		end(i, i > 0)
	}
	// The markers are written after the answer.
	expect.Eventually(t, "no transaction is open", func() bool {
		a := admin(t, url)
		return expect.Must(a.ListCommittedOffsets(ctx, topic))(t)[topic][0].Offset == expect.Must(a.ListEndOffsets(ctx, topic))(t)[topic][0].Offset
	})
	slices.SortFunc(committed, func(a, b *kgo.Record) int { return int(a.Offset - b.Offset) })
	return committed
}

func valuesFrom(records []*kgo.Record, from int64) (values []string) {
	for _, r := range records {
		if r.Offset >= from {
			values = append(values, string(r.Value))
		}
	}
	return values
}

func TestInterleavedTransactionsShowOnlyWhatWasCommitted(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	whole, piecemeal := open(t, url), open(t, url+"?fetch_partition_bytes=500")
	topic := testbed.Topic(t, whole, 1)
	committed := interleave(t, url, topic, func(*rand.Rand) []byte { return nil })
	end := expect.Must(whole.Bounds(expect.Context(t), topic))(t)[broker.Partition{Topic: topic}].End
	for from := range end {
		expect.Equal(t, testbed.Values(readFrom(t, whole, topic, from)), valuesFrom(committed, from))
	}
	expect.Equal(t, testbed.Values(readFrom(t, piecemeal, topic, 0)), valuesFrom(committed, 0))
}

func TestACompactedLogIsReadToItsEnd(t *testing.T) {
	t.Parallel()
	url, compact := os.Getenv(testbed.KafkaEnv), func() {} // real Kafka does it within 15 s
	if url == "" {
		var cluster *kfake.Cluster
		cluster, url = fake(t, kfake.NumBrokers(1))
		compact = cluster.Compact
	}
	topic := topicWith(t, url, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("50"), "min.cleanable.dirty.ratio": new("0.001"),
	})
	b := open(t, url+"?fetch_partition_bytes=100")
	committed := interleave(t, url, topic, func(r *rand.Rand) []byte { return []byte{byte(r.IntN(9))} })
	newest := map[string]*kgo.Record{}
	for _, r := range committed {
		newest[string(r.Key)] = r
	}
	kept := slices.DeleteFunc(committed, func(r *kgo.Record) bool { return newest[string(r.Key)] != r })
	read := func(from int64) []string {
		return testbed.Values(slices.DeleteFunc(readFrom(t, b, topic, from), func(m broker.Message) bool { return m.Value == nil }))
	}
	expect.Eventually(t, "the log is compacted", func() bool {
		time.Sleep(200 * time.Millisecond)
		testbed.Put(t, b, broker.Message{Topic: topic, Key: []byte("starts a new segment")})
		compact()
		return len(read(0)) <= len(kept)
	})
	for from := int64(0); from < kept[len(kept)-1].Offset+3; from += 3 {
		expect.Equal(t, read(from), valuesFrom(kept, from))
	}
}

func TestAnOpenTransactionHoldsBackWhatFollowsIt(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b := open(t, url)
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "before")
	other := testbed.KafkaClient(t, url, kgo.TransactionalID(testbed.Name()))
	expect.OK(t, other.BeginTransaction())
	expect.OK(t, other.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("open")}).FirstErr())
	testbed.PutValues(t, b, topic, 0, "after")
	expect.Equal(t, testbed.Values(readFrom(t, b, topic, 0)), []string{"before"})

	expect.OK(t, other.EndTransaction(ctx, kgo.TryAbort))
	expect.Eventually(t, "the marker is there", func() bool { return len(readFrom(t, b, topic, 0)) > 1 })
	expect.Equal(t, testbed.Values(readFrom(t, b, topic, 0)), []string{"before", "after"})
}

func TestAnotherClientReadsEachCodec(t *testing.T) {
	t.Parallel()
	url, value := testbed.KafkaURL(t), strings.Repeat("order ", 50_000)
	for id, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		b := open(t, url+"?acks=leader&compression="+codec)
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, value)
		record := testbed.KafkaClient(t, url, kgo.ConsumeTopics(topic)).PollFetches(expect.Context(t)).Records()[0]
		expect.Equal(t, int(record.Attrs.CompressionType()), id)
		expect.Equal(t, []string{string(record.Value)}, testbed.Values(readFrom(t, b, topic, 0)))
	}
}

func TestTheServersAppendTimeWins(t *testing.T) {
	t.Parallel()
	url := expect.Env(t, testbed.KafkaEnv)
	b, old := open(t, url), time.Now().Add(-time.Hour)
	m := broker.Message{Topic: topicWith(t, url, map[string]*string{"message.timestamp.type": new("LogAppendTime")}), Time: old}
	expect.OK(t, send(t, b, &m))
	if read := readFrom(t, b, m.Topic, 0)[0].Time; !read.Equal(m.Time) || read.Sub(old) < time.Minute {
		t.Fatalf("sent with %v, reported with %v, read with %v", old, m.Time, read)
	}
}

func TestAStartPastTheEndReadsFromTheOldestKept(t *testing.T) {
	t.Parallel()
	ctx, url, group := expect.Context(t), testbed.KafkaURL(t), testbed.Name()
	b := open(t, url)
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, testbed.Numbers(0, 6)...)
	testbed.Admin(t, url).DeleteBefore(broker.Partition{Topic: topic}, 4)
	expect.OK(t, b.Commit(ctx, group, broker.Offsets{{Topic: topic}: 500}))
	w := watch(t, b, broker.Subscription{Topics: []string{topic}, Group: group})
	w.expect("4", "5")
	expect.OK(t, w.commit())
	expect.Equal(t, expect.Must(b.Committed(ctx, group, topic))(t), broker.Offsets{{Topic: topic}: 6})
}
