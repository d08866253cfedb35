package inbox_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox/pgxinbox"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
)

func TestAPgxHandlerRunsInTheInboxsTransaction(t *testing.T) {
	f := onPostgreSQL(t)
	pool := expect.Must(pgxpool.New(f.ctx, f.Source))(t)
	t.Cleanup(pool.Close)
	f.db = stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { f.db.Close() })
	box := expect.Must(outbox.Setup(f.ctx, f.db, outbox.Config{}))(t)
	out := expect.Must(sender.New(f.broker, sender.Config{Topic: f.topic}))(t)

	f.put(0, "a.0", "commits.0", "panics.0", "a.1")
	f.run(pgxinbox.Handler(func(ctx context.Context, tx pgx.Tx, d consumer.Delivery) error {
		if _, err := tx.Exec(ctx, `INSERT INTO effects VALUES ($1, $2)`, f.clock.Add(1), string(d.Value)); err != nil {
			return err
		}
		if err := out.SendIn(ctx, outbox.InPgx(box, tx), sender.Message{Value: d.Value}); err != nil {
			return err
		}
		switch string(d.Key) {
		case "commits":
			return tx.Commit(ctx)
		case "panics":
			panic("boom")
		}
		if pgx.BeginFunc(ctx, tx, func(inner pgx.Tx) error { _, err := inner.Exec(ctx, `SELECT 1 / 0`); return err }) == nil {
			return errors.New("no error from the savepoint")
		}
		var scans string
		if err := tx.QueryRow(ctx, `SHOW enable_seqscan`).Scan(&scans); err != nil || scans != "on" {
			return errors.Join(err, errors.New("the inbox's settings reach the handler"))
		}
		objects := tx.LargeObjects()
		id, err := objects.Create(ctx, 0)
		return errors.Join(err, objects.Unlink(ctx, id))
	}))
	f.applies("a.0", "a.1")
	rows := f.keeps(2, 0)
	expect.Says(t, errors.New(rows[0].Reason), "only the inbox ends")
	expect.Says(t, errors.New(rows[1].Reason), "panic: boom")
	expect.Equal(t, expect.Must(box.Stats(f.ctx))(t).Pending, 2)
}

func TestAPgxBatchHandlerCanCopy(t *testing.T) {
	f := onPostgreSQL(t)
	f.exec(`ALTER TABLE effects ADD CHECK (event <> 'b.20')`)
	all := events(30, "a", "b")
	f.put(0, all...)
	f.runBatch(pgxinbox.BatchHandler(func(ctx context.Context, tx pgx.Tx, batch []consumer.Delivery) error {
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"effects"}, []string{"seq", "event"},
			pgx.CopyFromSlice(len(batch), func(i int) ([]any, error) { return []any{f.clock.Add(1), string(batch[i].Value)}, nil }))
		return err
	}))
	f.keeps(1, 9)
	f.applies(append(events(30, "a"), events(20, "b")...)...)
}

func TestAPgxHandlerOnAnotherDriverSaysSo(t *testing.T) {
	f := onSQLite(t)
	f.put(0, "a.0")
	f.run(pgxinbox.Handler(func(context.Context, pgx.Tx, consumer.Delivery) error { return nil }))
	expect.Says(t, errors.New(f.keeps(1, 0)[0].Reason), "not pgx's")
}
