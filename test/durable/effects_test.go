package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/expect"
)

// This file has the fixture's kinds, and the checks of what they did. An effect is a text such as
// "a: yes", "a: timed out" or "a: yes, after cancelled". A kind other than order comes first, as in "ship a: yes".

var errNoStock = errors.New("no stock")

// define adds a kind that records its replies and time-outs.
func (f *fixture) define(name string) *durable.Kind {
	f.kinds[name] = &durable.Kind{OnReply: f.onReply, OnTimeout: f.onTimeout}
	return f.kinds[name]
}

func (f *fixture) onReply(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
	return f.record(ctx, tx, r.Wait, string(r.Value))
}

func (f *fixture) onTimeout(ctx context.Context, tx *sql.Tx, w durable.Row) error {
	return f.record(ctx, tx, w, "timed out")
}

func (f *fixture) onLate(ctx context.Context, tx *sql.Tx, r durable.Reply, ended durable.Outcome) error {
	return f.record(ctx, tx, r.Wait, fmt.Sprintf("%s, after %s", r.Value, ended))
}

// record stores an effect. One that fails is stored first, and must be rolled back.
func (f *fixture) record(ctx context.Context, tx *sql.Tx, w durable.Row, what string) error {
	effect := strings.TrimPrefix(w.Kind+" "+w.Key+": "+what, order+" ")
	if _, err := tx.ExecContext(ctx, f.Bind(`INSERT INTO effects VALUES (?, ?)`), f.clock.Add(1), effect); err != nil {
		return err
	}
	if _, fails := f.failing.Load(effect); fails {
		return errNoStock
	}
	return nil
}

func (f *fixture) fail(effects ...string) {
	for _, effect := range effects {
		f.failing.Store(effect, true)
	}
}

// prefixed matches the values that begin with the wait's argument. The rest is the payload.
var prefixed = matchers.Func(func(m *broker.Message, prefix string) (matchers.Verdict, error) {
	rest, match := strings.CutPrefix(string(m.Value), prefix)
	return matchers.Verdict{Match: match, Payload: []byte(rest)}, nil
})

func (f *fixture) effects() (effects []string) {
	f.Helper()
	rows := expect.Must(f.db.QueryContext(f.ctx, `SELECT event FROM effects ORDER BY seq`))(f)
	defer rows.Close()
	for rows.Next() {
		effects = append(effects, "")
		expect.OK(f, rows.Scan(&effects[len(effects)-1]))
	}
	expect.OK(f, rows.Err())
	return effects
}

func subject(effect string) string {
	subject, _, _ := strings.Cut(effect, ": ")
	return subject
}

func bySubject(effects []string) []string {
	return slices.SortedStableFunc(slices.Values(effects), func(a, b string) int { return strings.Compare(subject(a), subject(b)) })
}

// soon waits until holds does, but gives up while the fixture's context is still good, so that
// the caller can say what it found.
func (f *fixture) soon(holds func() bool) {
	deadline, _ := f.ctx.Deadline()
	for !holds() && time.Until(deadline) > expect.Patience/4 {
		time.Sleep(20 * time.Millisecond)
	}
}

// sees waits for these effects: those alone, once each, and each wait's in this order.
func (f *fixture) sees(effects ...string) {
	f.Helper()
	f.soon(func() bool { return f.rowsIn("effects") >= len(effects) })
	if got, want := bySubject(f.effects()), bySubject(effects); !slices.Equal(got, want) {
		f.Fatalf("got  %q\nwant %q", got, want)
	}
}

// settlesOn is sees, and checks that the topics hold nothing that has a further effect.
func (f *fixture) settlesOn(effects ...string) {
	f.Helper()
	f.catchUp()
	f.sees(effects...)
}

// leavesOpen checks which orders have an open wait.
func (f *fixture) leavesOpen(keys ...string) {
	f.Helper()
	expect.Equal(f, slices.Sorted(slices.Values(f.listKeys(durable.Filter{Kind: order}))), keys)
}

// counts waits until the replica has counted this for orders.
func (f *fixture) counts(r *replica, want durable.Counts) {
	f.Helper()
	f.soon(func() bool { return r.Counts()[order] == want })
	expect.Equal(f, r.Counts()[order], want)
}

// waitingMessages are held in the inbox, or are among the answers, or both. That depends on when each was read.
const waitingMessages = `(SELECT lane, topic, message_offset FROM waybill_inbox_held
	WHERE id NOT IN (SELECT head FROM waybill_inbox_parked WHERE reason IS NOT NULL)
	UNION SELECT lane, topic, reply_offset FROM waybill_waits_answers WHERE NOT parked) AS waiting`

// keeps waits until this many messages are parked and this many more wait their turn, and returns the parked ones by key.
func (f *fixture) keeps(parked, waiting int) map[string]inbox.Row {
	f.Helper()
	type kept struct{ parked, waiting int }
	var got kept
	want, in := kept{parked, waiting}, f.waits().Inbox()
	f.soon(func() bool {
		got = kept{int(expect.Must(in.Stats(f.ctx))(f).Parked), f.rowsIn(waitingMessages)}
		return got == want
	})
	expect.Equal(f, got, want)
	rows := map[string]inbox.Row{}
	for row, err := range in.Parked(f.ctx) {
		expect.OK(f, err)
		rows[string(row.Message.Key)] = row
	}
	return rows
}
