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

// standard has the defaults to report. They are filled in although it names no broker.
var standard, _ = kafka.Config{}.WithDefaults()

// credentialKeys say who the client is.
var credentialKeys = []string{
	jaasKey, "sasl.username", "sasl.password", tokenURLKey, keynames.ClientSecret,
	"ssl.keystore.location", "ssl.keystore.key", "ssl.key.location",
}

type protocol struct{ tls, sasl bool }

var protocols = map[string]protocol{"PLAINTEXT": {}, "SSL": {tls: true}, "SASL_PLAINTEXT": {sasl: true}, "SASL_SSL": {true, true}}

// connection reads the keys that both roles have.
func (r *reader) connection() kafka.Config {
	cfg := kafka.Config{
		Brokers:         r.servers(),
		ClientID:        r.text("client.id", standard.ClientID),
		DialTimeout:     r.millis("socket.connection.setup.timeout.ms", standard.DialTimeout, time.Millisecond, forever),
		RequestTimeout:  r.millis("request.timeout.ms", standard.RequestTimeout, 100*time.Millisecond, 15*time.Minute),
		RetryBackoff:    r.millis("retry.backoff.ms", standard.RetryBackoff, 0, forever),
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
		r.confine(keynames.Servers, credentialKeys...)
	}
	r.confine(tokenURLKey, jaasKey, keynames.ClientSecret)
	return cfg
}

func (r *reader) refreshInterval() time.Duration {
	const key = "metadata.max.age.ms"
	if r.is(key, "-1") { // librdkafka's "never"
		r.note(key, "new topics and partitions are still looked for once an hour")
		return time.Hour
	}
	return r.millis(key, standard.RefreshInterval, 10*time.Millisecond, time.Hour)
}

// listenerName is what both clients allow before an address, as in SASL_SSL://host:9093.
var listenerName = regexp.MustCompile(`^[\w-]+://`)

const maxServers = 1000

func (r *reader) servers() []string {
	servers := list(r.text(keynames.Servers, nil))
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

// confine refuses an override that would take the group's credentials to a new address.
func (r *reader) confine(address string, credentials ...string) {
	to := r.entries[address]
	if to == nil || !to.source.Override || to.faulty {
		return
	}
	var home []string
	for _, old := range r.replaced {
		if keynames.Canonical(old.key) == address && !old.source.Override {
			home = list(old.value)
		}
	}
	if !slices.ContainsFunc(list(to.value), func(place string) bool { return !slices.Contains(home, place) }) {
		return
	}
	var carried []string
	for _, key := range credentials {
		if e := r.entries[key]; r.has(key) && e.taken && !e.source.Override {
			carried = append(carried, e.key)
		}
	}
	if carried != nil {
		r.fail(address, "the override would take the credentials of config group %q elsewhere: override %s too, or use another group",
			r.group, strings.Join(carried, " and "))
	}
}
