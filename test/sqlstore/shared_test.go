package sqlstore_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

func onEachServer(t *testing.T, test func(database)) {
	databases.EachServer(t, func(t *testing.T, d databases.DB) { test(newDatabase(t, d, d.Connect(t), baseName)) })
}

// The small table is the one that a planner would scan.
func TestTheStoreAndTheApplicationsInsertsDontWaitForEachOther(t *testing.T) {
	onEachServer(t, func(d database) {
		q := d.queue()
		p := q.NewPoller(office)
		q.add(office[0], "a1", "a2")
		open := expect.Must(d.db.BeginTx(d.ctx, nil))(d)
		expect.OK(d, q.Insert(d.ctx, sqlstore.FromSQL(open), 'a', office[0], []byte("a3"), 1))
		q.add(office[0], "b4")

		q.park("jam", 1)
		q.polls(p, "a2!", "b4")
		q.hold(office, 2)
		expect.OK(d, q.RetryAll(d.ctx))
		expect.OK(d, q.write(func(tx sqlstore.Tx) error {
			err := q.Delete(tx, "[1,2,4,5,99]")
			q.add(office[0], "c5")
			return err
		}))
		expect.OK(d, open.Commit())
		q.polls(p, "a3", "c5")
	})
}

func TestAFrozenReplicasLockIsFreed(t *testing.T) {
	expect.Long(t)
	t.Parallel()
	databases.EachServer(t, func(t *testing.T, on databases.DB) {
		t.Parallel()
		d := newDatabase(t, on, on.Connect(t), baseName)
		store := d.setup(3)
		edit := func(tx sqlstore.Tx) error {
			return tx.Exec(store.Statement(`UPDATE ` + d.names.Table("_state") + ` SET edits = edits + 1`))
		}
		freeze := func(tx sqlstore.Tx) error {
			expect.OK(t, edit(tx))
			return store.Write(d.ctx, edit) // it waits until the server has ended tx
		}
		expect.Equal(t, store.Write(d.ctx, freeze) != nil, true)
		expect.Is(t, store.Share(d.ctx, time.Second, func(tx sqlstore.Shared) error { return freeze(tx.Tx) }), sqlstore.ErrDisconnected)
		expect.Equal(t, d.number(`SELECT edits FROM `+d.names.Table("_state")), 2)
	})
}

// deadlock runs two shared transactions that lock two rows in opposite orders. The
// one that the server picks goes on with victim, and its result is returned.
func (d database) deadlock(victim func(sqlstore.Shared, error) error) error {
	store := d.setup(3)
	d.exec(`CREATE TABLE stock (id integer PRIMARY KEY, n integer)`)
	d.exec(`INSERT INTO stock VALUES (0, 0), (1, 0)`)
	take, locked := store.Statement(`UPDATE stock SET n = n + 1 WHERE id = ?`), []chan struct{}{make(chan struct{}), make(chan struct{})}
	run := func(first, second int) <-chan error {
		return expect.Go(func() error {
			return store.Share(d.ctx, time.Minute, func(tx sqlstore.Shared) error {
				err := tx.Exec(take, first)
				close(locked[first])
				<-locked[second]
				if err = errors.Join(err, tx.Exec(take, second)); err != nil {
					return victim(tx, err)
				}
				return nil
			})
		})
	}
	one, other := run(0, 1), run(1, 0)
	return errors.Join(expect.Receive(d, one), expect.Receive(d, other))
}

func TestADeadlockIsAConflict(t *testing.T) {
	onEachServer(t, func(d database) {
		expect.Is(d, d.deadlock(func(_ sqlstore.Shared, err error) error { return err }), sqlstore.ErrConflict)
		expect.Equal(d, d.number(`SELECT sum(n) FROM stock`), 2)

		err := d.setup(3).Share(d.ctx, time.Minute, func(tx sqlstore.Shared) error { return tx.Exec(`INSERT INTO stock VALUES (0, 0)`) })
		expect.Equal(d, []bool{err != nil, errors.Is(err, sqlstore.ErrConflict)}, []bool{true, false})
	})
}

func TestWhatFollowsASwallowedDeadlockRollsBack(t *testing.T) {
	onEachServer(t, func(d database) {
		noticed := errors.New("the first statement is gone")
		expect.Is(d, d.deadlock(func(tx sqlstore.Shared, _ error) error {
			_ = tx.Exec(`INSERT INTO stock VALUES (2, 100)`)
			return noticed
		}), noticed)
		expect.Equal(d, d.number(`SELECT sum(n) FROM stock`), 2)
	})
}

func TestASharedTransactionWhoseContextEndsCommitsNothing(t *testing.T) {
	onEachServer(t, func(d database) {
		store := d.setup(3)
		for range 20 { // the rollback races with the cleaning up
			ctx, cancel := context.WithCancel(d.ctx)
			err := store.Share(ctx, time.Minute, func(tx sqlstore.Shared) error {
				defer cancel()
				return tx.Exec(store.Statement(`DELETE FROM ` + d.names.Table("_printers")))
			})
			expect.Equal(d, err != nil, true)
		}
		d.hasVersion3()
	})
}
