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

	"github.com/waybill-go/waybill/config/internal/conftext"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/secret"
)

// roleKeys returns the keys that each role applies, found by reading no lines.
var roleKeys = sync.OnceValue(func() map[role]map[string]bool {
	producer, consumer := newReader(producerRole), newReader(consumerRole)
	producer.producer()
	consumer.consumer()
	return map[role]map[string]bool{producerRole: producer.asked, consumerRole: consumer.asked}
})

var knownKeys = sync.OnceValue(func() []string {
	keys := slices.Concat(tlsKeys, saslKeys, slices.Collect(maps.Keys(keynames.Aliases)))
	for _, applied := range roleKeys() {
		keys = slices.AppendSeq(keys, maps.Keys(applied))
	}
	for _, rule := range rules {
		keys = append(keys, strings.Fields(string(rule.keys))...)
	}
	return slices.Sorted(slices.Values(slices.DeleteFunc(keys, func(key string) bool { return strings.HasSuffix(key, "*") })))
})

// tellsOfKafka reports whether a key is one that a Kafka client has, and other products don't.
func tellsOfKafka(key string) bool {
	_, listed := slices.BinarySearch(knownKeys(), key)
	return listed && key != "debug" || strings.HasPrefix(key, "sasl.")
}

// foreign reports whether a key in a file without groups is another product's.
func foreign(key string) bool {
	_, ruled := ruleFor(key)
	return !ruled && !securityKey.MatchString(key) && !resembles(key, knownKeys()...)
}

// finish accounts for the lines that nobody asked for, and reports on all.
func (r *reader) finish() ([]Setting, error) {
	for _, key := range slices.Sorted(maps.Keys(r.entries)) {
		if len(r.mistakes) >= conftext.MaxMistakes {
			r.mistakes.add(Source{File: r.file}, conftext.TooManyMistakes)
			break
		}
		if e := r.entries[key]; !e.taken {
			r.account(key, e)
		}
	}
	var settings []Setting
	for _, e := range slices.AppendSeq(r.replaced, maps.Values(r.entries)) {
		settings = append(settings, Setting{Key: e.key, Value: e.shown(), Source: e.source, Ignored: e.ignored, Note: e.note})
	}
	settings = append(settings, r.defaults...)
	slices.SortStableFunc(settings, func(a, b Setting) int { return cmp.Compare(keynames.Canonical(a.Key), keynames.Canonical(b.Key)) })
	return settings, r.mistakes.Err()
}

func (r *reader) account(key string, e *entry) {
	e.text, e.ignored = strings.TrimSpace(e.value), true
	if text, env, err := r.env.Expand(e.text); err == nil {
		e.text, e.source.Env = text, env
	} else if errors.Is(err, conftext.ErrExpansion) {
		r.fail(key, "%v", err)
	}
	switch rule, ruled := ruleFor(key); {
	case otherRoleKeys[r.role].has(key):
		e.note = "a " + string(r.role) + " has no use for it"
	case ruled && rule.refuses(e.text):
		r.fail(key, "not supported: %s", rule.reason)
	case ruled:
		e.note = rule.reason
	case slices.Contains(tlsKeys, key):
		e.note = "security.protocol has no TLS, or no store needs it"
	case slices.Contains(saslKeys, key):
		e.note = "security.protocol has no SASL, or sasl.mechanism doesn't need it"
	case roleKeys()[producerRole][key] || roleKeys()[consumerRole][key]:
		e.note = "a " + string(r.role) + " has no use for it"
	default:
		r.mistakes.add(e.source, "%s", conftext.Unknown("key", e.key, knownKeys()))
	}
}

var (
	securityKey = regexp.MustCompile(`^(ssl|sasl|security)\.`)
	secretKey   = regexp.MustCompile(`password|passphrase|secret|jaas|\.key$|^sasl\.oauthbearer\.config|^config\.providers\.`)
	urlSecrets  = regexp.MustCompile(`//[^/]*@|\?.*`)
)

func (e *entry) shown() string {
	switch key := keynames.Canonical(e.key); {
	case e.text != "" && secretKey.MatchString(key), strings.Contains(e.text, "PRIVATE KEY"):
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
