package config

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
)

// A Consumer is a config group's settings for reading.
type Consumer struct {
	Kafka kafka.Config
	// Consumer has the group, the reset, AcceptGap, the commit mode, the batch size and the schema registry,
	// where keys give them. The caller adds the topics.
	Consumer consumer.Config
	// Settings lists each line of the group and each default, by key.
	Settings []Setting

	securityValues map[string]string // as in Producer
}

// Consumer is [Properties.Producer] for the consumer settings.
func (p *Properties) Consumer(group string, overrides ...Override) (*Consumer, error) {
	r, err := p.keyReader(group, consumerRole, overrides)
	if err != nil {
		return nil, err
	}
	c := r.consumer()
	if c.Settings, err = r.finish(); err != nil {
		return nil, err
	}
	return c, nil
}

var resets = map[string]consumer.Reset{
	"earliest": consumer.Earliest, "smallest": consumer.Earliest, "beginning": consumer.Earliest,
	"latest": consumer.Latest, "largest": consumer.Latest, "end": consumer.Latest,
	"none": "", "error": "",
}

func (r *keyReader) consumer() *Consumer {
	k := r.connection()
	r.membership(&k)
	k.InstanceID = r.text("group.instance.id", nil)
	k.Rack = r.text("client.rack", nil)
	k.FetchMinBytes = r.number("fetch.min.bytes", kafkaDefaults.FetchMinBytes, 0, math.MaxInt32)
	k.FetchMaxBytes = r.number("fetch.max.bytes", kafkaDefaults.FetchMaxBytes, 1, math.MaxInt32)
	k.FetchPartitionBytes = r.number("max.partition.fetch.bytes", kafkaDefaults.FetchPartitionBytes, 1, math.MaxInt32)

	c := consumer.Config{
		Group:          r.text("group.id", nil),
		CommitInterval: r.commitInterval(),
		PollTimeout:    r.millis("fetch.max.wait.ms", time.Second, time.Millisecond, maxDuration),
		Batch:          consumer.Limits{MaxMessages: r.number("max.poll.records", 10, 1, math.MaxInt32)},
	}
	c.Reset, c.AcceptGap = r.reset()
	c.Registry = r.decoder(k.SASL)
	// With enable.auto.offset.store=false, librdkafka's caller marks offsets itself. That is Manual too.
	autoCommit, autoStore := r.flag("enable.auto.commit", true), r.flag("enable.auto.offset.store", true)
	if !autoCommit || !autoStore {
		c.Commit = consumer.Manual
	}
	return &Consumer{Kafka: k, Consumer: c, securityValues: r.securityValues()}
}

var (
	groupProtocols  = map[string]kafka.GroupProtocol{"classic": "", "consumer": kafka.ConsumerProtocol}
	remoteAssignors = map[string]kafka.Assignor{"uniform": kafka.Uniform, "range": kafka.Range}
)

// membership reads group.protocol, and the keys of that protocol. Java and librdkafka refuse those of the
// other one. Here they are left to the rules, which ignore them, so that one line switches a file.
func (r *keyReader) membership(k *kafka.Config) {
	if k.GroupProtocol = choice(r, "group.protocol", "classic", groupProtocols); k.GroupProtocol == kafka.ConsumerProtocol {
		k.Assignor = choice(r, "group.remote.assignor", "uniform", remoteAssignors)
		return
	}
	k.Assignor = r.assignor()
	k.SessionTimeout = r.millis("session.timeout.ms", kafkaDefaults.SessionTimeout, 100*time.Millisecond, maxDuration)
	session, _ := kafka.Config{SessionTimeout: k.SessionTimeout}.WithDefaults()
	k.HeartbeatInterval = r.millis("heartbeat.interval.ms", session.HeartbeatInterval, time.Millisecond, maxDuration)
	if k.HeartbeatInterval >= session.SessionTimeout {
		r.fail("heartbeat.interval.ms", "want milliseconds from 1 to %d, within session.timeout.ms", session.SessionTimeout.Milliseconds()-1)
	}
}

// commitInterval reads auto.commit.interval.ms. 0 means "always" to Java, and "never" to librdkafka.
func (r *keyReader) commitInterval() time.Duration {
	const key = "auto.commit.interval.ms"
	if r.clientKind.librdkafka != nil && r.clientKind.java == nil && r.is(key, "0") {
		r.note(key, "no timer, so commits come at a rebalance and on closing: "+r.clientKind.reason())
		return maxDuration
	}
	return r.millis(key, 5*time.Second, time.Millisecond, maxDuration)
}

// reset reads auto.offset.reset. To Kafka's clients that key also says to go on when the stored offset
// has been deleted, so a file that sets it accepts gaps.
func (r *keyReader) reset() (_ consumer.Reset, acceptGap bool) {
	const key = "auto.offset.reset"
	switch reset := choice(r, key, "earliest", resets); {
	case !r.has(key):
		r.note(key, "stops at a gap")
	case reset == "":
		r.note(key, "stops at a gap; with no stored offset, starts at the oldest message")
	default:
		r.note(key, "accepts a gap, and goes on at the oldest message kept")
		return reset, true
	}
	return "", false
}

var assignors = map[string]kafka.Assignor{
	"cooperative-sticky": kafka.CooperativeSticky, "CooperativeStickyAssignor": kafka.CooperativeSticky,
	"sticky": kafka.Sticky, "StickyAssignor": kafka.Sticky,
	"range": kafka.Range, "RangeAssignor": kafka.Range,
	"roundrobin": kafka.RoundRobin, "RoundRobinAssignor": kafka.RoundRobin,
}

// assignor reads partition.assignment.strategy. Waybill offers a group only one assignor, so it takes
// the first of the list, which is the preferred one.
func (r *keyReader) assignor() (first kafka.Assignor) {
	const key = "partition.assignment.strategy"
	if r.clientKind.librdkafka != nil && !r.has(key) {
		r.text(key, kafka.Range)
		r.note(key, r.clientKind.reason())
		return kafka.Range
	}
	for i, name := range splitList(r.text(key, kafkaDefaults.Assignor)) {
		assignor, ok := assignors[strings.TrimPrefix(name, "org.apache.kafka.clients.consumer.")]
		if !ok {
			r.fail(key, "want range, roundrobin, sticky, cooperative-sticky, or the Java class of one of them")
		}
		first = cmp.Or(first, assignor)
		if i > 0 {
			r.note(key, "only the first is offered to the group")
		}
	}
	return first
}
