package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/expect"
)

func TestAFailureThatShowsLaterIsBlamedOnItsOwnMessage(t *testing.T) {
	for name, statement := range map[string]string{
		"a deferred constraint":           `INSERT INTO lines VALUES (1), (1)`,
		"an error that the handler hides": `SELECT 1 / 0`,
	} {
		t.Run(name, func(t *testing.T) {
			f := onPostgreSQL(t)
			f.exec(`CREATE TABLE lines (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
			all := events(1, keys("k", 60)...)
			f.put(0, all...)
			f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
				err := f.apply(ctx, tx, d)
				if string(d.Key) == "k40" {
					_, _ = tx.ExecContext(ctx, statement)
				}
				return err
			})
			f.applies(without(all, "k40")...)
			expect.Equal(t, string(f.keeps(1, 0)[0].Message.Key), "k40")
		})
	}
}

func TestADeadlockIsNobodysFault(t *testing.T) {
	for name, hide := range map[string]bool{"returned": false, "hidden by the handler": true} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(f *fixture) {
				f.exec(`CREATE TABLE stock (item int PRIMARY KEY, taken int)`)
				f.exec(`INSERT INTO stock VALUES (0, 0), (1, 0)`)
				f.put(0, "a.0")
				f.put(1, "b.0")
				var (
					bothLocked, first = sync.WaitGroup{}, [2]sync.Once{}
					deadlocks         atomic.Int64
				)
				bothLocked.Add(2)
				f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
					take := f.Bind(`UPDATE stock SET taken = taken + 1 WHERE item = ?`)
					_, err := tx.ExecContext(ctx, take, d.Partition)
					first[d.Partition].Do(func() { bothLocked.Done(); bothLocked.Wait() })
					if err == nil {
						_, err = tx.ExecContext(ctx, take, 1-d.Partition)
					}
					if err != nil {
						deadlocks.Add(1)
						if !hide {
							return consumer.Permanent(err) // it would be parked at once, if it were to blame
						}
					}
					return f.apply(ctx, tx, d)
				})
				f.applies("a.0", "b.0")
				var taken int
				expect.OK(f, f.db.QueryRow(`SELECT sum(taken) FROM stock`).Scan(&taken))
				expect.Equal(f, []any{taken, deadlocks.Load() > 0, f.stats()}, []any{4, true, inbox.Stats{}})
			})
		})
	}
}

func TestALostConnectionIsNobodysFaultUnlessOneMessageAlwaysLosesIt(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		disconnect := map[inbox.Dialect]string{inbox.PostgreSQL: `SELECT pg_terminate_backend(pg_backend_pid())`, inbox.MySQL: `KILL CONNECTION_ID()`}[f.Dialect]
		all := events(4, "a", "b", "c")
		f.put(0, all...)
		var calls atomic.Int64
		f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
			if event := string(d.Value); event == "a.2" && calls.Add(1) <= 4 || event == "b.3" {
				_, _ = tx.ExecContext(ctx, disconnect)
			}
			return f.apply(ctx, tx, d)
		})
		f.applies(slices.Delete(all, 10, 11)...)
		expect.Equal(f, string(f.keeps(1, 0)[0].Message.Value), "b.3")
	})
}

func stuck(f *fixture, r replica, why string) (s broker.Stuck) {
	f.Helper()
	expect.Eventually(f, "Health says "+why, func() bool {
		for _, s = range r.Health().Stuck {
			if s.Err != nil && strings.Contains(s.Err.Error(), why) && s.Attempts > 3 {
				return true
			}
		}
		return false
	})
	return s
}

func TestWhenNearlyEverythingFailsTheTopicIsNotDrainedIntoTheTable(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Backoff, f.cfg.MaxBackoff, f.cfg.Logger = 200*time.Millisecond, 200*time.Millisecond, slog.New(slog.DiscardHandler)
	all := events(2, keys("k", 200)...)
	f.put(0, all...)
	var healthy atomic.Bool
	r := f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		if healthy.Load() || d.Offset%20 == 19 {
			return f.apply(ctx, tx, d)
		}
		return errNoStock
	})
	s := stuck(f, r, "nearly every message fails")
	expect.Equal(t, []any{string(s.Key), errors.Is(s.Err, errNoStock)}, []any{"k30", true})
	f.keeps(29, 0)
	healthy.Store(true)
	f.applies(all...)
	f.keeps(0, 0)
	expect.Eventually(t, "nothing is stuck", func() bool { return len(r.Health().Stuck) == 0 })
}

func TestALongRunOfBadMessagesIsNoOutageOnceGoodOnesFollow(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Logger = slog.New(slog.DiscardHandler)
	bad := events(1, keys("bad", 70)...)
	f.fail(bad...)
	f.put(0, bad...)
	stuck(f, f.run(f.apply), "nearly every message fails")
	f.put(0, "good.0")
	f.applies("good.0")
	f.keeps(70, 0)
}

func TestWithoutTheOutageRuleWhateverFailsIsParked(t *testing.T) {
	f := onSQLite(t)
	f.cfg.NoOutageRule, f.cfg.Logger = true, slog.New(slog.DiscardHandler)
	bad := events(1, keys("bad", 70)...)
	f.fail(bad...)
	f.put(0, bad...)
	f.run(f.apply)
	f.keeps(70, 0)
}

func TestAPartitionWaitsWhileItsTablesCannotBeUsed(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.put(0, "a.0")
		r := f.run(f.apply)
		f.applies("a.0")
		f.exec(`ALTER TABLE waybill_inbox_parked RENAME TO away`)
		f.put(0, "a.1")
		expect.Equal(f, stuck(f, r, "waybill_inbox_parked").Offset, 1)
		f.exec(`ALTER TABLE away RENAME TO waybill_inbox_parked`)
		f.applies("a.0", "a.1")
		f.keeps(0, 0)
	})
}
