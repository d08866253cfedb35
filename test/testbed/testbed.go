// Package testbed gives a test its broker: the embedded one, or a real one
// that the environment names.
package testbed

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
)

// The variables that hold the URLs of real servers.
const (
	KafkaEnv       = "WAYBILL_TEST_KAFKA"
	KafkaMutualEnv = "WAYBILL_TEST_KAFKA_MUTUAL"
	KafkaLoginEnv  = "WAYBILL_TEST_KAFKA_LOGIN"
)

// KafkaURL returns real Kafka if there is one, and otherwise the embedded broker.
func KafkaURL(t testing.TB) string {
	if url := os.Getenv(KafkaEnv); url != "" {
		return url
	}
	return Embedded(t).URL()
}

// Embedded starts a broker that ends with the test.
func Embedded(t testing.TB) *embedded.Server {
	t.Helper()
	server := expect.Must(embedded.Start(embedded.Config{}))(t)
	t.Cleanup(server.Close)
	return server
}

// Network returns a network that the test can break, and that ends with it.
func Network(t testing.TB) *faultnet.Net {
	network := faultnet.New()
	t.Cleanup(network.Close)
	return network
}

// Open connects to url until the test ends.
func Open(t testing.TB, url string) broker.Broker {
	t.Helper()
	return Closing(t, expect.Must(broker.Open(expect.Context(t), url))(t))
}

// Closing closes c when the test ends. Tests that care how that goes close it themselves.
func Closing[C interface{ Close(context.Context) error }](t testing.TB, c C) C {
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 2*time.Second)
		defer cancel()
		_ = c.Close(ctx)
	})
	return c
}

// Name returns a name that no other test has.
func Name() string { return "t" + strings.ToLower(rand.Text()[:12]) }

// Topic creates a topic of the test's own.
func Topic(t testing.TB, b broker.Broker, partitions int) string {
	t.Helper()
	name := Name()
	expect.OK(t, broker.CreateTopic(expect.Context(t), b, broker.Topic{Name: name, Partitions: partitions}))
	return name
}

// Put stores the messages, each in its own Topic and Partition, and waits for that.
func Put(t testing.TB, b broker.Broker, messages ...broker.Message) {
	t.Helper()
	results := make(chan error, len(messages))
	for _, m := range messages {
		b.Produce(&m, broker.Route{Partition: new(m.Partition)}, func(err error) { results <- err })
	}
	for range messages {
		expect.OK(t, expect.Receive(t, results))
	}
}

// PutValues stores a message for each value in one partition.
func PutValues(t testing.TB, b broker.Broker, topic string, partition int32, values ...string) {
	t.Helper()
	Put(t, b, Messages(topic, partition, values...)...)
}

// Messages returns a message for each value.
func Messages(topic string, partition int32, values ...string) []broker.Message {
	messages := make([]broker.Message, len(values))
	for i, value := range values {
		messages[i] = broker.Message{Topic: topic, Partition: partition, Value: []byte(value)}
	}
	return messages
}

// Numbers returns the numbers from from to to-1, as text.
func Numbers(from, to int) []string {
	var numbers []string
	for i := from; i < to; i++ {
		numbers = append(numbers, fmt.Sprint(i))
	}
	return numbers
}

// Values returns the messages' values as text.
func Values(messages []broker.Message) []string {
	var values []string
	for _, m := range messages {
		values = append(values, string(m.Value))
	}
	return values
}

// ReadAll returns what the topic holds now, in order per partition.
func ReadAll(t testing.TB, b broker.Broker, topic string) (messages []broker.Message) {
	t.Helper()
	ctx := expect.Context(t)
	left := expect.Must(b.Bounds(ctx, topic))(t)
	r := expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{topic}}))(t)
	defer r.Close(ctx)
	for {
		for p, bounds := range left {
			if bounds.First >= bounds.End {
				delete(left, p)
			}
		}
		if len(left) == 0 {
			return messages
		}
		for _, chunk := range expect.Must(r.Fetch(ctx, time.Second))(t).Chunks {
			messages = append(messages, chunk.Messages...)
			left[chunk.Lease.Partition] = broker.Bounds{First: chunk.Next, End: left[chunk.Lease.Partition].End}
		}
	}
}
