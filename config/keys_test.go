package config_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

var localhost = []string{"localhost:9092"}

func TestProducerKeysInBothSpellings(t *testing.T) {
	const shared = "client.id=shop request.timeout.ms=30000 retry.backoff.ms=250 socket.connection.setup.timeout.ms=2000 " +
		"partitioner=consistent_random queue.buffering.max.messages=7 transactional.id=shop-1 transaction.timeout.ms=9000 "
	for _, lines := range []string{
		"acks=all linger.ms=0.5 compression.type=ZSTD max.request.size=4096 delivery.timeout.ms=5000 retries=3 buffer.memory=2048 metadata.max.age.ms=60000",
		"request.required.acks=-1 queue.buffering.max.ms=0.5 compression.codec=zstd message.max.bytes=4096 message.timeout.ms=5000 " +
			"message.send.max.retries=3 queue.buffering.max.kbytes=2 topic.metadata.refresh.interval.ms=60000",
	} {
		p := producer(t, strings.Fields(shared+lines)...)
		expect.Equal(t, p.Kafka, kafka.Config{
			Brokers: localhost, ClientID: "shop", DialTimeout: 2 * time.Second, RequestTimeout: 30 * time.Second, RetryBackoff: 250 * time.Millisecond,
			Acks: kafka.AllReplicas, Retries: new(3), Compression: kafka.Zstd, Linger: 500 * time.Microsecond, MaxMessageBytes: 4096,
			DeliveryTimeout: 5 * time.Second, RefreshInterval: time.Minute,
		})
		expect.Equal(t, p.Sender, sender.Config{Hash: broker.CRC32, MaxQueuedMessages: 7, MaxQueuedBytes: 2048})
		expect.Equal(t, p.Transactions, sender.TxConfig{ID: "shop-1", Timeout: 9 * time.Second})
	}
}

func TestConsumerKeysInBothSpellings(t *testing.T) {
	const shared = "group.id=billing group.instance.id=b-1 client.rack=east session.timeout.ms=9000 heartbeat.interval.ms=3000 " +
		"fetch.min.bytes=2 fetch.max.bytes=4000 max.poll.records=500 auto.commit.interval.ms=1000 isolation.level=read_committed "
	for _, lines := range []string{
		"auto.offset.reset=latest enable.auto.commit=false fetch.max.wait.ms=500 max.partition.fetch.bytes=3000 " +
			"partition.assignment.strategy=org.apache.kafka.clients.consumer.RangeAssignor",
		"auto.offset.reset=largest enable.auto.offset.store=false fetch.wait.max.ms=500 fetch.message.max.bytes=3000 " +
			"partition.assignment.strategy=range,roundrobin",
	} {
		c := expect.Must(load(t, group("consumer", strings.Fields(shared+lines)...)).Consumer(""))(t)
		expect.Equal(t, c.Kafka, kafka.Config{
			Brokers: localhost, Assignor: kafka.Range, InstanceID: "b-1", Rack: "east", SessionTimeout: 9 * time.Second,
			HeartbeatInterval: 3 * time.Second, FetchMinBytes: 2, FetchMaxBytes: 4000, FetchPartitionBytes: 3000,
		})
		expect.Equal(t, c.Consumer, consumer.Config{
			Group: "billing", Reset: consumer.Latest, AcceptGap: true, Commit: consumer.Manual, CommitInterval: time.Second,
			PollTimeout: 500 * time.Millisecond, Batch: consumer.Limits{MaxMessages: 500},
		})
	}
}

func TestEachGroupProtocolIgnoresTheOthersKeys(t *testing.T) {
	both := []string{"session.timeout.ms=9000", "heartbeat.interval.ms=3000", "partition.assignment.strategy=roundrobin", "group.remote.assignor=range"}
	read := func(lines ...string) *config.Consumer {
		return expect.Must(load(t, group("consumer", lines...)).Consumer(""))(t)
	}
	newer, classic := read(append(both, "group.protocol=CONSUMER")...), read(append(both, "group.protocol=classic")...)
	expect.Equal(t, newer.Kafka, kafka.Config{Brokers: localhost, GroupProtocol: kafka.ConsumerProtocol, Assignor: kafka.Range})
	expect.Equal(t, classic.Kafka, kafka.Config{Brokers: localhost, Assignor: kafka.RoundRobin, SessionTimeout: 9 * time.Second, HeartbeatInterval: 3 * time.Second})
	for _, line := range both {
		key, _, _ := strings.Cut(line, "=")
		remote := key == "group.remote.assignor"
		expect.Equal(t, []bool{setting(t, newer.Settings, key).Ignored, setting(t, classic.Settings, key).Ignored}, []bool{!remote, remote})
		expect.Equal(t, setting(t, producer(t, line).Settings, key).Note, "a producer has no use for it")
	}
	// librdkafka's default, range, is that of the classic protocol only.
	expect.Equal(t, read("group.protocol=consumer", "fetch.wait.max.ms=500").Kafka.Assignor, kafka.Uniform)

	_, err := load(t, group("consumer", "group.protocol=share")).Consumer("")
	wantMistakes(t, err, "1 want one of classic, consumer")
	_, err = load(t, group("consumer", "group.protocol=consumer", "group.remote.assignor=com.shop.Own")).Consumer("")
	wantMistakes(t, err, "2 want one of range, uniform")
}

func TestAFilesOwnResetAcceptsGaps(t *testing.T) {
	for line, want := range map[string]consumer.Config{
		"auto.offset.reset=smallest": {Reset: consumer.Earliest, AcceptGap: true},
		"auto.offset.reset=none":     {},
		"auto.offset.reset=error":    {},
		"client.id=silent":           {},
	} {
		c := expect.Must(load(t, group("consumer", line)).Consumer(""))(t)
		expect.Equal(t, c.Consumer, want)
		note := setting(t, c.Settings, "auto.offset.reset").Note
		expect.Equal(t, []bool{strings.HasPrefix(note, "accepts a gap"), strings.HasPrefix(note, "stops at a gap")}, []bool{want.AcceptGap, !want.AcceptGap})
	}
}

func TestWeakerAcksSayWhatTheyMean(t *testing.T) {
	one, none := producer(t, "acks=1"), producer(t, "acks=0")
	expect.Equal(t, []any{one.Kafka.Acks, one.Kafka.DisableIdempotence, *one.Kafka.Retries}, []any{kafka.Leader, true, math.MaxInt32})
	expect.Equal(t, []any{none.Kafka.Acks, *none.Kafka.Retries}, []any{kafka.Leader, 0})
	expect.Equal(t, strings.Contains(setting(t, one.Settings, "acks").Note, "twice"), true)
	expect.Equal(t, strings.Contains(setting(t, none.Settings, "acks").Note, "raised to 1"), true)
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	_, err := load(t, group("producer",
		"linger.sm=5",
		`compression.type="gzip"`,
		"delivery.timeout.ms=2m",
		"acks=1",
		"enable.idempotence=true",
		"partitioner.class=com.shop.ByRegion",
		"value.serializer=com.shop.OrderSerializer",
		"client.id=${WAYBILL_NOT_SET}",
		"transactional.id=${file:/vault:s3cr3t}",
		"sasl.password=s3cr3t",
		`retries=C:\users`,
		"partitioner=encrypted:s3cr3t",
		"max.request.size=1,000,000",
	)).Producer("")
	wantMistakes(t, err, `1 the nearest is "linger.ms"`, "2 snappy, zstd (the quotes", "3 want milliseconds", "5 needs acks=all", "6 not supported", "7 not supported",
		"8 WAYBILL_NOT_SET is not set", "9 starts no ${NAME}", "10 without security.protocol", `11 write a backslash as \\`, "12 only Sterling", "13 whole number")

	_, err = load(t, group("consumer", "auto.offset.reset=never", "isolation.level=read_uncommitted", "heartbeat.interval.ms=45000",
		"partition.assignment.strategy=range,com.shop.Own")).Consumer("")
	wantMistakes(t, err, "1 want one of", "2 only committed", "3 to 44999", "4 want range")
	_, err = load(t, "bootstrap.servers=me:s3cr3t@host:9092\nacks=1\ntransactional.id=a").Producer("")
	wantMistakes(t, err, "1 address 1 is not host:port", "3 need acks=all")
}

// What the keys admit, the client must admit too, or a mistake would show only on connecting.
func TestTheEndsOfEachRangeWork(t *testing.T) {
	t.Parallel()
	servers := config.Override{Key: "bootstrap.servers", Value: testbed.Embedded(t).Addr()}
	for _, lines := range []string{
		"request.timeout.ms=100 metadata.max.age.ms=10 delivery.timeout.ms=1000 max.request.size=512 session.timeout.ms=100 " +
			"heartbeat.interval.ms=99 fetch.max.bytes=1 fetch.min.bytes=0",
		"request.timeout.ms=900000 metadata.max.age.ms=3600000 linger.ms=60000 message.timeout.ms=0 max.request.size=536870912 " +
			"session.timeout.ms=2147483647 fetch.max.bytes=2147483647 max.partition.fetch.bytes=2147483647",
	} {
		p, ctx := load(t, "bootstrap.servers=x\npartitioner=murmur2\n"+strings.ReplaceAll(lines, " ", "\n")), expect.Context(t)
		testbed.Closing(t, expect.Must(kafka.Open(ctx, expect.Must(p.Producer("", servers))(t).Kafka))(t))
		b := testbed.Closing(t, expect.Must(kafka.Open(ctx, expect.Must(p.Consumer("", servers))(t).Kafka))(t))
		expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{"orders"}, Group: "billing"}))(t)
	}
}

func TestSameConnection(t *testing.T) {
	secure := "security.protocol=SSL"
	base := producer(t, secure)
	for line, want := range map[string]bool{
		"partitioner=fnv1a": true, "batch.size=1": true, "max.request.size=1048588": true, "transactional.id=a": true,
		"linger.ms=1": false, "acks=1": false, "security.protocol=PLAINTEXT": false, "ssl.endpoint.identification.algorithm=": false,
	} {
		if base.SameConnection(producer(t, secure, line)) != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}

func TestACustomLoginOrOptionIsNeverTheSameConnection(t *testing.T) {
	for _, customize := range []func(*kafka.Config){
		func(cfg *kafka.Config) { cfg.SASL.Custom = plain.Auth{User: "shop", Pass: secret}.AsMechanism() },
		func(cfg *kafka.Config) { cfg.ClientOptions = []kgo.Opt{kgo.AlwaysRetryEOF()} },
	} {
		base, custom, twin := producer(t), producer(t), producer(t)
		customize(&custom.Kafka)
		customize(&twin.Kafka)
		got := []bool{custom.SameConnection(custom), custom.SameConnection(twin), custom.SameConnection(base), base.SameConnection(custom)}
		expect.Equal(t, got, []bool{true, false, false, false})
	}
}
