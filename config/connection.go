package config

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/kafka"
)

const protocolKey = "security.protocol"

// kafkaDefaults has the defaults that the report shows. WithDefaults fills them in even though it
// returns an error for the missing brokers.
var kafkaDefaults, _ = kafka.Config{}.WithDefaults()

// credentialKeys are the keys that hold a login or a client certificate.
var credentialKeys = []string{
	jaasKey, "sasl.username", "sasl.password", tokenURLKey, keynames.ClientSecret,
	"ssl.keystore.location", "ssl.keystore.key", "ssl.key.location",
}

// A protocol is a value of security.protocol.
type protocol struct{ tls, sasl bool }

var protocols = map[string]protocol{"PLAINTEXT": {}, "SSL": {tls: true}, "SASL_PLAINTEXT": {sasl: true}, "SASL_SSL": {true, true}}

// connection reads the keys that producers and consumers share.
func (r *keyReader) connection() kafka.Config {
	cfg := kafka.Config{
		Brokers:         r.servers(),
		ClientID:        r.text("client.id", kafkaDefaults.ClientID),
		DialTimeout:     r.millis("socket.connection.setup.timeout.ms", kafkaDefaults.DialTimeout, time.Millisecond, maxDuration),
		RequestTimeout:  r.millis("request.timeout.ms", kafkaDefaults.RequestTimeout, 100*time.Millisecond, 15*time.Minute),
		RetryBackoff:    r.millis("retry.backoff.ms", kafkaDefaults.RetryBackoff, 0, maxDuration),
		RefreshInterval: r.refreshInterval(),
	}
	p := choice(r, protocolKey, "PLAINTEXT", protocols)
	if p.tls {
		cfg.TLS = r.tls()
	}
	if p.sasl {
		cfg.SASL = r.sasl()
		cfg.SASL.AllowCleartext = !p.tls
	}
	for _, key := range slices.Concat(credentialKeys, []string{"ssl.truststore.location", "ssl.truststore.certificates"}) {
		if r.has(key) && !r.has(protocolKey) {
			r.fail(key, "without %s, nothing would be encrypted or authenticated: set it, if only to PLAINTEXT", protocolKey)
		}
	}
	if !r.needsBroker {
		r.refuseMovingCredentials(keynames.Servers, slices.Concat(credentialKeys, []string{keytabKey, loginHandlerKey})...)
	}
	r.refuseMovingCredentials(tokenURLKey, jaasKey, keynames.ClientSecret)
	return cfg
}

func (r *keyReader) refreshInterval() time.Duration {
	const key = "metadata.max.age.ms"
	if r.is(key, "-1") { // librdkafka's "never"
		r.note(key, "new topics and partitions are still looked for once an hour")
		return time.Hour
	}
	return r.millis(key, kafkaDefaults.RefreshInterval, 10*time.Millisecond, time.Hour)
}

// listenerName is what both clients allow before an address, as in SASL_SSL://host:9093.
var listenerName = regexp.MustCompile(`^[\w-]+://`)

const maxServers = 1000

func (r *keyReader) servers() []string {
	servers := splitList(r.text(keynames.Servers, nil))
	if len(servers) > maxServers {
		r.fail(keynames.Servers, "it has more than %d addresses", maxServers)
		return nil
	}
	for i := range servers {
		servers[i] = listenerName.ReplaceAllString(servers[i], "")
		if u, err := broker.ParseURL("kafka://" + servers[i]); err != nil || u.Host != servers[i] {
			r.fail(keynames.Servers, "address %d is not host:port", i+1)
		}
	}
	if len(servers) == 0 {
		r.fail(keynames.Servers, "it must name a broker")
	}
	return servers
}

// refuseMovingCredentials fails if an override gives the key address a new address while any of the
// credentials still comes from the group. One cluster's password would then be sent to another.
func (r *keyReader) refuseMovingCredentials(address string, credentials ...string) {
	override := r.entries[address]
	if override == nil || !override.source.Override || override.failed {
		return
	}
	var original []string
	for _, old := range r.replaced {
		if keynames.Canonical(old.key) == address && !old.source.Override {
			original = splitList(old.value)
		}
	}
	if !slices.ContainsFunc(splitList(override.value), func(server string) bool { return !slices.Contains(original, server) }) {
		return
	}
	var kept []string
	for _, key := range credentials {
		if e := r.entries[key]; r.has(key) && e.used && !e.source.Override {
			kept = append(kept, e.key)
		}
	}
	if kept != nil {
		r.fail(address, "the override would take the credentials of config group %q elsewhere: override %s too, or use another group",
			r.group, strings.Join(kept, " and "))
	}
}
