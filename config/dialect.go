package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/waybill-go/waybill/config/internal/keynames"
)

// Keys that only one of the two clients has. The aliases are librdkafka's too.
const (
	librdkafkaKeys keySet = "sasl.username sasl.password sasl.oauthbearer.method sasl.oauthbearer.extensions sasl.kerberos.principal " +
		"sasl.kerberos.keytab ssl.key.location ssl.certificate.location enable.ssl.certificate.verification queue.buffering.* " +
		"batch.num.messages max.in.flight sticky.partitioning.linger.ms compression.level delivery.report.only.error " +
		"socket.keepalive.enable socket.nagle.disable socket.timeout.ms socket.max.fails socket.send.buffer.bytes " +
		"socket.receive.buffer.bytes api.version.request api.version.fallback.ms broker.version.fallback broker.address.* " +
		"topic.metadata.* statistics.interval.ms log.connection.close enable.auto.offset.store enable.partition.eof " +
		"queued.min.messages queued.max.messages.kbytes https.ca.*"
	javaKeys keySet = "key.serializer value.serializer key.deserializer value.deserializer serializer.class partitioner.* " +
		"sasl.jaas.config sasl.login.* ssl.truststore.* ssl.keystore.type ssl.keystore.key " +
		"ssl.keystore.certificate.chain ssl.protocol ssl.enabled.protocols buffer.memory max.request.size max.block.ms " +
		"send.buffer.bytes receive.buffer.bytes max.poll.records fetch.max.wait.ms"
)

// A dialect tells which client a file was written for, by the first line that only
// that client has. The zero dialect is Java's, as are config groups: Sterling is Java.
type dialect struct{ librdkafka, java *line }

func dialectOf(lines []line) (d dialect) {
	if i := slices.IndexFunc(lines, func(l line) bool { return onlyLibrdkafka(l.key) }); i >= 0 {
		d.librdkafka = &lines[i]
	}
	if i := slices.IndexFunc(lines, func(l line) bool { return javaKeys.has(l.key) }); i >= 0 {
		d.java = &lines[i]
	}
	return d
}

func onlyLibrdkafka(key string) bool { return keynames.Aliases[key] != "" || librdkafkaKeys.has(key) }

// reason is the note on a default that is librdkafka's.
func (d dialect) reason() string {
	return fmt.Sprintf("librdkafka's, since line %d has its key %.100q", d.librdkafka.source.Line, d.librdkafka.key)
}

// freeText matches the keys whose values can have a backslash of their own.
var freeText = regexp.MustCompile(`\.(password|secret|username|location|id)$`)

// verbatim reports whether a backslash in the key's value is a plain character.
func (d dialect) verbatim(key string) bool {
	return d.librdkafka != nil && freeText.MatchString(key) && (d.java == nil || onlyLibrdkafka(key))
}
