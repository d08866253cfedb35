package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

const (
	unreadableReason = `a \u escape or a character can't be read: write a backslash as \\, and keep the file in one encoding`
	encryptedReason  = "only Sterling can decrypt this value: put it in the environment, and write ${NAME}"
)

// A keyReader gives typed access to the values of one role of a config group. Properties.Producer and
// Properties.Consumer use one each.
//
// Its methods return no error. They record it in errs and return a zero value, so that one pass finds
// every error. It also records which keys were read, so that finish can report on the others.
type keyReader struct {
	role        role
	file, group string
	clientKind  clientKind
	needsBroker bool // the file has no address, so an override may give one
	env         configfile.Expander

	entries  map[string]*entry // by the Java name of the key
	replaced []*entry          // entries that a later line or an override has replaced
	defaults []Setting         // for the report
	asked    map[string]bool   // every key that was asked for, with a line or without
	errs     Mistakes
	registry registryState
}

// An entry is a line, with what has become of it.
type entry struct {
	line
	text    string // the value, trimmed and with its variables expanded
	used    bool   // its value was read
	failed  bool   // it has an error
	ignored bool
	note    string
}

func newKeyReader(forRole role) *keyReader {
	return &keyReader{role: forRole, entries: map[string]*entry{}, asked: map[string]bool{}}
}

// add adds a line. It replaces an earlier one with the same key, in either spelling.
func (r *keyReader) add(l line) {
	key := keynames.Canonical(l.key)
	if old := r.entries[key]; old != nil {
		old.text, old.ignored, old.note = old.value, true, "replaced by "+l.source.String()
		r.replaced = append(r.replaced, old)
	}
	r.entries[key] = &entry{line: l}
}

// has reports whether the key has a value. An empty one counts as none.
func (r *keyReader) has(key string) bool {
	e := r.entries[key]
	return e != nil && (e.unreadable || strings.TrimSpace(e.value) != "")
}

// text returns the key's value with its variables expanded, or "" if it is missing or invalid. For a
// missing key, defaultValue goes in the report unless it is nil. It is never returned.
func (r *keyReader) text(key string, defaultValue any) string {
	r.asked[key] = true
	e := r.entries[key]
	if !r.has(key) && defaultValue != nil {
		r.defaults = append(r.defaults, Setting{Key: key, Value: fmt.Sprint(defaultValue)})
	}
	switch {
	case e == nil:
		return ""
	case e.used:
		return e.text
	}
	e.used = true
	text, env, err := r.env.Expand(e.value)
	text = strings.TrimSpace(text)
	switch {
	case e.unreadable:
		r.fail(key, unreadableReason)
	case err != nil:
		r.fail(key, "%v", err)
	case strings.HasPrefix(text, "encrypted:"):
		r.fail(key, encryptedReason)
	default:
		e.text, e.source.Env = text, env
	}
	return e.text
}

// is reports whether the key has exactly that value.
func (r *keyReader) is(key, value string) bool { return r.has(key) && r.text(key, nil) == value }

// fail records an error at the key's line, unless that line already has one. The message must not
// quote the value, which may be a secret.
func (r *keyReader) fail(key, format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	if e := r.entries[key]; e == nil {
		r.errs.add(Source{File: r.file}, "config group %q has no %s key %s: %s", r.group, r.role, key, reason)
	} else if !e.failed {
		e.used, e.failed = true, true
		if strings.HasPrefix(e.text, `"`) || strings.HasPrefix(e.text, "'") {
			reason += " (the quotes are part of the value)"
		}
		r.errs.add(e.source, "%s: %s", e.key, reason)
	}
}

// allValid reports whether none of the keys has an error. Callers use it to leave out an error that
// only follows from another.
func (r *keyReader) allValid(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return r.entries[key] != nil && r.entries[key].failed })
}

// exclusive records an error if more than one of the keys has a value.
func (r *keyReader) exclusive(keys ...string) {
	var first *entry
	for _, key := range keys {
		if r.has(key) && first != nil {
			r.fail(key, "%s says the same thing (%s): keep one of them", first.key, first.source)
		} else if r.has(key) {
			first = r.entries[key]
		}
	}
}

// note sets the remark that the report shows beside the key.
func (r *keyReader) note(key, note string) {
	if e := r.entries[key]; e != nil {
		e.note = note
	}
	if i := slices.IndexFunc(r.defaults, func(s Setting) bool { return s.Key == key }); i >= 0 {
		r.defaults[i].Note = note
	}
}

// number returns the key's value, clamped to the range from lowest to highest, or 0 if it has none.
func (r *keyReader) number(key string, defaultValue any, lowest, highest int) int {
	text := r.text(key, defaultValue)
	if text == "" {
		return 0
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		r.fail(key, "want a whole number from %d to %d", lowest, highest)
		return 0
	}
	return int(clamp(r, key, n, int64(lowest), int64(highest)))
}

// clamp moves n into Waybill's range, and notes that in the report. A value outside it is no error,
// because the other clients accept wider ranges.
func clamp[T int64 | float64](r *keyReader, key string, n, lowest, highest T) T {
	if n < lowest {
		r.note(key, fmt.Sprintf("raised to %d, the least that Waybill works with", int64(lowest)))
	} else if n > highest {
		r.note(key, fmt.Sprintf("lowered to %d, the most that Waybill works with", int64(highest)))
	}
	return min(max(n, lowest), highest)
}

// maxDuration is the longest time that Kafka's protocol can express.
const maxDuration = math.MaxInt32 * time.Millisecond

// millis is number for a duration in milliseconds. It takes fractions, as librdkafka does.
func (r *keyReader) millis(key string, defaultValue, lowest, highest time.Duration) time.Duration {
	text := r.text(key, defaultValue.Milliseconds())
	if text == "" {
		return 0
	}
	ms, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "+0123456789.") != "" {
		r.fail(key, "want milliseconds from %d to %d", lowest.Milliseconds(), highest.Milliseconds())
		return 0
	}
	ms = clamp(r, key, ms, float64(lowest.Milliseconds()), float64(highest.Milliseconds()))
	return time.Duration(ms * float64(time.Millisecond))
}

// choice looks up the key's value in meanings, ignoring case. If the key has no value, it looks up
// defaultValue.
func choice[T any](r *keyReader, key, defaultValue string, meanings map[string]T) T {
	text := r.text(key, defaultValue)
	for word, meaning := range meanings {
		if strings.EqualFold(word, text) {
			return meaning
		}
	}
	if text != "" {
		r.fail(key, "want one of %s", strings.Join(slices.Sorted(maps.Keys(meanings)), ", "))
	}
	return meanings[defaultValue]
}

var booleans = map[string]bool{"true": true, "false": false, "t": true, "f": false, "1": true, "0": false}

func (r *keyReader) flag(key string, defaultValue bool) bool {
	return choice(r, key, strconv.FormatBool(defaultValue), booleans)
}
