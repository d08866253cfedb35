// Package keynames maps librdkafka's spelling of a Kafka setting to Java's, for the readers of
// the properties file and the services file.
package keynames

import "cmp"

// The Java names of the keys that have an alias and that the readers refer to in several places.
const (
	Servers      = "bootstrap.servers"
	Partitioner  = "partitioner"
	ClientID     = "sasl.oauthbearer.client.credentials.client.id"
	ClientSecret = "sasl.oauthbearer.client.credentials.client.secret"
)

// Aliases gives the Java name for each of librdkafka's.
var Aliases = map[string]string{
	"metadata.broker.list":               Servers,
	"topic.metadata.refresh.interval.ms": "metadata.max.age.ms",
	"request.required.acks":              "acks",
	"queue.buffering.max.ms":             "linger.ms",
	"compression.codec":                  "compression.type",
	"message.max.bytes":                  "max.request.size",
	"message.timeout.ms":                 "delivery.timeout.ms",
	"message.send.max.retries":           "retries",
	"auto.commit.enable":                 "enable.auto.commit",
	"fetch.wait.max.ms":                  "fetch.max.wait.ms",
	"fetch.message.max.bytes":            "max.partition.fetch.bytes",
	"sasl.mechanisms":                    "sasl.mechanism",
	"sasl.oauthbearer.client.id":         ClientID,
	"sasl.oauthbearer.client.secret":     ClientSecret,
	"ssl.ca.location":                    "ssl.truststore.location",
	"ssl.ca.pem":                         "ssl.truststore.certificates",
	"ssl.certificate.pem":                "ssl.keystore.certificate.chain",
	"ssl.key.pem":                        "ssl.keystore.key",

	// librdkafka takes a topic's keys with this prefix too.
	"topic.acks":                    "acks",
	"topic.request.required.acks":   "acks",
	"topic.request.timeout.ms":      "request.timeout.ms",
	"topic.message.timeout.ms":      "delivery.timeout.ms",
	"topic.delivery.timeout.ms":     "delivery.timeout.ms",
	"topic.partitioner":             Partitioner,
	"topic.compression.codec":       "compression.type",
	"topic.auto.offset.reset":       "auto.offset.reset",
	"topic.auto.commit.enable":      "enable.auto.commit",
	"topic.enable.auto.commit":      "enable.auto.commit",
	"topic.auto.commit.interval.ms": "auto.commit.interval.ms",
}

// Canonical returns the Java name of a key in either spelling.
func Canonical(key string) string { return cmp.Or(Aliases[key], canonicalRegistryKey(key)) }
