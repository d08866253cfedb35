package config

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/secret"
)

// roleKeys returns the keys that each role applies. It finds them by reading an empty group, and
// seeing which keys are asked for.
var roleKeys = sync.OnceValue(func() map[role]map[string]bool {
	producer, consumer := newKeyReader(producerRole), newKeyReader(consumerRole)
	producer.producer()
	consumer.consumer()
	return map[role]map[string]bool{producerRole: producer.asked, consumerRole: consumer.asked}
})

// knownKeys returns, sorted, every key that is applied, ignored or refused by name.
var knownKeys = sync.OnceValue(func() []string {
	keys := slices.Concat(tlsKeys, saslKeys, registryKeys, slices.Collect(maps.Keys(keynames.Aliases)))
	for _, applied := range roleKeys() {
		keys = slices.AppendSeq(keys, maps.Keys(applied))
	}
	for _, rule := range rules {
		keys = append(keys, strings.Fields(string(rule.keys))...)
	}
	return slices.Sorted(slices.Values(slices.DeleteFunc(keys, func(key string) bool { return strings.HasSuffix(key, "*") })))
})

// isKafkaKey reports whether a key is one that a Kafka client has, and other products don't.
func isKafkaKey(key string) bool {
	_, listed := slices.BinarySearch(knownKeys(), key)
	return listed && key != "debug" || strings.HasPrefix(key, "sasl.")
}

// isOtherProductsKey reports whether a key in a file without groups is another product's.
func isOtherProductsKey(key string) bool {
	_, hasRule := ruleFor(key)
	return !hasRule && !isRegistryKey(key) && !securityKey.MatchString(key) && !resembles(key, knownKeys()...)
}

// finish checks the lines that were not read, and returns the report on all settings, with all errors.
func (r *keyReader) finish() ([]Setting, error) {
	for _, key := range slices.Sorted(maps.Keys(r.entries)) {
		if len(r.errs) >= configfile.MaxMistakes {
			r.errs.add(Source{File: r.file}, configfile.TooManyMistakes)
			break
		}
		if e := r.entries[key]; !e.used {
			r.checkUnused(key, e)
		}
	}
	var settings []Setting
	for _, e := range slices.AppendSeq(r.replaced, maps.Values(r.entries)) {
		settings = append(settings, Setting{Key: e.key, Value: e.displayValue(), Source: e.source, Ignored: e.ignored, Note: e.note})
	}
	settings = append(settings, r.defaults...)
	slices.SortStableFunc(settings, func(a, b Setting) int { return cmp.Compare(keynames.Canonical(a.Key), keynames.Canonical(b.Key)) })
	return settings, r.errs.Err()
}

// checkUnused handles a line that was not read. It notes why the key is ignored, or records an error
// if the key is refused or unknown.
func (r *keyReader) checkUnused(key string, e *entry) {
	e.text, e.ignored = strings.TrimSpace(e.value), true
	if text, env, err := r.env.Expand(e.text); err == nil {
		e.text, e.source.Env = text, env
	} else if errors.Is(err, configfile.ErrExpansion) {
		r.fail(key, "%v", err)
	}
	switch rule, hasRule := ruleFor(key); {
	case otherRoleKeys[r.role].has(key):
		e.note = "a " + string(r.role) + " has no use for it"
	case isRegistryKey(key):
		r.checkUnusedRegistryKey(key, e)
	case hasRule && rule.refuses(e.text):
		r.fail(key, "not supported: %s", rule.reason)
	case hasRule:
		e.note = rule.reason
	case slices.Contains(tlsKeys, key):
		e.note = "security.protocol has no TLS, or no store needs it"
	case slices.Contains(saslKeys, key):
		e.note = "security.protocol has no SASL, or sasl.mechanism doesn't need it"
	case roleKeys()[producerRole][key] || roleKeys()[consumerRole][key]:
		e.note = "a " + string(r.role) + " has no use for it"
	default:
		r.errs.add(e.source, "%s", configfile.Unknown("key", e.key, knownKeys()))
	}
}

var (
	securityKey = regexp.MustCompile(`^(ssl|sasl|security)\.`)
	secretKey   = regexp.MustCompile(`password|passphrase|secret|jaas|\.key$|^sasl\.oauthbearer\.config|^config\.providers\.`)
	urlSecrets  = regexp.MustCompile(`//[^/]*@|\?.*`)
)

// displayValue returns the value as the report shows it, with secrets hidden.
func (e *entry) displayValue() string {
	switch key := keynames.Canonical(e.key); {
	case e.text != "" && (secretKey.MatchString(key) || mayBeRegistrySecret(key, e.text)), strings.Contains(e.text, "PRIVATE KEY"):
		return secret.Hidden
	case strings.Contains(e.text, "-----BEGIN"):
		return "(PEM)"
	case key == tokenURLKey && urlSecrets.MatchString(e.text):
		return secret.Hidden
	case strings.ContainsFunc(e.text, func(r rune) bool { return !unicode.IsPrint(r) }):
		return strconv.Quote(e.text)
	}
	return e.text
}
