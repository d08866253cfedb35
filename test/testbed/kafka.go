package testbed

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/faultnet"
	"github.com/waybill-go/waybill/test/kafkaserver"
)

// FaultyKafka connects to the Kafka at url through a network that the test can break.
func FaultyKafka(t testing.TB, url string) (*kafka.Broker, *faultnet.Net) {
	t.Helper()
	cfg := expect.Must(kafka.ConfigFromURL(expect.Must(broker.ParseURL(url))(t)))(t)
	network := Network(t)
	cfg.Dial = network.Dial
	return Closing(t, expect.Must(kafka.Open(expect.Context(t), cfg))(t)), network
}

// KafkaClient returns a bare client, for what Waybill doesn't do.
func KafkaClient(t testing.TB, url string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	seeds := strings.Split(expect.Must(broker.ParseURL(url))(t).Host, ",")
	client := expect.Must(kgo.NewClient(append(opts, kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(10*time.Millisecond))...))(t)
	t.Cleanup(client.Close)
	return client
}

// Transact writes the values to partition 0 in one transaction, and commits it or rolls it back.
func Transact(t testing.TB, url, topic string, commit bool, values ...string) {
	t.Helper()
	OpenTransaction(t, url, topic, values...)(commit)
}

// OpenTransaction is Transact that leaves the end to the caller.
func OpenTransaction(t testing.TB, url, topic string, values ...string) (end func(commit bool)) {
	t.Helper()
	ctx := expect.Context(t)
	client := KafkaClient(t, url, kgo.TransactionalID(Name()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	expect.OK(t, client.BeginTransaction())
	for _, value := range values {
		expect.OK(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	}
	return func(commit bool) { expect.OK(t, client.EndTransaction(ctx, kgo.TransactionEndTry(commit))) }
}

// RestartableKafka starts a server of the test's own: real Kafka if its jars are
// there, and otherwise the embedded broker. restart stops it, calls meanwhile,
// and starts it again on the same data.
func RestartableKafka(t testing.TB) (url string, restart func(meanwhile func())) {
	t.Helper()
	dir := t.TempDir()
	if os.Getenv(KafkaEnv) != "" && os.Getenv(kafkaserver.LibsEnv) != "" {
		ctx := context.WithoutCancel(t.Context())
		server := expect.Must(kafkaserver.Start(ctx, dir))(t)
		t.Cleanup(server.Kill)
		return server.URL(), func(meanwhile func()) {
			server.Kill()
			meanwhile()
			expect.OK(t, server.Resume(ctx))
		}
	}
	server := expect.Must(embedded.Start(embedded.Config{DataDir: dir}))(t)
	t.Cleanup(func() { server.Close() })
	address := server.Addr()
	return server.URL(), func(meanwhile func()) {
		server.Close()
		meanwhile()
		server = expect.Must(embedded.Start(embedded.Config{DataDir: dir, Listen: address}))(t)
	}
}
