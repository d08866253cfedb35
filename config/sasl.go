package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/config/internal/configfile"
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

// A mechanism is a value of sasl.mechanism.
type mechanism struct {
	kafka.Mechanism
	modules []string // the JAAS login modules that fit it, the usual one first
}

// Java accepts either of these login modules for any mechanism with a user and a password.
const plainModule, scramModule = "plain.PlainLoginModule", "scram.ScramLoginModule"

var mechanisms = map[string]mechanism{
	"PLAIN":         {kafka.Plain, []string{plainModule, scramModule}},
	"SCRAM-SHA-256": {kafka.ScramSHA256, []string{scramModule, plainModule}},
	"SCRAM-SHA-512": {kafka.ScramSHA512, []string{scramModule, plainModule}},
	"OAUTHBEARER":   {kafka.OAuthBearer, []string{"oauthbearer.OAuthBearerLoginModule"}},
}

// sasl reads the sasl.* keys. As Java does, it ignores JAAS options that the module doesn't use.
func (r *keyReader) sasl() kafka.SASL {
	m := choice(r, mechanismKey, "", mechanisms)
	if m.Mechanism == "" {
		r.fail(mechanismKey, "its default, GSSAPI, is not supported")
		return kafka.SASL{}
	}
	sasl := kafka.SASL{Mechanism: m.Mechanism}
	options := r.jaas(m.modules)
	if m.Mechanism == kafka.OAuthBearer {
		sasl.Token, sasl.Extensions = r.tokenSource(options), r.extensions(options)
		return sasl
	}
	sasl.User, sasl.Password = r.credential("sasl.username", options, "username"), r.credential("sasl.password", options, "password")
	sasl.DelegationToken = m.Mechanism != kafka.Plain && strings.EqualFold(options["tokenauth"], "true")
	if sasl.User == "" || sasl.Password == "" {
		r.failIncompleteLogin(mechanismKey, options, "username", "password", "sasl.username and sasl.password")
	}
	return sasl
}

// keyOrOption returns a value that may be given by its own key or by an option of the JAAS line. The
// key wins, unless only the JAAS line is an override.
func (r *keyReader) keyOrOption(key string, options map[string]string, option string) string {
	value, given := options[option]
	if given && r.entries[jaasKey].source.Override && (!r.has(key) || !r.entries[key].source.Override) {
		return value
	}
	return cmp.Or(r.text(key, nil), value)
}

// credential is keyOrOption for a user or a password. Java would take the option and librdkafka the
// key, so it is an error if they differ.
func (r *keyReader) credential(key string, options map[string]string, option string) string {
	value := r.keyOrOption(key, options, option)
	if other, given := options[option]; given && other != value && r.entries[jaasKey].source.Override == r.entries[key].source.Override {
		r.fail(key, "%s gives another %s: keep one of them", jaasKey, option)
	}
	return value
}

// failIncompleteLogin records that a login lacks its name or its secret. If a misspelled JAAS option
// is the cause, it reports that instead.
func (r *keyReader) failIncompleteLogin(key string, options map[string]string, who, secret, ownKeys string) {
	for _, option := range slices.Sorted(maps.Keys(options)) {
		if option != who && option != secret && resembles(option, who, secret) {
			r.fail(jaasKey, "%s", configfile.Unknown("option", option, []string{who, secret}))
		}
	}
	if r.allValid(saslKeys...) {
		r.fail(key, "it needs a %s and a %s, in %s or in %s", who, secret, jaasKey, ownKeys)
	}
}

// extensions joins Java's extension_ options and librdkafka's list.
func (r *keyReader) extensions(options map[string]string) map[string]string {
	extensions := map[string]string{}
	for option, value := range options {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = value
		}
	}
	for _, pair := range splitList(r.text(extensionsKey, nil)) {
		name, value, ok := strings.Cut(pair, "=")
		extensions[name] = value
		if !ok {
			r.fail(extensionsKey, "want name=value, with commas between")
		}
	}
	return extensions
}
