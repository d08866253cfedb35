package durable_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/expect"
)

// A model knows how each wait must end. Each wait matches only the replies that were made for it,
// so a message from before its start, which may or may not count, makes no difference.
type model struct {
	*fixture
	check   *rapid.T
	topics  []string
	running *replica
	serial  int
	open    map[string]*modelWait // each key's latest, unless it is known to have ended
	want    []string
}

type modelWait struct {
	key, prefix string
	end         string // the first reply or the time-out, which may not have taken effect yet
}

// ended notes that the database no longer has a wait, which must have had an answer.
func (m *model) ended(w *modelWait) {
	if w.end == "" {
		m.check.Fatalf("%s ended without a reply or a deadline", w.key)
	}
	m.want = append(m.want, w.key+": "+w.end)
	delete(m.open, w.key)
}

// changed checks the result of a call that needs an open wait, and reports whether it had one.
func (m *model) changed(key string, err error) bool {
	switch w := m.open[key]; {
	case err == nil && w != nil:
		return true
	case !errors.Is(err, durable.ErrNotOpen):
		m.check.Fatalf("%s: got %v for the wait %+v", key, err, w)
	case w != nil:
		m.ended(w)
	}
	return false
}

func (m *model) start(key string, replyFirst bool) {
	m.serial++
	w := &modelWait{key: key, prefix: fmt.Sprint(m.serial, ".")}
	orders, tx := m.kind(order), m.begin()
	defer func() { _ = tx.Rollback() }()
	switch err := orders.Start(m.ctx, tx, durable.Wait{Key: key, Args: w.prefix}); {
	case errors.Is(err, durable.ErrOpen) && m.open[key] != nil:
		return
	case err != nil:
		m.check.Fatalf("start %s: %v", key, err)
	case m.open[key] != nil:
		m.ended(m.open[key])
	}
	m.open[key] = w
	if replyFirst {
		m.reply(key)
		time.Sleep(20 * time.Millisecond)
	}
	expect.OK(m.fixture, tx.Commit())
}

func (m *model) reply(key string) {
	m.serial++
	value := "stray"
	if w := m.open[key]; w != nil {
		value = fmt.Sprint(w.prefix, m.serial)
		if w.end == "" {
			w.end = value
		}
	}
	m.putOn(rapid.SampledFrom(m.topics).Draw(m.check, "topic"), int32(key[len(key)-1]%2), key+": "+value)
	instant()
}

func (m *model) step(key, action string) {
	switch w := m.open[key]; action {
	case "start", "start with a reply":
		m.start(key, action != "start")
	case "reply":
		m.reply(key)
	case "cancel":
		if m.changed(key, m.cancel(key)) {
			delete(m.open, key)
		}
	case "expire":
		// A second deadline would make a late reply timely, or not, depending on when it was read.
		if (w == nil || w.end != "timed out") && m.changed(key, m.setDeadline(key, instant())) && w.end == "" {
			w.end = "timed out"
		}
	case "pause":
		time.Sleep(50 * time.Millisecond)
	case "stop or run":
		if m.running == nil {
			m.running = m.run()
		} else {
			m.running.stop()
			m.running = nil
		}
	}
}

func TestRandomCallsRepliesAndRestartsEndEachWaitAsTheModelSays(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		topics := []string{f.topic, f.addTopic(2)}
		f.kinds[order].Matcher = prefixed
		round := 0
		rapid.Check(f.T, func(r *rapid.T) {
			// The rounds share the tables and the topics, and differ in their keys.
			round++
			f.ctx = expect.Context(f)
			keys := numbered(fmt.Sprint("r", round, "k%d"), 4)
			m := &model{fixture: f, check: r, open: map[string]*modelWait{}, topics: topics[:rapid.IntRange(1, 2).Draw(r, "topics")]}
			f.kinds[order].Topics = m.topics
			m.running = f.run()
			defer func() { f.waits().stop() }()
			actions := []string{"start", "reply", "start with a reply", "expire", "cancel", "pause", "stop or run"}
			for range 40 {
				m.step(rapid.SampledFrom(keys).Draw(r, "key"), rapid.SampledFrom(actions).Draw(r, "action"))
			}
			if m.running == nil {
				f.run()
			}
			for _, w := range m.open {
				if w.end != "" {
					m.ended(w)
				}
			}

			ours := func(all []string) []string {
				return bySubject(slices.DeleteFunc(all, func(text string) bool { return !strings.HasPrefix(text, fmt.Sprint("r", round, "k")) }))
			}
			f.catchUp()
			f.soon(func() bool { return len(ours(f.effects())) >= len(m.want) })
			if got, want := ours(f.effects()), bySubject(m.want); !slices.Equal(got, want) {
				r.Fatalf("got  %q\nwant %q", got, want)
			}
			if got, want := ours(f.listKeys(durable.Filter{})), slices.Sorted(maps.Keys(m.open)); !slices.Equal(got, want) {
				r.Fatalf("open are %q, want %q", got, want)
			}
		})
	})
}
