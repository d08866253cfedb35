package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

// A shop is a shell with a database, whose outbox and inbox are joined by the shell's topic.
type shop struct {
	*shell
	ctx context.Context
	sql *sql.DB
	out *outbox.Outbox
	in  *inbox.Inbox
	log *slog.Logger

	mended  atomic.Bool // the handler takes every message
	mu      sync.Mutex
	handled map[string][]string // by key
}

func newShop(t *testing.T, d databases.DB) *shop {
	s := &shop{shell: newShell(t), ctx: expect.Context(t), sql: d.Connect(t), handled: map[string][]string{}}
	s.db, s.log = d.URL(), slog.New(slog.NewTextHandler(t.Output(), nil))
	s.out = expect.Must(outbox.Setup(s.ctx, s.sql, outbox.Config{Dialect: d.Dialect}))(t)
	s.in = expect.Must(inbox.Setup(s.ctx, s.sql, inbox.Config{Dialect: d.Dialect, Logger: s.log}))(t)
	return s
}

// stage writes a message to the outbox for each value, whose first letter is its key.
func (s *shop) stage(topic string, values ...string) {
	from := expect.Must(sender.New(nil, sender.Config{Topic: topic, Transactional: true}))(s)
	tx := expect.Must(s.sql.BeginTx(s.ctx, nil))(s)
	for _, value := range values {
		expect.OK(s, from.SendIn(s.ctx, s.out.In(tx), sender.Message{Key: []byte(value[:1]), Value: []byte(value), Headers: headersOf([]pair{{"source", "shop"}})}))
	}
	expect.OK(s, tx.Commit())
}

func (s *shop) background(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(s.ctx)
	result := expect.Go(func() error { return run(ctx) })
	s.Cleanup(func() { cancel(); expect.OK(s, expect.Receive(s, result)) })
}

// refuser is a broker that refuses each value with a "!".
type refuser struct{ broker.Wrapper }

func (b refuser) Produce(m *broker.Message, route broker.Route, done func(error)) {
	if strings.Contains(string(m.Value), "!") {
		done(broker.ErrTooLarge)
		return
	}
	b.Broker.Produce(m, route, done)
}

// run starts the relay, and an inbox that fails on each value with a "?".
func (s *shop) run() {
	s.background(func(ctx context.Context) error {
		return s.out.Relay(ctx, refuser{broker.Wrapper{Broker: s.broker}}, outbox.RelayConfig{AtLeastOnce: true, Logger: s.log})
	})
	c := expect.Must(consumer.Open(s.ctx, s.broker, consumer.Config{Topics: []string{s.topic}, Group: s.topic, MaxIdleSleep: 50 * time.Millisecond, Logger: s.log}))(s)
	s.background(func(ctx context.Context) error {
		return s.in.Run(ctx, c, func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error {
			if strings.Contains(string(d.Value), "?") && !s.mended.Load() {
				return consumer.Permanent(errors.New("no such customer \x1b[2J\nin a second line"))
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			// A transaction that another message has failed is repeated.
			if seen := s.handled[string(d.Key)]; !slices.Contains(seen, string(d.Value)) {
				s.handled[string(d.Key)] = append(seen, string(d.Value))
			}
			return nil
		})
	})
}

// parks waits until the inbox and the outbox together have so many messages parked and held.
func (s *shop) parks(parked, held int64) {
	s.Helper()
	expect.Eventually(s, "the messages are parked", func() bool {
		out, in := expect.Must(s.out.Stats(s.ctx))(s), expect.Must(s.in.Stats(s.ctx))(s)
		return out.Pending == 0 && out.Parked+in.Parked == parked && out.Held+in.Held == held
	})
}

func (s *shop) handles(key, want string) {
	s.Helper()
	var got []string
	expect.Eventually(s, "the messages are handled", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		got = s.handled[key]
		return len(got) > strings.Count(want, " ")
	})
	expect.Equal(s, strings.Join(got, " "), want)
}

// ids returns the ids that the list has, by key.
func (s *shop) ids() map[string]string {
	ids := map[string]string{}
	for line := range strings.Lines(s.ok("parked list --format jsonl")) {
		var row struct{ ID, Key string }
		expect.OK(s, json.Unmarshal([]byte(line), &row))
		ids[row.Key] = row.ID
	}
	return ids
}

func TestHeldMessagesFollowInOrderAfterEachRemedy(t *testing.T) {
	databases.Each(t, func(t *testing.T, d databases.DB) {
		s := newShop(t, d)
		s.stage(s.topic, "a0?", "a1", "a2", "b0?", "b1", "c0?", "c1", "x0!", "x1", "x2", "y0!", "y1")
		s.stage("missing"+s.topic, "z0", "w0")
		s.run()
		s.parks(7, 7)
		id := s.ids()
		s.expect(s.exits(0, "7 parked, and 7 held", "parked list --format jsonl"), "key,held", "a,2 b,1 c,1 x,2 y,1 z,0 w,0")
		s.expect(s.ok("parked show --held "+id["a"]), "value", "a1 a2")
		s.expect(s.ok("parked show --held "+id["x"]), "value", "x1 x2")

		for _, key := range []string{"a", "x"} {
			s.stdin = strings.NewReplacer("0?", "0", "0!", "0").Replace(s.exits(0, "holds 2 more", "parked show "+id[key]))
			s.exits(0, "Replaced 1", "parked replace "+id[key]+" -")
			s.handles(key, key+"0 "+key+"1 "+key+"2")
		}
		s.expect(s.exits(0, "Discarded 1 in the outbox", "parked discard --yes "+id["b"]+" "+id["y"]), "value", "b0? y0!")
		s.handles("b", "b1")
		s.handles("y", "y1")

		s.stdin = "z1"
		s.ok("parked replace --value --topic $T " + id["z"] + " -")
		s.handles("z", "z1")
		s.ok("parked replace --topic $T " + id["w"])
		s.handles("w", "w0")
		s.mended.Store(true)
		s.exits(0, "Retrying 1 in the inbox", "parked retry --all --reason customer")
		s.handles("c", "c0? c1")
		s.parks(0, 0)
		for _, m := range s.stored() {
			expect.Equal(t, []any{len(m.Headers), m.Headers[0].Key}, []any{2, "source"})
		}
	})
}

func TestTheListFiltersAndCannotControlTheTerminal(t *testing.T) {
	s := newShop(t, databases.SQLite(t))
	s.stage(s.topic, "\x1b?", "\x9b!", "a?")
	s.stage("missing"+s.topic, "z")
	s.run()
	s.parks(4, 0)
	rows := strings.Split(strings.TrimSpace(s.ok("parked list")), "\n")
	expect.Equal(t, strings.Fields(rows[1])[3:], []string{"0", s.topic, s.topic, `"\x1b"`, "no", "such", "customer", `\x1b[2J`})
	expect.Equal(t, []any{len(rows), strings.Fields(rows[3])[6]}, []any{5, `"\x9b"`})
	expect.Equal(t, s.ok("parked show --value outbox:2"), "\x9b!")
	s.exits(0, `\x1b[2J`+"\n  in a second line", "parked show "+strings.Fields(rows[1])[0])
	for filter, want := range map[string]string{
		"--group $T --key a --key z": "a", "--destination= --reason topic": "z", "--topic missing$T": "z", "--in inbox --key z": "",
	} {
		s.expect(s.ok("parked list --format jsonl "+filter), "key", want)
	}
	s.exits(0, "Retrying 1 in the outbox", "parked retry outbox:4 outbox:4")
}

func TestAMistakeChangesNothing(t *testing.T) {
	s := newShop(t, databases.SQLite(t))
	s.stage(s.topic, "a0?", "x0!", "x1", "y0!")
	s.run()
	s.parks(3, 1)
	const list = "parked list --format jsonl"
	before, a, x := s.ok(list), s.ids()["a"], s.ok("parked show outbox:2")
	s.file("x", x)
	s.file("twice", x+x)
	s.file("empty", "")
	s.file("topic", strings.Replace(x, s.topic, "other", 1))
	s.file("key", `{"key": "b", "value": "b"}`)
	s.file("offset", `{"offset": 9, "value": "a"}`)
	s.file("partition", `{"partition": 1, "value": "x"}`)
	for line, says := range map[string]string{
		"discard --yes outbox:2 outbox:3":          "outbox:3 is not parked",
		"replace outbox:4 x":                       "another message",
		"replace outbox:2 twice":                   "2 messages",
		"replace outbox:2 --value empty":           "it is empty",
		"replace outbox:2 --value x":               "leave out --value",
		"replace outbox:2 topic":                   "add --topic",
		"replace outbox:2 key":                     "another key",
		"replace outbox:2 partition":               "can't be changed",
		"replace outbox:2 x --max-message-bytes 9": "too large",
		"replace " + a + " offset":                 "another message",
	} {
		expect.Equal(t, s.exits(1, says, "parked "+line), "")
	}
	for line, says := range map[string]string{
		"discard outbox:2":                   "add --yes",
		"discard --yes 2":                    "such as inbox:12",
		"replace outbox:2":                   "give a file",
		"replace outbox:2 --value --topic t": "give a file",
		"retry":                              "either ids or --all",
		"retry outbox:2 --key y":             "filters go with --all",
		"retry --all --reason=":              "would select everything",
	} {
		expect.Equal(t, s.exits(2, says, "parked "+line), "")
	}

	// A closed pipe ends a list quietly, but a discard must not go on without its last copy.
	for line, says := range map[string]string{"list": "", "discard --yes outbox:2": "nothing was discarded"} {
		closed, pipe, err := os.Pipe()
		expect.OK(t, errors.Join(err, closed.Close()))
		var stderr strings.Builder
		cmd := s.command("parked " + line)
		cmd.Stdout, cmd.Stderr = pipe, &stderr
		err = errors.Join(cmd.Run(), pipe.Close())
		expect.Equal(t, []bool{err == nil, stderr.Len() == 0, strings.Contains(stderr.String(), says)}, []bool{says == "", says == "", true})
	}
	expect.Equal(t, s.ok(list), before)
}

// vanishing is a box whose even rows have gone through by the time of a retry.
type vanishing struct {
	operator
	retried []int64
}

func (v *vanishing) Retry(_ context.Context, ids ...int64) error {
	if slices.ContainsFunc(ids, func(id int64) bool { return id%2 == 0 }) {
		return inbox.ErrNotParked
	}
	v.retried = append(v.retried, ids...)
	return nil
}

func TestRetryAllPassesOverRowsThatHaveGoneThrough(t *testing.T) {
	v := new(vanishing)
	retried := expect.Must(retryStillParked(&app{ctx: t.Context()}, &box{operator: v}, []int64{1, 2, 3, 5, 6}))(t)
	expect.Equal(t, []any{retried, v.retried}, []any{3, []int64{1, 3, 5}})
}
