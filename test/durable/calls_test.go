package durable_test

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/expect"
)

// This file has the fixture's calls as an application.

// begin returns a transaction, which is rolled back if the test leaves it open.
func (f *fixture) begin() *sql.Tx {
	f.Helper()
	tx := expect.Must(f.db.BeginTx(f.ctx, nil))(f)
	f.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

// transact commits what do does, unless that fails.
func (f *fixture) transact(do func(*sql.Tx) error) error {
	f.waits() // the tables must be there before the transaction begins
	tx, err := f.db.BeginTx(f.ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (f *fixture) tryStart(kind string, waits ...durable.Wait) error {
	return f.transact(func(tx *sql.Tx) error {
		for _, w := range waits {
			if err := f.kind(kind).Start(f.ctx, tx, w); err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *fixture) startWaits(kind string, waits ...durable.Wait) {
	f.Helper()
	expect.OK(f, f.tryStart(kind, waits...))
}

// start starts an order's wait for each key, with a deadline that no test reaches.
func (f *fixture) start(keys ...string) {
	f.Helper()
	waits := make([]durable.Wait, len(keys))
	for i, key := range keys {
		waits[i] = durable.Wait{Key: key, Deadline: inAnHour()}
	}
	f.startWaits(order, waits...)
}

// startUncommitted starts an order's wait, and leaves its transaction open.
func (f *fixture) startUncommitted(w durable.Wait) *sql.Tx {
	f.Helper()
	kind, tx := f.kind(order), f.begin()
	expect.OK(f, kind.Start(f.ctx, tx, w))
	return tx
}

func (f *fixture) cancel(key string) error {
	return f.transact(func(tx *sql.Tx) error { return f.kind(order).Cancel(f.ctx, tx, key) })
}

func (f *fixture) setDeadline(key string, deadline time.Time) error {
	return f.transact(func(tx *sql.Tx) error { return f.kind(order).SetDeadline(f.ctx, tx, key, deadline) })
}

// expire puts the orders' deadlines between the messages so far and those to come. So no test
// has to be quicker than a deadline.
func (f *fixture) expire(keys ...string) {
	f.Helper()
	deadline := instant()
	for _, key := range keys {
		expect.OK(f, f.setDeadline(key, deadline))
	}
}

// expireUnlessEnded is expire for a wait whose reply may have ended it already.
func (f *fixture) expireUnlessEnded(key string) {
	f.Helper()
	if err := f.setDeadline(key, instant()); !errors.Is(err, durable.ErrNotOpen) {
		expect.OK(f, err)
	}
}

func (f *fixture) list(filter durable.Filter) (rows []durable.Row) {
	f.Helper()
	for row, err := range f.waits().List(f.ctx, filter) {
		expect.OK(f, err)
		rows = append(rows, row)
	}
	return rows
}

func (f *fixture) listKeys(filter durable.Filter) (keys []string) {
	f.Helper()
	for _, row := range f.list(filter) {
		keys = append(keys, row.Key)
	}
	return keys
}

// probe is a kind that every replica has, for catchUp.
const probe = "probe"

var probeKind = durable.Kind{
	OnReply:   func(context.Context, *sql.Tx, durable.Reply) error { return nil },
	OnTimeout: func(context.Context, *sql.Tx, durable.Row) error { return nil },
}

// catchUp returns once the replicas have read all that is in the topics, which a time-out proves.
func (f *fixture) catchUp() {
	f.Helper()
	f.startWaits(probe, durable.Wait{Key: probe, Deadline: instant()})
	expect.Eventually(f, "the probe times out", func() bool { return len(f.list(durable.Filter{Kind: probe})) == 0 })
}
