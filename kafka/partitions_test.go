package kafka_test

import (
	"fmt"
	"hash/fnv"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestHashesAgreeWithFranzGo(t *testing.T) {
	java := kgo.StickyKeyPartitioner(nil).ForTopic("")
	sarama := kgo.SaramaCompatHasher(func(key []byte) uint32 { h := fnv.New32a(); h.Write(key); return h.Sum32() })
	rapid.Check(t, func(t *rapid.T) {
		key, n := append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "key")...), rapid.IntRange(1, 1000).Draw(t, "partitions")
		if got, want := broker.Murmur2.Partition(key, int32(n)), java.Partition(&kgo.Record{Key: key}, n); int(got) != want {
			t.Fatalf("murmur2 gives %d, want %d", got, want)
		}
		if got, want := broker.FNV1a.Partition(key, int32(n)), sarama(key, n); int(got) != want {
			t.Fatalf("FNV-1a gives %d, want %d", got, want)
		}
	})
}

// kcat is librdkafka, which can also hash as the Java client and Sarama do.
func TestKeysLandWhereAnotherVendorsClientPutsThem(t *testing.T) {
	expect.Program(t, "kcat")
	t.Parallel()
	url := testbed.KafkaURL(t)
	b := testbed.Open(t, url)
	keys := []string{"a", "ab", "abc", "0001", "Müller", "注文-7"}
	for i := range 200 {
		keys = append(keys, fmt.Sprintf("Y%d", i*i*i))
	}
	for hash, partitioner := range map[broker.KeyHash]string{"": "murmur2_random", broker.CRC32: "consistent_random", broker.FNV1a: "fnv1a_random"} {
		topic := testbed.Topic(t, b, 12)
		kcat := exec.CommandContext(expect.Context(t), "kcat", "-P", "-b", strings.TrimPrefix(url, "kafka://"), "-t", topic, "-K", "|", "-X", "partitioner="+partitioner)
		kcat.Stdin = strings.NewReader(strings.Join(keys, "|theirs\n") + "|theirs\n")
		if out, err := kcat.CombinedOutput(); err != nil {
			t.Fatalf("kcat: %v\n%s", err, out)
		}
		theirs := testbed.ReadAll(t, b, topic)
		expect.Equal(t, len(theirs), len(keys))

		s := expect.Must(sender.New(b, sender.Config{Topic: topic, Hash: hash}))(t)
		for _, m := range theirs {
			if ours := expect.Must(s.Send(expect.Context(t), sender.Message{Key: m.Key}))(t); ours.Partition != m.Partition {
				t.Fatalf("%s: key %s went to %d, and kcat's to %d", partitioner, m.Key, ours.Partition, m.Partition)
			}
		}
	}
}
