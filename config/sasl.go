package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/config/internal/conftext"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/kafka"
)

const (
	mechanismKey  = "sasl.mechanism"
	jaasKey       = "sasl.jaas.config"
	tokenURLKey   = "sasl.oauthbearer.token.endpoint.url"
	scopeKey      = "sasl.oauthbearer.scope"
	extensionsKey = "sasl.oauthbearer.extensions"
	urlEncodeKey  = "sasl.oauthbearer.header.urlencode"
)

var saslKeys = []string{
	mechanismKey, jaasKey, "sasl.username", "sasl.password", tokenURLKey, keynames.ClientID, keynames.ClientSecret, scopeKey, extensionsKey,
	urlEncodeKey, "https.ca.location", "https.ca.pem",
}

type mechanism struct {
	kafka.Mechanism
	modules []string // of JAAS, the usual one first
}

// Either of these hands a user and a password to any mechanism.
const plainModule, scramModule = "plain.PlainLoginModule", "scram.ScramLoginModule"

var mechanisms = map[string]mechanism{
	"PLAIN":         {kafka.Plain, []string{plainModule, scramModule}},
	"SCRAM-SHA-256": {kafka.ScramSHA256, []string{scramModule, plainModule}},
	"SCRAM-SHA-512": {kafka.ScramSHA512, []string{scramModule, plainModule}},
	"OAUTHBEARER":   {kafka.OAuthBearer, []string{"oauthbearer.OAuthBearerLoginModule"}},
}

// sasl passes over the JAAS options that the module has no use for, as Java does.
func (r *reader) sasl() kafka.SASL {
	m := choice(r, mechanismKey, "", mechanisms)
	if m.Mechanism == "" {
		r.fail(mechanismKey, "its default, GSSAPI, is not supported")
		return kafka.SASL{}
	}
	sasl := kafka.SASL{Mechanism: m.Mechanism}
	options := r.jaas(m.modules)
	if m.Mechanism == kafka.OAuthBearer {
		sasl.Token, sasl.Extensions = r.tokens(options), r.extensions(options)
		return sasl
	}
	sasl.User, sasl.Password = r.credential("sasl.username", options, "username"), r.credential("sasl.password", options, "password")
	sasl.DelegationToken = m.Mechanism != kafka.Plain && strings.EqualFold(options["tokenauth"], "true")
	if sasl.User == "" || sasl.Password == "" {
		r.missing(mechanismKey, options, "username", "password", "sasl.username and sasl.password")
	}
	return sasl
}

// either takes a value from its own key, or else from an option of the JAAS line. An override wins.
func (r *reader) either(key string, options map[string]string, option string) string {
	value, given := options[option]
	if given && r.entries[jaasKey].source.Override && (!r.has(key) || !r.entries[key].source.Override) {
		return value
	}
	return cmp.Or(r.text(key, nil), value)
}

// credential is either for a value that Java would take from the option, and librdkafka from the key.
func (r *reader) credential(key string, options map[string]string, option string) string {
	value := r.either(key, options, option)
	if other, given := options[option]; given && other != value && r.entries[jaasKey].source.Override == r.entries[key].source.Override {
		r.fail(key, "%s gives another %s: keep one of them", jaasKey, option)
	}
	return value
}

// missing reports that a login lacks one of its two parts, or else the misspelt option that is the cause.
func (r *reader) missing(key string, options map[string]string, who, secret, ownKeys string) {
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if option != who && option != secret && resembles(option, who, secret) {
			r.fail(jaasKey, "%s", conftext.Unknown("option", option, []string{who, secret}))
		}
	}
	if r.sound(saslKeys...) {
		r.fail(key, "it needs a %s and a %s, in %s or in %s", who, secret, jaasKey, ownKeys)
	}
}

// extensions joins Java's extension_ options and librdkafka's list.
func (r *reader) extensions(options map[string]string) map[string]string {
	extensions := map[string]string{}
	for option, value := range options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	for _, pair := range list(r.text(extensionsKey, nil)) {
		name, value, ok := strings.Cut(pair, "=")
		if extensions[name] = value; !ok {
			r.fail(extensionsKey, "want name=value, with commas between")
		}
	}
	return extensions
}
