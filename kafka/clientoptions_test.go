package kafka_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"iter"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

type pool struct{}

func (pool) GetRecords(n int) []kgo.Record { return make([]kgo.Record, n) }
func (pool) PutRecords([]kgo.Record)       {}

func allowedOptions(t *testing.T) map[string]kgo.Opt {
	compressor := expect.Must(kgo.DefaultCompressor(kgo.GzipCompression().WithLevel(9)))(t)
	return map[string]kgo.Opt{
		"SoftwareNameAndVersion":     kgo.SoftwareNameAndVersion("shop", "1.0"),
		"WithLogger":                 kgo.WithLogger(kgo.BasicLogger(io.Discard, kgo.LogLevelDebug, nil)),
		"ConnIdleTimeout":            kgo.ConnIdleTimeout(7 * time.Second),
		"MinVersions":                kgo.MinVersions(kversion.V0_11_0()),
		"WithHooks":                  kgo.WithHooks(new(requestCounter)),
		"OnRebootstrapRequired":      kgo.OnRebootstrapRequired(func() ([]string, error) { return nil, nil }),
		"DisableClientMetrics":       kgo.DisableClientMetrics(),
		"AlwaysRetryEOF":             kgo.AlwaysRetryEOF(),
		"WithCompressor":             kgo.WithCompressor(compressor),
		"ProducerOnDataLossDetected": kgo.ProducerOnDataLossDetected(func(string, int32) {}),
	}
}

func refusedOptions() map[string]kgo.Opt {
	type offsets = map[string]map[int32]kgo.Offset
	onPartitions := func(context.Context, *kgo.Client, map[string][]int32) {}
	return map[string]kgo.Opt{
		"ClientID":                            kgo.ClientID("a"),
		"WithContext":                         kgo.WithContext(context.Background()),
		"RequestTimeoutOverhead":              kgo.RequestTimeoutOverhead(7 * time.Second),
		"Dialer":                              kgo.Dialer(new(net.Dialer).DialContext),
		"DialTimeout":                         kgo.DialTimeout(7 * time.Second),
		"DialTLSConfig":                       kgo.DialTLSConfig(new(tls.Config)),
		"DialTLS":                             kgo.DialTLS(),
		"SeedBrokers":                         kgo.SeedBrokers("127.0.0.1:1"),
		"MaxVersions":                         kgo.MaxVersions(kversion.Stable()),
		"RetryBackoffFn":                      kgo.RetryBackoffFn(func(int) time.Duration { return 0 }),
		"RequestRetries":                      kgo.RequestRetries(7000),
		"RetryTimeout":                        kgo.RetryTimeout(7 * time.Second),
		"RetryTimeoutFn":                      kgo.RetryTimeoutFn(func(int16) time.Duration { return 0 }),
		"AllowAutoTopicCreation":              kgo.AllowAutoTopicCreation(),
		"BrokerMaxWriteBytes":                 kgo.BrokerMaxWriteBytes(200 << 20),
		"BrokerMaxReadBytes":                  kgo.BrokerMaxReadBytes(200 << 20),
		"MaxDecompressBatchBytes":             kgo.MaxDecompressBatchBytes(200 << 20),
		"MetadataMaxAge":                      kgo.MetadataMaxAge(7 * time.Second),
		"MetadataMinAge":                      kgo.MetadataMinAge(time.Second),
		"SASL":                                kgo.SASL(plain.Auth{}.AsMechanism()),
		"WithPools":                           kgo.WithPools(pool{}),
		"ConcurrentTransactionsBackoff":       kgo.ConcurrentTransactionsBackoff(7 * time.Second),
		"ConsiderMissingTopicDeletedAfter":    kgo.ConsiderMissingTopicDeletedAfter(7 * time.Second),
		"UserMetricsFn":                       kgo.UserMetricsFn(func() iter.Seq[kgo.Metric] { return nil }),
		"DefaultProduceTopic":                 kgo.DefaultProduceTopic("a"),
		"DefaultProduceTopicAlways":           kgo.DefaultProduceTopicAlways(),
		"RequiredAcks":                        kgo.RequiredAcks(kgo.AllISRAcks()),
		"DisableIdempotentWrite":              kgo.DisableIdempotentWrite(),
		"AllowIdempotentProduceCancellation":  kgo.AllowIdempotentProduceCancellation(),
		"MaxProduceRequestsInflightPerBroker": kgo.MaxProduceRequestsInflightPerBroker(7000),
		"ProducerBatchCompression":            kgo.ProducerBatchCompression(kgo.SnappyCompression()),
		"ProducerBatchMaxBytes":               kgo.ProducerBatchMaxBytes(7000),
		"ProducerBatchMaxBytesFn":             kgo.ProducerBatchMaxBytesFn(func(string) int32 { return 2000 }),
		"MaxBufferedRecords":                  kgo.MaxBufferedRecords(7000),
		"MaxBufferedBytes":                    kgo.MaxBufferedBytes(7000),
		"RecordPartitioner":                   kgo.RecordPartitioner(kgo.ManualPartitioner()),
		"RackAwarePartitioning":               kgo.RackAwarePartitioning(),
		"ProduceRequestTimeout":               kgo.ProduceRequestTimeout(7 * time.Second),
		"RecordRetries":                       kgo.RecordRetries(7000),
		"UnknownTopicRetries":                 kgo.UnknownTopicRetries(7000),
		"StopProducerOnDataLossDetected":      kgo.StopProducerOnDataLossDetected(),
		"ProducerLinger":                      kgo.ProducerLinger(7 * time.Second),
		"ManualFlushing":                      kgo.ManualFlushing(),
		"StreamingCompression":                kgo.StreamingCompression(),
		"RecordDeliveryTimeout":               kgo.RecordDeliveryTimeout(7 * time.Second),
		"TransactionalID":                     kgo.TransactionalID("a"),
		"TransactionTimeout":                  kgo.TransactionTimeout(7 * time.Second),
		"FetchMaxWait":                        kgo.FetchMaxWait(7 * time.Second),
		"FetchMaxBytes":                       kgo.FetchMaxBytes(7000),
		"FetchMinBytes":                       kgo.FetchMinBytes(7000),
		"FetchMaxPartitionBytes":              kgo.FetchMaxPartitionBytes(7000),
		"MaxConcurrentFetches":                kgo.MaxConcurrentFetches(7000),
		"ConsumeStartOffset":                  kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		"ConsumeResetOffset":                  kgo.ConsumeResetOffset(kgo.NewOffset().At(7)),
		"Rack":                                kgo.Rack("a"),
		"BalanceRacks":                        kgo.BalanceRacks(),
		"FetchIsolationLevel":                 kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		"KeepControlRecords":                  kgo.KeepControlRecords(),
		"ConsumeTopics":                       kgo.ConsumeTopics("a"),
		"ConsumePartitions":                   kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"a": {0: kgo.NewOffset()}}),
		"ConsumeRegex":                        kgo.ConsumeRegex(),
		"ConsumeExcludeTopics":                kgo.ConsumeExcludeTopics("a"),
		"DisableFetchSessions":                kgo.DisableFetchSessions(),
		"ConsumePreferringLagFn":              kgo.ConsumePreferringLagFn(kgo.PreferLagAt(1)),
		"WithDecompressor":                    kgo.WithDecompressor(kgo.DefaultDecompressor()),
		"KeepRetryableFetchErrors":            kgo.KeepRetryableFetchErrors(),
		"DisableFetchCRCValidation":           kgo.DisableFetchCRCValidation(),
		"RecheckPreferredReplicaInterval":     kgo.RecheckPreferredReplicaInterval(7 * time.Second),
		"ConsumerGroup":                       kgo.ConsumerGroup("a"),
		"ShareGroup":                          kgo.ShareGroup("a"),
		"ShareMaxRecords":                     kgo.ShareMaxRecords(7),
		"ShareMaxRecordsStrict":               kgo.ShareMaxRecordsStrict(),
		"ShareAckCallback":                    kgo.ShareAckCallback(func(*kgo.Client, kgo.ShareAckResults) {}),
		"Balancers":                           kgo.Balancers(kgo.RangeBalancer()),
		"ServerSideBalancer":                  kgo.ServerSideBalancer(),
		"SessionTimeout":                      kgo.SessionTimeout(7 * time.Second),
		"RebalanceTimeout":                    kgo.RebalanceTimeout(7 * time.Second),
		"HeartbeatInterval":                   kgo.HeartbeatInterval(7 * time.Second),
		"RequireStableFetchOffsets":           kgo.RequireStableFetchOffsets(), //nolint:staticcheck // deprecated, and still an option
		"BlockRebalanceOnPoll":                kgo.BlockRebalanceOnPoll(),
		"AdjustFetchOffsetsFn":                kgo.AdjustFetchOffsetsFn(func(context.Context, offsets) (offsets, error) { return nil, nil }),
		"OnPartitionsAssigned":                kgo.OnPartitionsAssigned(onPartitions),
		"OnPartitionsRevoked":                 kgo.OnPartitionsRevoked(onPartitions),
		"OnPartitionsLost":                    kgo.OnPartitionsLost(onPartitions),
		"OnPartitionsCallbackBlocked":         kgo.OnPartitionsCallbackBlocked(func(context.Context, *kgo.Client) {}),
		"OnOffsetsFetched":                    kgo.OnOffsetsFetched(func(context.Context, *kgo.Client, *kmsg.OffsetFetchResponse) error { return nil }),
		"DisableAutoCommit":                   kgo.DisableAutoCommit(),
		"GreedyAutoCommit":                    kgo.GreedyAutoCommit(),
		"AutoCommitInterval":                  kgo.AutoCommitInterval(7 * time.Second),
		"AutoCommitMarks":                     kgo.AutoCommitMarks(),
		"InstanceID":                          kgo.InstanceID("a"),
		"GroupProtocol":                       kgo.GroupProtocol("a"),
		"AutoCommitCallback":                  kgo.AutoCommitCallback(func(*kgo.Client, *kmsg.OffsetCommitRequest, *kmsg.OffsetCommitResponse, error) {}),
	}
}

func openWith(t *testing.T, url string, opts ...kgo.Opt) (*kafka.Broker, error) {
	cfg := expect.Must(kafka.ConfigFromURL(expect.Must(broker.ParseURL(url))(t)))(t)
	cfg.ClientOptions = opts
	b, err := kafka.Open(expect.Context(t), cfg)
	if err == nil {
		testbed.Closing(t, b)
	}
	return b, err
}

// This fails when a new release of franz-go has an option that nobody has judged.
func TestEveryOptionOfFranzGoIsAllowedOrRefused(t *testing.T) {
	dir := expect.Must(exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "github.com/twmb/franz-go/pkg/kgo").Output())(t)
	source := expect.Must(os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "config.go")))(t)
	var theirs []string
	for _, match := range regexp.MustCompile(`(?m)^func ([A-Z]\w*)\(.*\) \w*Opt \{`).FindAllSubmatch(source, -1) {
		theirs = append(theirs, string(match[1]))
	}
	ours := refusedOptions()
	maps.Copy(ours, allowedOptions(t))
	slices.Sort(theirs)
	expect.Equal(t, slices.Sorted(maps.Keys(ours)), theirs)
}

func TestARefusedOptionIsNamed(t *testing.T) {
	t.Parallel()
	url := testbed.Embedded(t).URL()
	// franz-go reports these as another option, or not at all.
	reportedAs := map[string]string{
		"DialTLS": "kgo.DialTLSConfig", "RetryTimeoutFn": "kgo.RetryTimeout", "ProducerBatchMaxBytesFn": "kgo.ProducerBatchMaxBytes",
		"RequireStableFetchOffsets": "a consumer option",
	}
	for name, opt := range refusedOptions() {
		want := cmp.Or(reportedAs[name], "kgo."+name)
		_, err := openWith(t, url, kgo.ConnIdleTimeout(time.Minute), opt)
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "ClientOptions[1] is "+want+":") {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, acks := range []kgo.Acks{kgo.NoAck(), kgo.LeaderAck()} {
		_, err := openWith(t, url, kgo.RequiredAcks(acks))
		expect.Says(t, err, "kgo.RequiredAcks: set Config.Acks")
	}
	_, err := openWith(t, url, nil, kgo.WithHooks([]kgo.Hook{tracingHook{}}))
	expect.Says(t, err, "ClientOptions[0] is nil")
	expect.Says(t, err, "ClientOptions[1] is kgo.WithHooks with a kafka_test.tracingHook")
}

type tracingHook struct{}

func (tracingHook) OnProduceRecordBuffered(r *kgo.Record) { r.Context = context.Background() }

// A requestLog notes the kinds of request that were written.
type requestLog struct{ keys sync.Map }

func (l *requestLog) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	l.keys.Store(kmsg.Key(key), nil)
}

func TestAllowedOptionsApplyToEveryClient(t *testing.T) {
	t.Parallel()
	ctx, url, requests := expect.Context(t), testbed.KafkaURL(t), new(requestLog)
	b := expect.Must(openWith(t, url, append(slices.Collect(maps.Values(allowedOptions(t))), kgo.WithHooks(requests), kgo.WithHooks())...))(t)
	topic, value := testbed.Topic(t, b, 1), strings.Repeat("order ", 500)
	testbed.PutValues(t, b, topic, 0, value)
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{value})
	record := testbed.KafkaClient(t, url, kgo.ConsumeTopics(topic)).PollFetches(ctx).Records()[0]
	expect.Equal(t, kgo.CompressionCodecType(record.Attrs.CompressionType()), kgo.CodecGzip)

	tx := expect.Must(b.OpenTxProducer(ctx, testbed.Name(), time.Minute))(t)
	expect.OK(t, tx.Begin())
	tx.Produce(&broker.Message{Topic: topic}, broker.Route{}, func(error) {})
	expect.OK(t, tx.Commit(ctx, broker.Consumed{Group: testbed.Name(), Offsets: broker.Offsets{{Topic: topic}: 1}}))
	expect.Must(kmsg.NewPtrListGroupsRequest().RequestWith(ctx, expect.Must(b.Client())(t)))(t)

	// Each of these comes from a different client.
	for _, key := range []kmsg.Key{kmsg.CreateTopics, kmsg.Fetch, kmsg.EndTxn, kmsg.TxnOffsetCommit, kmsg.ListGroups} {
		if _, seen := requests.keys.Load(key); !seen {
			t.Errorf("the hook saw no %s request", key.Name())
		}
	}
}

func TestTheApplicationsClientIsSeparateAndEndsWithTheBroker(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), expect.Must(openWith(t, testbed.KafkaURL(t)))(t)
	topic := testbed.Topic(t, b, 1)
	found, _ := broker.As[*kafka.Broker](broker.Wrapper{Broker: b})
	client := expect.Must(found.Client())(t)
	expect.Equal(t, client == expect.Must(b.Client())(t), true)
	expect.OK(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("theirs")}).FirstErr())
	testbed.PutValues(t, b, topic, 0, "ours")
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"theirs", "ours"})

	expect.OK(t, b.Close(ctx))
	expect.Is(t, client.Context().Err(), context.Canceled)
	_, err := b.Client()
	expect.Is(t, err, broker.ErrClosed)
}
