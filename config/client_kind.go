package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/waybill-go/waybill/config/internal/keynames"
)

// These are the keys that only one of the two clients has. Those in keynames.Aliases are librdkafka's
// too.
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

// A clientKind says whether a file was written for librdkafka or for Java's client. The two differ in
// their defaults, and in what a backslash means.
//
// Each field is the file's first line with a key that only that client has, or nil. With neither, the
// file is read as Java's. Config groups always are, because Sterling uses Java's client.
type clientKind struct{ librdkafka, java *line }

func detectClientKind(lines []line) (kind clientKind) {
	if i := slices.IndexFunc(lines, func(l line) bool { return onlyLibrdkafka(l.key) }); i >= 0 {
		kind.librdkafka = &lines[i]
	}
	if i := slices.IndexFunc(lines, func(l line) bool { return javaKeys.has(l.key) }); i >= 0 {
		kind.java = &lines[i]
	}
	return kind
}

func onlyLibrdkafka(key string) bool { return keynames.Aliases[key] != "" || librdkafkaKeys.has(key) }

// reason returns the note that tells the user why a default is librdkafka's.
func (kind clientKind) reason() string {
	return fmt.Sprintf("librdkafka's, since line %d has its key %.100q", kind.librdkafka.source.Line, kind.librdkafka.key)
}

// freeText matches the keys whose values may contain a backslash, such as passwords and paths.
var freeText = regexp.MustCompile(`\.(password|secret|username|user\.info|location|id)$`)

// takesBackslashLiterally reports whether a backslash in the key's value is an ordinary character, as
// it is to librdkafka, and doesn't start an escape.
func (kind clientKind) takesBackslashLiterally(key string) bool {
	return kind.librdkafka != nil && freeText.MatchString(key) && (kind.java == nil || onlyLibrdkafka(key))
}
