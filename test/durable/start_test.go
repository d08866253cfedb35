package durable_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/consumer/inbox/pgxinbox"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAWaitAndItsSendsCommitOrRollBackTogether(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		box := expect.Must(outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: f.Dialect}))(f)
		out := expect.Must(sender.New(f.broker, sender.Config{Topic: testbed.Name()}))(f)
		send := func(ctx context.Context, tx *sql.Tx, key string) error {
			return out.SendIn(ctx, box.In(tx), sender.Message{Key: []byte(key), Value: []byte("order")})
		}
		f.kinds[order].OnReply = func(ctx context.Context, tx *sql.Tx, r durable.Reply) error {
			return errors.Join(send(ctx, tx, r.Wait.Key), f.onReply(ctx, tx, r))
		}
		f.kinds[order].OnLate = f.onLate
		f.run()
		for key, end := range map[string]func(*sql.Tx) error{"kept": (*sql.Tx).Commit, "dropped": (*sql.Tx).Rollback} {
			tx := f.startUncommitted(durable.Wait{Key: key, Deadline: inAnHour()})
			expect.OK(f, send(f.ctx, tx, key))
			expect.OK(f, end(tx))
		}
		f.put("dropped: yes", "kept: yes")
		f.settlesOn("kept: yes")
		f.leavesOpen()
		expect.Equal(f, expect.Must(box.Stats(f.ctx))(f).Pending, 2)
	})
}

func TestAKindHasOneOpenWaitForAKey(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("ship")
		tx := f.startUncommitted(durable.Wait{Key: "a", Args: "first"})
		expect.Is(f, f.kind(order).Start(f.ctx, tx, durable.Wait{Key: "a", Args: "second"}), durable.ErrOpen)
		expect.OK(f, f.kind("ship").Start(f.ctx, tx, durable.Wait{Key: "a"}))
		expect.OK(f, tx.Commit())

		tx = f.begin()
		expect.Is(f, f.kind(order).Start(f.ctx, tx, durable.Wait{Key: "a", Args: "third"}), durable.ErrOpen)
		expect.OK(f, f.kind(order).Start(f.ctx, tx, durable.Wait{Key: "b"}))
		expect.OK(f, tx.Commit())
		expect.Equal(f, string(f.list(durable.Filter{Kind: order, Key: "a"})[0].Args), `"first"`)

		f.run()
		f.put("a: yes")
		f.sees("a: yes", "ship a: yes")
		f.start("a")
		f.put("a: again")
		f.sees("a: yes", "a: again", "ship a: yes")
		f.leavesOpen("b")
	})
}

func TestOfTwoTransactionsThatStartOneWaitTheSecondIsTold(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		for key, end := range map[string]struct {
			first  func(*sql.Tx) error
			second error
		}{"a": {(*sql.Tx).Commit, durable.ErrOpen}, "b": {(*sql.Tx).Rollback, nil}} {
			first, second := f.startUncommitted(durable.Wait{Key: key}), f.begin()
			result := expect.Go(func() error { return f.kind(order).Start(f.ctx, second, durable.Wait{Key: key}) })
			time.Sleep(50 * time.Millisecond) // the second usually waits for the first by then
			expect.OK(f, end.first(first))
			expect.Is(f, expect.Receive(f, result), end.second)
			expect.OK(f, second.Commit())
		}
		f.leavesOpen("a", "b")
	})
}

func TestKeysAndArgumentsAreKeptExactly(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		ended := make(chan durable.Row, 100)
		f.kinds[order].OnReply = func(_ context.Context, _ *sql.Tx, r durable.Reply) error { ended <- r.Wait; return nil }
		long := strings.Repeat("k", 1023)
		args := map[string]string{
			"a":         `{"z":1,"id":12345678901234567890,"a":"📦\u0000"}`,
			"A":         `"` + strings.Repeat("x", 64<<10-2) + `"`,
			"a\x20":     `1.0`,
			"ä":         `[]`,
			`'"\%_?$1`:  `"'"`,
			"\x00\xff📦": `true`,
			long + "1":  `1`,
			long + "2":  `2`,
		}
		before, deadline := instant(), inAnHour().Truncate(time.Millisecond)
		for key, text := range args {
			f.startWaits(order, durable.Wait{Key: key, Args: json.RawMessage(text), Deadline: deadline})
		}
		after := instant()
		f.run()
		for key, text := range args {
			listed := f.list(durable.Filter{Key: key})
			expect.Equal(f, len(listed), 1)
			f.put(key + ": yes")
			for _, row := range []durable.Row{listed[0], expect.Receive(f, ended)} {
				expect.Equal(f, []string{row.Kind, row.Key, string(row.Args)}, []string{order, key, text})
				if !row.Deadline.Equal(deadline) || row.Started.Before(before) || row.Started.After(after) {
					f.Fatalf("started %v with the deadline %v, want %v to %v and %v", row.Started, row.Deadline, before, after, deadline)
				}
			}
		}
	})
}

func TestPgxTransactionsStartChangeAndEndWaits(t *testing.T) {
	f := onPostgreSQL(t)
	pool := expect.Must(pgxpool.New(f.ctx, f.Source+"&pool_max_conns=16"))(t)
	t.Cleanup(pool.Close)
	f.db = stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { f.db.Close() })
	record := func(ctx context.Context, tx pgx.Tx, effect string) error {
		_, err := tx.Exec(ctx, `INSERT INTO effects VALUES ($1, $2)`, f.clock.Add(1), effect)
		return err
	}
	f.kinds[order] = &durable.Kind{
		OnReply: pgxinbox.Func(func(ctx context.Context, tx pgx.Tx, r durable.Reply) error {
			return errors.Join(record(ctx, tx, r.Wait.Key+": "+string(r.Value)), f.kind("ship").Start(ctx, durable.Pgx(tx), durable.Wait{Key: r.Wait.Key}))
		}),
		OnTimeout: pgxinbox.Func(func(ctx context.Context, tx pgx.Tx, w durable.Row) error { return record(ctx, tx, w.Key+": timed out") }),
	}
	f.kinds["ship"] = &durable.Kind{OnReplies: pgxinbox.Func(func(ctx context.Context, tx pgx.Tx, replies []durable.Reply) (err error) {
		for _, r := range replies {
			err = errors.Join(err, record(ctx, tx, "ship "+r.Wait.Key+": "+string(r.Value)))
		}
		return err
	})}

	orders := f.kind(order)
	expect.Is(t, pgx.BeginFunc(f.ctx, pool, func(tx pgx.Tx) error {
		expect.OK(t, orders.Start(f.ctx, durable.Pgx(tx), durable.Wait{Key: "dropped"}))
		return errNoStock
	}), errNoStock)
	expect.OK(t, pgx.BeginFunc(f.ctx, pool, func(tx pgx.Tx) error {
		for _, key := range []string{"a", "b", "c"} {
			expect.OK(t, orders.Start(f.ctx, durable.Pgx(tx), durable.Wait{Key: key, Args: key}))
		}
		expect.Is(t, orders.Start(f.ctx, durable.Pgx(tx), durable.Wait{Key: "a"}), durable.ErrOpen)
		expect.Is(t, orders.Cancel(f.ctx, durable.Pgx(tx), "dropped"), durable.ErrNotOpen)
		expect.Is(t, orders.SetDeadline(f.ctx, durable.Pgx(tx), "dropped", time.Now()), durable.ErrNotOpen)
		return errors.Join(orders.SetDeadline(f.ctx, durable.Pgx(tx), "b", time.Now()), orders.Cancel(f.ctx, durable.Pgx(tx), "c"))
	}))
	f.put("dropped: yes", "c: yes", "a: yes", "a: shipped")
	f.run()
	f.settlesOn("a: yes", "ship a: shipped", "b: timed out")
}
