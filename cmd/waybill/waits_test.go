package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// idleKind is for waits that no replica runs.
var idleKind = durable.Kind{
	OnReply:   func(context.Context, *sql.Tx, durable.Reply) error { return nil },
	OnTimeout: func(context.Context, *sql.Tx, durable.Row) error { return nil },
}

func setupWaits(t *testing.T, d databases.DB, cfg durable.Config) (*sql.DB, *durable.Waits) {
	db := d.Connect(t)
	cfg.Dialect, cfg.Group, cfg.Topics = d.Dialect, "shop", map[string]await.Key{"status": nil}
	return db, expect.Must(durable.Setup(t.Context(), db, cfg))(t)
}

func startWaits(t *testing.T, db *sql.DB, kind *durable.Definition, waits ...durable.Wait) {
	tx := expect.Must(db.BeginTx(t.Context(), nil))(t)
	for _, w := range waits {
		expect.OK(t, kind.Start(t.Context(), tx, w))
	}
	expect.OK(t, tx.Commit())
}

func TestWaitsAreListedAndCancelledAllOrNone(t *testing.T) {
	databases.Each(t, func(t *testing.T, d databases.DB) {
		s := shellOnDatabase(t, d.URL())
		db, waits := setupWaits(t, d, durable.Config{})
		past, future := time.Now().Add(-3*time.Hour), time.Date(2100, 1, 2, 3, 4, 5, 0, time.UTC)
		startWaits(t, db, waits.Define("pay", idleKind),
			durable.Wait{Key: "c,d"}, durable.Wait{Key: "a", Deadline: future, Args: 7}, durable.Wait{Key: "-b", Deadline: past})
		startWaits(t, db, waits.Define("ship", idleKind), durable.Wait{Key: "a", Deadline: past.Add(time.Hour)})

		const list = "waits list --format jsonl "
		s.expect(s.exits(0, "4 open, and 2 of them overdue", list), "kind,key,args", "pay,-b,null ship,a,null pay,a,7 pay,c,d,null")
		s.expect(s.ok(list+"--kind pay --key c,d --key a --key a"), "key,deadline", "a,2100-01-02T03:04:05.000000Z c,d,null")
		s.expect(s.ok(list+"--overdue --key a"), "kind", "ship")

		s.exits(1, "nothing was cancelled", "waits cancel pay a c,d z")
		s.exits(0, "Cancelled 2.", "waits cancel pay -- -b a a")
		s.expect(s.ok(list), "kind,key", "ship,a pay,c,d")
	})
}

func TestKeysAndArgumentsOfWaitsStayText(t *testing.T) {
	d := databases.SQLite(t)
	s := shellOnDatabase(t, d.URL())
	db, waits := setupWaits(t, d, durable.Config{})
	kind, due := waits.Define("k\x1b", idleKind), time.Date(2001, 2, 3, 4, 5, 0, 0, time.UTC)
	for i, text := range []string{"\x1b[2J\u009b\n", "=1+1", "\xff"} {
		startWaits(t, db, kind, durable.Wait{Key: text, Args: text[:min(len(text), 6)], Deadline: due.Add(time.Duration(i) * time.Second)})
	}
	rows := strings.Split(strings.TrimSpace(s.ok("waits list")), "\n")
	var got []string
	for _, row := range rows[:3] {
		cells := strings.Fields(row)
		got = append(got, cells[0], cells[1], cells[3], cells[5])
	}
	expect.Equal(t, got, []string{
		"KIND", "KEY", "DEADLINE", "ARGS",
		`"k\x1b"`, `"\x1b[2J\u009b\n"`, "2001-02-03T04:05:00Z", `"\u001b[2J\u009b"`,
		`"k\x1b"`, `'=1+1'`, "2001-02-03T04:05:01Z", `'"=1+1"'`,
	})
	s.exits(1, `\x1b[2J`, "waits cancel k\x1b \x1b[2J")
	s.exits(0, "Cancelled 1.", "waits cancel k\x1b \xff")
	s.expect(s.ok("waits list --format jsonl"), "key", `\u001b[2J\u009b\n =1+1`)
}

func TestWaitsAreFoundAndMistakesExplained(t *testing.T) {
	d := databases.SQLite(t)
	s := shellOnDatabase(t, d.URL())
	const table = `Other's"waits`
	db, _ := setupWaits(t, d, durable.Config{Table: table, Inbox: inbox.Config{Table: "replies"}})
	expect.Equal(t, s.exits(0, "0 open", "waits list --inbox-table replies --table "+table), "")
	s.exits(1, "give --inbox-table", "waits list --table "+table)
	s.exits(1, `no waits "waybill_waits"`, "waits list")
	s.exits(1, `no waits "replies"`, "waits cancel pay a --table replies")
	s.exits(1, "no inbox", "parked list --table "+table)
	s.exits(2, "would select everything", "waits list --kind=")
	s.exits(2, "<key>", "waits cancel pay")
	expect.Must(db.ExecContext(t.Context(), `UPDATE "Other's""waits_state" SET version = 99`))(t)
	s.exits(1, "version 99", "waits list --inbox-table replies --table "+table)
}

func TestALongListOfWaitsIsWholeAndEndsAtAClosedPipe(t *testing.T) {
	d := databases.PostgreSQL(t) // SQLite is slow under the race detector
	expect.Long(t)
	s := shellOnDatabase(t, d.URL())
	db, waits := setupWaits(t, d, durable.Config{})
	var many []durable.Wait
	keys := testbed.Numbers(0, 2*tablePage+1)
	for _, key := range keys {
		many = append(many, durable.Wait{Key: key})
	}
	startWaits(t, db, waits.Define("pay", idleKind), many...)
	var got []string
	for line := range strings.Lines(s.ok("waits list")) {
		got = append(got, strings.Fields(line)[1])
	}
	expect.Equal(t, slices.Sorted(slices.Values(got)), append(distinct(keys), "KEY"))

	closed, pipe, err := os.Pipe()
	expect.OK(t, errors.Join(err, closed.Close()))
	cmd := s.command("waits list")
	cmd.Stdout = pipe
	expect.OK(t, errors.Join(cmd.Run(), pipe.Close()))
}

func TestParkedRepliesAndDeadlinesTakeEachRemedy(t *testing.T) {
	databases.Each(t, func(t *testing.T, d databases.DB) {
		s := newShop(t, d)
		waits := expect.Must(durable.Setup(s.ctx, s.sql, durable.Config{
			Dialect: d.Dialect, Group: s.topic, Topics: map[string]await.Key{s.topic: await.ByJSONPath("no")}, Logger: s.log,
		}))(t)
		end := func(key, how string) error {
			if strings.Contains(how, "?") && !s.mended.Load() {
				return consumer.Permanent(errors.New("no such customer"))
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			s.handled[key] = []string{how}
			return nil
		}
		kind := waits.Define("pay", durable.Kind{
			OnReply: func(_ context.Context, _ *sql.Tx, r durable.Reply) error {
				var reply struct{ Says string }
				return errors.Join(json.Unmarshal(r.Value, &reply), end(r.Wait.Key, reply.Says))
			},
			OnTimeout: func(_ context.Context, _ *sql.Tx, w durable.Row) error { return end(w.Key, "overdue?") },
		})
		startWaits(t, s.sql, kind, durable.Wait{Key: "a"}, durable.Wait{Key: "b"}, durable.Wait{Key: "c"},
			durable.Wait{Key: "x", Deadline: time.Now()}, durable.Wait{Key: "y", Deadline: time.Now()}, durable.Wait{Key: "z", Deadline: time.Now()})
		for _, key := range []string{"a", "b", "c"} {
			testbed.Put(t, s.broker, broker.Message{Topic: s.topic, Key: []byte("other"), Value: fmt.Appendf(nil, `{"no":%q,"says":"paid?"}`, key)})
		}
		s.background(func(ctx context.Context) error { return waits.Run(ctx, s.broker) })
		s.parks(6, 0)
		id := s.ids()
		s.expect(s.ok("parked list --format jsonl --topic (deadlines) --key x"), "key,reason", `x,OnTimeout of \"pay\": no such customer`)

		s.stdin = strings.Replace(s.ok("parked show "+id["a"]), "paid?", "paid", 1)
		s.exits(0, "Replaced 1", "parked replace "+id["a"]+" -")
		s.handles("a", "paid")
		s.exits(0, "Discarded 2", "parked discard --yes "+id["b"]+" "+id["x"])
		s.mended.Store(true)
		s.stdin = s.ok("parked show " + id["y"])
		s.exits(0, "Replaced 1", "parked replace "+id["y"]+" -")
		s.exits(0, "Retrying 2", "parked retry "+id["c"]+" "+id["z"])
		s.handles("c", "paid?")
		s.handles("y", "overdue?")
		s.handles("z", "overdue?")

		// Without its reply b goes on waiting, and without its deadline x is cancelled.
		expect.Eventually(t, "one wait is left", func() bool { return expect.Must(waits.Stats(s.ctx))(t)["pay"].Open == 1 })
		s.expect(s.ok("waits list --format jsonl"), "key", "b")
		s.parks(0, 0)
		s.mu.Lock()
		defer s.mu.Unlock()
		expect.Equal(t, len(s.handled), 4)
	})
}
