package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
	"github.com/waybill-go/waybill/test/pgserver"
)

// maxBacklog is how far the producers may be ahead, so that a slow machine can catch up after the last fault.
const maxBacklog = 20 * time.Second

// A database is a trial's PostgreSQL, and the run's own way to it, past the faults of the clients' networks.
type database struct {
	target
	server   *pgserver.Server
	recorder *history.Recorder
	pool     *pgxpool.Pool
	db       *sql.DB
	outbox   *outbox.Outbox
	inbox    *inbox.Inbox
	waits    *durable.Waits // nil if the plan has none
	applied  atomic.Int64   // effects or ended waits, when they were last counted
}

func (t *trial) startDatabase(ctx context.Context) (_ *database, err error) {
	d := &database{target: newTarget("postgres"), recorder: t.recorder}
	if d.server, err = pgserver.Start(ctx); err != nil {
		return nil, err
	}
	if d.pool, err = pgxpool.New(ctx, d.server.URL()); err != nil {
		d.server.Close()
		return nil, err
	}
	d.db = stdlib.OpenDBFromPool(d.pool)
	var errs [3]error
	_, errs[0] = d.pool.Exec(ctx, client.Schema)
	d.outbox, errs[1] = outbox.Setup(ctx, d.db, outbox.Config{})
	if !t.hasWaits() {
		d.inbox, errs[2] = inbox.Setup(ctx, d.db, inbox.Config{})
	} else if d.waits, errs[2] = durable.Setup(ctx, d.db, client.WaitsConfig(t.orders.topic, t.copies.topic)); errs[2] == nil {
		d.inbox = d.waits.Inbox()
	}
	if err := errors.Join(errs[:]...); err != nil {
		d.close(false)
		return nil, err
	}
	return d, nil
}

func (d *database) close(keepFiles bool) {
	d.db.Close()
	d.pool.Close()
	d.server.Stop()
	if !keepFiles {
		d.server.Close()
	}
}

func (d *database) kill(ctx context.Context, length time.Duration) error {
	if err := d.server.Crash(ctx, length/4); err != nil { // recovery takes time too
		return err
	}
	d.recorder.Record(history.Event{Kind: history.DatabaseKilled})
	return nil
}

// operate counts the effects, holds the producers back and mends parked orders, until ctx ends. All fail in an outage.
func (t *trial) operate(ctx context.Context) {
	d := t.database
	for wait.Sleep(ctx, time.Second) == nil {
		if applied, behind, err := t.countEffects(ctx); err == nil {
			d.applied.Store(applied)
			tooLong := float64(behind) > t.rate(client.Producer)*maxBacklog.Seconds()
			_, _ = d.pool.Exec(ctx, "UPDATE backlog SET too_long = $1 WHERE too_long <> $1", tooLong)
		}
		for row, err := range d.inbox.Parked(ctx) {
			if err != nil || time.Since(row.Since) >= t.inbox.mendAfter && d.mend(ctx, row) != nil {
				break
			}
		}
	}
}

func (t *trial) countEffects(ctx context.Context) (applied, behind int64, err error) {
	if t.hasWaits() {
		return t.database.countWaits(ctx)
	}
	err = t.database.pool.QueryRow(ctx, "SELECT coalesce(sum(cardinality(events)), 0) FROM applied").Scan(&applied)
	return applied, int64(t.progress.stored()) - applied, err
}

// mend records a parked row and what it holds, and lets its order succeed.
func (d *database) mend(ctx context.Context, row inbox.Row) error {
	order := history.OrderOf(string(row.Message.Key))
	var held []history.Entry
	for m, err := range d.inbox.Held(ctx, row.ID) {
		if err != nil {
			return err
		}
		if m.Topic != deadlinesTopic {
			held = append(held, history.Entries(m)...)
		}
	}
	if row.Message.Topic == deadlinesTopic {
		d.recorder.Record(history.Event{Kind: history.ParkedDeadline, Wait: history.WaitID(order, 0), Text: row.Reason})
	} else {
		d.recorder.Record(history.Event{Kind: history.Parked, Messages: history.Entries(row.Message), Text: row.Reason})
	}
	if len(held) > 0 {
		d.recorder.Record(history.Event{Kind: history.Held, Messages: held})
	}
	if _, err := d.pool.Exec(ctx, "INSERT INTO mended VALUES ($1) ON CONFLICT DO NOTHING", order); err != nil {
		return err
	}
	if !row.NextRetry.IsZero() {
		return nil
	}
	return d.inbox.Retry(ctx, row.ID)
}

// relayBehind returns an error unless the outbox is empty.
func (d *database) relayBehind(ctx context.Context) error {
	stats, err := d.outbox.Stats(ctx)
	if err == nil && stats.Pending+stats.Parked+stats.Held > 0 {
		err = fmt.Errorf("the outbox still has rows: %+v", stats)
	}
	return err
}

// stillParked returns an error unless the inbox has no parked or held message.
func (d *database) stillParked(ctx context.Context) error {
	stats, err := d.inbox.Stats(ctx)
	if err == nil && stats.Parked+stats.Held > 0 {
		err = fmt.Errorf("the inbox still has rows: %+v", stats)
	}
	return err
}

// tables reads what the run has left.
func (d *database) tables(ctx context.Context) (*check.Tables, error) {
	t := &check.Tables{}
	var errs [2]error
	t.Placed, errs[0] = d.ledger(ctx, "placed")
	t.Applied, errs[1] = d.ledger(ctx, "applied")
	out, outErr := d.outbox.Stats(ctx)
	in, inErr := d.inbox.Stats(ctx)
	t.Parked, t.Held = out.Parked+in.Parked, out.Held+in.Held
	return t, errors.Join(errs[0], errs[1], outErr, inErr)
}

func (d *database) ledger(ctx context.Context, table string) (check.Ledger, error) {
	ledger := check.Ledger{}
	var order int64
	var events []history.ID
	rows, _ := d.pool.Query(ctx, "SELECT order_no, events FROM "+table) // ForEachRow has the error
	_, err := pgx.ForEachRow(rows, []any{&order, &events}, func() error {
		ledger[order], events = events, nil
		return nil
	})
	return ledger, err
}
