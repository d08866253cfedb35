package inbox_test

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/databases"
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

func TestTheInboxsOwnFailureIsBlamedOnNoMessage(t *testing.T) {
	f := onPostgreSQL(t)
	f.exec(`ALTER TABLE waybill_inbox_ids ADD CONSTRAINT disk_full CHECK (false)`)
	f.putWithIDs("a.0", "1")
	stuck(f, f.run(f.apply), "disk_full")
	f.exec(`ALTER TABLE waybill_inbox_ids DROP CONSTRAINT disk_full`)
	f.applies("a.0")
}

func TestAStatementThatWaitsForALockFreesItsPartition(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	databases.EachServer(t, func(t *testing.T, d databases.DB) {
		t.Parallel()
		f := newFixture(t, d)
		f.cfg.Timeout = 3 * time.Second
		f.exec(`CREATE TABLE stock (item int PRIMARY KEY, taken int)`)
		f.exec(`INSERT INTO stock VALUES (0, 0)`)
		lock := expect.Must(f.db.BeginTx(f.ctx, nil))(t)
		defer func() { _ = lock.Rollback() }()
		expect.Must(lock.Exec(`UPDATE stock SET taken = 1`))(t)
		f.put(0, "a.0", "b.0", "c.0", "d.0")
		r := f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) (err error) {
			if d.Offset == 2 {
				_, err = tx.Exec(`UPDATE stock SET taken = 2`) // without the context
			}
			return cmp.Or(err, f.apply(ctx, tx, d))
		})
		var named []string
		expect.Sooner(t, 40*time.Second, func() { // MySQL's own limit is 50 s
			expect.Eventually(t, "it is parked", func() bool {
				for _, s := range r.Health().Stuck {
					named = append(named, string(s.Key))
				}
				return f.stats().Parked == 1
			})
		})
		expect.Equal(t, slices.Compact(named), []string{"c"})
		f.applies("a.0", "b.0", "d.0")
	})
}

func TestAMessageThatHangsCostsABatchHandlerTwoTimeouts(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Timeout = 2 * time.Second
	f.put(0, events(1, keys("k", 130)...)...)
	var hangs atomic.Int64
	f.runBatch(func(ctx context.Context, _ *sql.Tx, batch []consumer.Delivery) error {
		if slices.ContainsFunc(batch, func(d consumer.Delivery) bool { return d.Offset == 63 }) {
			hangs.Add(1)
			<-ctx.Done()
		}
		return ctx.Err()
	})
	f.mirrors(130)
	if hangs.Load() > 2 {
		t.Errorf("the partition waited for %d time-outs", hangs.Load())
	}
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
