package fetch_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka/internal/records"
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

func TestMemoryIsBoundedInUnpackedBytes(t *testing.T) {
	const partitions, count, size = 24, 100, 100_000
	ctx, url := expect.Within(t, 3*expect.Patience), testbed.KafkaURL(t)
	topic := testbed.Topic(t, testbed.Open(t, url), partitions)
	messages := make([]*broker.Message, count)
	for i := range messages {
		messages[i] = &broker.Message{Value: make([]byte, size), Time: time.Now()}
		rand.Read(messages[i].Value[:size/110])
	}
	batch := expect.Must(records.Append(nil, messages, compress.Zstd.Codec()))(t)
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
			if t.Logf("%s: %s MB", url, out); err != nil || unreadable != nil || megabytes > 150 {
				t.Fatalf("%s, %d more batches a partition: %s MB: %v", url, batches, out, err)
			}
		}
	}
}
