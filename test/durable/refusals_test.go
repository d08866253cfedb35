package durable_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/expect"
)

func TestBadSettingsAreRefused(t *testing.T) {
	f := onSQLite(t)
	f.open()
	for _, c := range []struct {
		want   string
		change func(*durable.Config)
	}{
		{"unknown dialect", func(c *durable.Config) { c.Dialect = 99 }},
		{"Dialect", func(c *durable.Config) { c.Dialect = durable.PostgreSQL }},
		{"missing", func(c *durable.Config) { c.Table = "other" }},
		{"missing", func(c *durable.Config) { c.Inbox.Table = "other" }},
		{"negative", func(c *durable.Config) { c.KeepEnded = -1 }},
		{"negative", func(c *durable.Config) { c.MaxBufferedBytes = -1 }},
		{"negative", func(c *durable.Config) { c.Inbox.MaxBatch = -1 }},
		{"Matcher", func(c *durable.Config) { c.Inbox.Matcher = prefixed }},
		{"sideways", func(c *durable.Config) { c.Reset = "sideways" }},
		{"group", func(c *durable.Config) { c.Group = "" }},
		{"topic", func(c *durable.Config) { c.Topics = nil }},
		{"topic", func(c *durable.Config) { c.Topics = map[string]await.Key{"": nil} }},
		{"replies", func(c *durable.Config) { c.Topics = map[string]await.Key{"replies": await.ByXPath("/[", nil)} }},
		{"replies", func(c *durable.Config) { c.Topics = map[string]await.Key{"replies": await.ByHeader("")} }},
	} {
		cfg := f.cfg
		c.change(&cfg)
		w, err := durable.Open(f.ctx, f.db, cfg)
		if err == nil {
			w.Define(order, *f.kinds[order])
			err = w.Run(expect.Within(t, 5*time.Second), f.broker)
		}
		mentions(t, err, c.want)
	}
}

// mentions checks that an error names its cause, in any case, and lets the test go on.
func mentions(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(want)) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestABadDefinitionIsReportedByStartAndRun(t *testing.T) {
	f := onSQLite(t)
	good := *f.kinds[order]
	many := func(context.Context, *sql.Tx, []durable.Reply) error { return nil }
	for _, c := range []struct {
		want, name string
		kind       durable.Kind
	}{
		{"name", "", good},
		{"name", strings.Repeat("n", 5000), good},
		{order, order, good},
		{"OnReply", "neither", durable.Kind{OnTimeout: f.onTimeout}},
		{"OnReplies", "both", durable.Kind{OnReply: f.onReply, OnReplies: many}},
		{"unlisted", "ship", durable.Kind{OnReply: f.onReply, Topics: []string{"unlisted"}}},
	} {
		r := f.open()
		kind := r.Define(c.name, c.kind)
		mentions(t, f.transact(func(tx *sql.Tx) error { return kind.Start(f.ctx, tx, durable.Wait{Key: "a"}) }), c.want)
		mentions(t, r.Run(expect.Within(t, 5*time.Second), f.broker), c.want)
	}
	expect.Equal(t, f.rowsIn("waybill_waits"), 0)
}

func TestABadWaitIsRefusedAndLeavesItsTransactionUsable(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.kinds[order].OnTimeout = nil
		tx, orders := f.startUncommitted(durable.Wait{Key: "good"}), f.kind(order)
		for _, c := range []struct {
			want string
			wait durable.Wait
		}{
			{"key", durable.Wait{}},
			{"key", durable.Wait{Key: strings.Repeat("k", 1025)}},
			{"arg", durable.Wait{Key: "a", Args: make(chan int)}},
			{"arg", durable.Wait{Key: "a", Args: json.RawMessage(`{`)}},
			{"arg", durable.Wait{Key: "a", Args: strings.Repeat("x", 64<<10)}},
			{"negative", durable.Wait{Key: "a", LookBack: -time.Second}},
			{"OnTimeout", durable.Wait{Key: "a", Deadline: inAnHour()}},
		} {
			mentions(f.T, orders.Start(f.ctx, tx, c.wait), c.want)
		}
		mentions(f.T, orders.SetDeadline(f.ctx, tx, "good", inAnHour()), "OnTimeout")
		mentions(f.T, orders.Start(f.ctx, nil, durable.Wait{Key: "a"}), "transaction")
		expect.OK(f, tx.Commit())
		expect.Is(f, orders.Start(f.ctx, tx, durable.Wait{Key: "a"}), sql.ErrTxDone)
		f.leavesOpen("good")
	})
}

func TestAMessageWithAKeyThatNoWaitCanHaveIsPassedOver(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		longest := strings.Repeat("k", 1024)
		f.start("a", longest)
		f.put(longest+"k: yes", strings.Repeat("k", 100_000)+": yes", ": yes", "\x00\xff: yes", "a: yes")
		f.run()
		f.sees("a: yes")
		f.keeps(0, 0)
		f.leavesOpen(longest)
	})
}
