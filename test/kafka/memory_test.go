// Package kafka_test has the tests that span both Kafka backends or need SQL. They are
// here so that kafka-go and SQLite stay out of the go.sum of those who import package kafka.
package kafka_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

// readerEnv makes the test's program a reader of "URL TOPIC" that prints its memory.
const readerEnv = "WAYBILL_TEST_READER"

func TestMain(m *testing.M) {
	url, topic, isReader := strings.Cut(os.Getenv(readerEnv), " ")
	if !isReader {
		goleak.VerifyTestMain(m)
		return
	}
	if err := read50(url, topic); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func read50(url, topic string) error {
	ctx, cancel := context.WithTimeout(context.Background(), expect.Patience)
	defer cancel()
	b, err := broker.Open(ctx, url)
	if err != nil {
		return err
	}
	cfg := consumer.Config{Topics: []string{topic}, Batch: consumer.Limits{MaxMessages: 50, Timeout: new(expect.Patience)}}
	return consumer.Once(ctx, b, cfg, func(_ context.Context, batch *consumer.Batch) error {
		if len(batch.Messages) != 50 {
			return fmt.Errorf("read %d messages", len(batch.Messages))
		}
		time.Sleep(time.Second) // for the reader to get as far ahead as it will
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		fmt.Print(memory.Sys >> 20)
		return nil
	})
}

// zstdBatch returns one record batch of count values, each of which is mostly zeros.
func zstdBatch(t *testing.T, count, size int) []byte {
	var records []byte
	for i := range count {
		record := kmsg.Record{OffsetDelta: int32(i), Value: make([]byte, size)}
		rand.Read(record.Value[:size/110])
		record.Length = int32(len(record.AppendTo(nil)) - 1) // without the length itself, which is one byte while it is 0
		records = record.AppendTo(records)
	}
	const zstdCodec, lengthEnd, checksumEnd = 4, 12, 21
	now := time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: zstdCodec, LastOffsetDelta: int32(count - 1), FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, NumRecords: int32(count),
		Records: expect.Must(zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)))(t).EncodeAll(records, nil),
	}
	encoded := batch.AppendTo(nil)
	batch.Length, batch.CRC = int32(len(encoded)-lengthEnd), int32(crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}

func TestMemoryIsBoundedInUnpackedBytes(t *testing.T) {
	const partitions, count, size = 24, 100, 100_000
	ctx, url := expect.Within(t, 3*expect.Patience), testbed.KafkaURL(t)
	topic := testbed.Topic(t, testbed.Open(t, url), partitions)
	batch := zstdBatch(t, count, size)
	if ratio := count * size / len(batch); ratio < 100 {
		t.Fatalf("the batch unpacks only %d to 1", ratio)
	}
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 9) // which names topics
	client := testbed.KafkaClient(t, url, kgo.MaxVersions(versions))
	fill := func(batches int) {
		for id := range int32(partitions * batches) {
			request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
				Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: id % partitions, Records: slices.Clone(batch)}},
			}}}
			expect.OK(t, kerr.ErrorForCode(expect.Must(request.RequestWith(ctx, client))(t).Topics[0].Partitions[0].ErrorCode))
		}
	}

	for _, batches := range []int{1, 9} { // 240 MB unpacked, and then ten times that
		fill(batches)
		for _, url := range []string{url, kafkagotest.URL(url)} {
			reader := exec.CommandContext(ctx, os.Args[0])
			reader.Env = append(os.Environ(), readerEnv+"="+url+" "+topic)
			out, err := reader.Output()
			megabytes, unreadable := strconv.Atoi(string(out))
			t.Logf("%s: %s MB", url, out)
			if err != nil || unreadable != nil || megabytes > 150 {
				t.Fatalf("%s, %d more batches a partition: %s MB: %v", url, batches, out, err)
			}
		}
	}
}
