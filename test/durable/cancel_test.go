package durable_test

import (
	"database/sql"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

func TestCancelEndsAWaitWithItsTransactionAndRunsNoFunction(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.define("ship")
		f.start("a", "overdue", "rolled back")
		f.startWaits("ship", durable.Wait{Key: "a"})
		f.expire("overdue")
		expect.OK(f, f.cancel("overdue"))
		f.run()

		tx := f.begin()
		expect.OK(f, f.kind(order).Cancel(f.ctx, tx, "rolled back"))
		expect.OK(f, tx.Rollback())
		tx = f.begin()
		expect.Is(f, f.kind(order).Cancel(f.ctx, tx, "unknown"), durable.ErrNotOpen)
		expect.OK(f, f.kind(order).Cancel(f.ctx, tx, "a"))
		expect.Is(f, f.kind(order).Cancel(f.ctx, tx, "a"), durable.ErrNotOpen)
		expect.OK(f, tx.Commit())

		f.put("a: yes", "rolled back: yes")
		f.settlesOn("ship a: yes", "rolled back: yes")
		expect.Is(f, f.cancel("rolled back"), durable.ErrNotOpen)
	})
}

func TestAReplyToACancelledWaitDoesNotEndItsSuccessor(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.addTopic(1)
		f.kinds[order].Matcher = prefixed
		f.run()
		var want []string
		for _, key := range numbered("k%d", 5) {
			f.startWaits(order, durable.Wait{Key: key, Args: "old"})
			f.put(key + ": old")
			time.Sleep(time.Duration(len(want)+1) * 30 * time.Millisecond) // the reply may be read by then, but waits for the other topic
			expect.OK(f, f.transact(func(tx *sql.Tx) error {
				if err := f.kind(order).Cancel(f.ctx, tx, key); errors.Is(err, durable.ErrNotOpen) {
					want = append(want, key+": old")
				} else if err != nil {
					return err
				}
				return f.kind(order).Start(f.ctx, tx, durable.Wait{Key: key, Args: "new"})
			}))
			want = append(want, key+": new")
		}
		f.put(numbered("k%d: new", 5)...)
		f.settlesOn(want...)
	})
}

// race gives many waits a reply, a deadline and a cancellation at about the same time.
func (f *fixture) race() {
	const workers, each = 4, 20
	r := f.run()
	keys := numbered("k%d", workers*each)
	f.start(keys...)
	f.catchUp()
	try := func(do func(*sql.Tx) error) {
		err := f.transact(do)
		for isSerializationFailure(err) {
			err = f.transact(do)
		}
		if err != nil && !errors.Is(err, durable.ErrNotOpen) {
			f.Error(err)
		}
	}
	var group sync.WaitGroup
	for part := range slices.Chunk(keys, each) {
		group.Go(func() {
			for i, key := range part {
				if i%3 != 0 {
					f.put(key + ": yes")
				}
				if i%3 != 1 {
					try(func(tx *sql.Tx) error { return f.kind(order).SetDeadline(f.ctx, tx, key, time.Now()) })
				}
				group.Go(func() {
					time.Sleep(time.Duration(i*i) * time.Millisecond)
					try(func(tx *sql.Tx) error {
						if err := f.kind(order).Cancel(f.ctx, tx, key); err != nil {
							return err
						}
						return f.record(f.ctx, tx, durable.Row{Kind: order, Key: key}, "cancelled")
					})
				})
			}
		})
	}
	group.Wait()
	f.catchUp()
	f.leavesOpen()
	var ended []string
	outcomes := map[string]int64{}
	for _, effect := range bySubject(f.effects()) {
		ended = append(ended, subject(effect))
		outcomes[effect[len(subject(effect)):]]++
	}
	f.Log(outcomes)
	expect.Equal(f, ended, slices.Sorted(slices.Values(keys)))
	r.stop()
	counts := r.Counts()[order]
	expect.Equal(f, []int64{counts.Replied, counts.TimedOut}, []int64{outcomes[": yes"], outcomes[": timed out"]})
	f.keeps(0, 0)
}

func isSerializationFailure(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == "40001"
}

func TestOfReplyDeadlineAndCancellationExactlyOneWins(t *testing.T) {
	withOneAndTwoTopics(t, (*fixture).race)
}

func TestExactlyOneWinsUnderStricterIsolation(t *testing.T) {
	for name, level := range map[string]string{"repeatable read": "repeatable%20read", "serializable": "serializable"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			newFixture(t, databases.PostgreSQL(t).With("default_transaction_isolation="+level)).race()
		})
	}
}

func TestATransactionThatHoldsAWaitsRowHoldsUpNoOtherWait(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.start("cancelled", "spared", "moved", "a", "b")
		f.startWaits(order, durable.Wait{Key: "extended", Deadline: time.Now()}, durable.Wait{Key: "overdue", Deadline: time.Now()})
		commits, rollsBack := f.begin(), f.begin()
		expect.OK(f, errors.Join(
			f.kind(order).Cancel(f.ctx, commits, "cancelled"),
			f.kind(order).SetDeadline(f.ctx, commits, "extended", inAnHour()),
			f.kind(order).Cancel(f.ctx, rollsBack, "spared"),
			f.kind(order).Cancel(f.ctx, rollsBack, "overdue")))
		// The rows above are held before a replica has seen them, and this one afterwards.
		f.run()
		f.catchUp()
		expect.OK(f, f.kind(order).SetDeadline(f.ctx, commits, "moved", inAnHour()))

		f.put("cancelled: yes", "spared: first", "spared: second", "moved: yes", "a: yes")
		f.expire("b")
		others := []string{"a: yes", "b: timed out"}
		f.sees(others...)
		expect.OK(f, errors.Join(commits.Commit(), rollsBack.Rollback()))
		f.settlesOn(append(others, "cancelled: yes, after cancelled", "spared: first", "spared: second, after replied", "moved: yes", "overdue: timed out")...)
		f.leavesOpen("extended")
		f.keeps(0, 0)
	})
}

func TestCancelSeesAnEndThatCameAfterItsTransactionBegan(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		f.kinds[order].OnLate = f.onLate
		f.start("a")
		f.run()
		tx := f.begin()
		var count int
		expect.OK(f, tx.QueryRowContext(f.ctx, `SELECT count(*) FROM effects`).Scan(&count)) // MySQL takes its snapshot here
		f.put("a: yes")
		f.sees("a: yes")
		expect.Is(f, f.kind(order).Cancel(f.ctx, tx, "a"), durable.ErrNotOpen)
		expect.Is(f, f.kind(order).SetDeadline(f.ctx, tx, "a", inAnHour()), durable.ErrNotOpen)
		expect.OK(f, tx.Commit())
		f.put("a: again")
		f.sees("a: yes", "a: again, after replied")
	})
}

func TestATransactionThatHoldsMoreThanAPageOfOverdueWaitsHoldsUpNoOther(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		keys := numbered("k%d", 1100)
		f.start(keys...)
		r := f.run()
		f.catchUp()
		r.stop()
		f.exec(`UPDATE waybill_waits SET deadline = started`)
		tx := f.begin()
		for _, key := range keys {
			expect.OK(f, f.kind(order).SetDeadline(f.ctx, tx, key, inAnHour()))
		}
		f.run()
		f.catchUp()
		expect.OK(f, tx.Commit())
		f.settlesOn()
	})
}
