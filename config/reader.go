package config

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/config/internal/conftext"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

const (
	garbled   = `a \u escape or a character can't be read: write a backslash as \\, and keep the file in one encoding`
	encrypted = "only Sterling can decrypt this value: put it in the environment, and write ${NAME}"
)

// A reader hands out the values of one group's role. It records what was asked
// for, so that finish can account for every line.
type reader struct {
	role        role
	file, group string
	dialect     dialect
	needsBroker bool // so its credentials belong to no address yet
	env         conftext.Expander

	entries  map[string]*entry // by canonical key
	replaced []*entry          // by a later line or an override
	defaults []Setting
	asked    map[string]bool
	mistakes Mistakes
}

type entry struct {
	line
	text    string // the value, trimmed, with the environment's filled in
	taken   bool
	faulty  bool
	ignored bool
	note    string
}

func newReader(as role) *reader {
	return &reader{role: as, entries: map[string]*entry{}, asked: map[string]bool{}}
}

func (r *reader) put(l line) {
	key := keynames.Canonical(l.key)
	if old := r.entries[key]; old != nil {
		old.text, old.ignored, old.note = old.value, true, "replaced by "+l.source.String()
		r.replaced = append(r.replaced, old)
	}
	r.entries[key] = &entry{line: l}
}

// has reports whether the key has a value. An empty one counts as none.
func (r *reader) has(key string) bool {
	e := r.entries[key]
	return e != nil && (e.garbled || strings.TrimSpace(e.value) != "")
}

// text returns the key's value, or "" if it has none or a faulty one. standard
// is the default to report, if there is one to speak of.
func (r *reader) text(key string, standard any) string {
	r.asked[key] = true
	e := r.entries[key]
	if !r.has(key) && standard != nil {
		r.defaults = append(r.defaults, Setting{Key: key, Value: fmt.Sprint(standard)})
	}
	switch {
	case e == nil:
		return ""
	case e.taken:
		return e.text
	}
	e.taken = true
	text, env, err := r.env.Expand(e.value)
	switch text = strings.TrimSpace(text); {
	case e.garbled:
		r.fail(key, garbled)
	case err != nil:
		r.fail(key, "%v", err)
	case strings.HasPrefix(text, "encrypted:"):
		r.fail(key, encrypted)
	default:
		e.text, e.source.Env = text, env
	}
	return e.text
}

// is reports whether the key has exactly that value.
func (r *reader) is(key, value string) bool { return r.has(key) && r.text(key, nil) == value }

// fail records a mistake at the key's line, unless it has one. It must not quote the value.
func (r *reader) fail(key, format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	if e := r.entries[key]; e == nil {
		r.mistakes.add(Source{File: r.file}, "config group %q has no %s key %s: %s", r.group, r.role, key, reason)
	} else if !e.faulty {
		e.taken, e.faulty = true, true
		if strings.HasPrefix(e.text, `"`) || strings.HasPrefix(e.text, "'") {
			reason += " (the quotes are part of the value)"
		}
		r.mistakes.add(e.source, "%s: %s", e.key, reason)
	}
}

// sound reports whether none of the keys has a mistake, from which another would only follow.
func (r *reader) sound(keys ...string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return r.entries[key] != nil && r.entries[key].faulty })
}

// exclusive refuses all but the first of the keys that have a value.
func (r *reader) exclusive(keys ...string) {
	var first *entry
	for _, key := range keys {
		if r.has(key) && first != nil {
			r.fail(key, "%s says the same thing (%s): keep one of them", first.key, first.source)
		} else if r.has(key) {
			first = r.entries[key]
		}
	}
}

func (r *reader) note(key, note string) {
	if e := r.entries[key]; e != nil {
		e.note = note
	}
	if i := slices.IndexFunc(r.defaults, func(s Setting) bool { return s.Key == key }); i >= 0 {
		r.defaults[i].Note = note
	}
}

// number returns a whole number from least to most, or 0.
func (r *reader) number(key string, standard any, least, most int) int {
	text := r.text(key, standard)
	if text == "" {
		return 0
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		r.fail(key, "want a whole number from %d to %d", least, most)
		return 0
	}
	return int(clamp(r, key, n, int64(least), int64(most)))
}

// clamp moves a size or a time into Waybill's range, since the other clients' are wider.
func clamp[T int64 | float64](r *reader, key string, n, least, most T) T {
	if n < least {
		r.note(key, fmt.Sprintf("raised to %d, the least that Waybill works with", int64(least)))
	} else if n > most {
		r.note(key, fmt.Sprintf("lowered to %d, the most that Waybill works with", int64(most)))
	}
	return min(max(n, least), most)
}

// forever is the longest time that Kafka's protocol can express.
const forever = math.MaxInt32 * time.Millisecond

// millis returns a duration from least to most, or 0. librdkafka allows fractions.
func (r *reader) millis(key string, standard, least, most time.Duration) time.Duration {
	text := r.text(key, standard.Milliseconds())
	if text == "" {
		return 0
	}
	ms, err := strconv.ParseFloat(text, 64)
	if err != nil || strings.Trim(text, "+0123456789.") != "" {
		r.fail(key, "want milliseconds from %d to %d", least.Milliseconds(), most.Milliseconds())
		return 0
	}
	ms = clamp(r, key, ms, float64(least.Milliseconds()), float64(most.Milliseconds()))
	return time.Duration(ms * float64(time.Millisecond))
}

// choice returns the meaning of the key's value in any case, or else of standard.
func choice[T any](r *reader, key, standard string, meanings map[string]T) T {
	text := r.text(key, standard)
	for word, meaning := range meanings {
		if strings.EqualFold(word, text) {
			return meaning
		}
	}
	if text != "" {
		r.fail(key, "want one of %s", strings.Join(slices.Sorted(maps.Keys(meanings)), ", "))
	}
	return meanings[standard]
}

var truths = map[string]bool{"true": true, "false": false, "t": true, "f": false, "1": true, "0": false}

func (r *reader) flag(key string, standard bool) bool {
	return choice(r, key, strconv.FormatBool(standard), truths)
}
