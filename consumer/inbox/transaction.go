package inbox

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A revision is a row's number, which every transaction on that row replaces. One that
// begins by swapping it has the row's lock, and knows that what it read earlier still holds.
// The numbers are random, so that none comes back after the database has lost commits.
type revision struct {
	swap       sqlstore.Statement
	row, value int64
}

// errStale says that another replica or an operator has changed the row, or that a commit
// whose reply was lost has.
var errStale = errors.New("the row has changed")

// renew picks the next value, and returns the last.
func (r *revision) renew() (last int64) {
	last, r.value = r.value, rand.Int64()
	return last
}

// claim is the compare-and-set.
func (r *revision) claim(tx sqlstore.Tx) error {
	last := r.renew()
	return changeOne(tx, r.swap, r.value, r.row, last)
}

func changeOne(tx sqlstore.Tx, statement sqlstore.Statement, args ...any) error {
	rows, err := tx.Change(statement, args...)
	if err == nil && rows != 1 {
		return errStale
	}
	return err
}

// A job is what one transaction does around the handler's calls.
type job interface {
	// prepare returns the messages to handle.
	prepare(tx sqlstore.Tx) ([]*broker.Message, error)
	// record stores that the first of those are handled. It must fail if the claim is gone,
	// since MySQL goes on with a new transaction after a deadlock that the handler ignores.
	record(tx sqlstore.Shared, claimed *revision, handled int) error
}

// maxIdle is how long the database waits for a silent replica, before it frees its locks.
func (r *runner) maxIdle() time.Duration { return r.cfg.Timeout + 5*time.Second }

// query runs f in a read-only transaction, which a connection that hangs can't keep open.
func (r *runner) query(ctx context.Context, f func(sqlstore.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.maxIdle())
	defer cancel()
	return r.store.Read(ctx, f)
}

// A storeError is the failure of one of the inbox's own statements, for which no message is to blame.
// The first statement after the handler's gives none, since it also fails if the handler has hidden an error.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

// transact runs a job in a transaction that claims row, and notes the handler's calls in c. If it
// commits, it updates row. If a message may be to blame for an error, that is a *failure.
func (r *runner) transact(ctx context.Context, row *revision, j job, c *calls) error {
	// The limit is for a connection that hangs. It allows for waiting out a frozen replica.
	ctx, cancel := context.WithTimeout(ctx, 3*r.maxIdle())
	defer cancel()
	claimed := *row
	err := r.store.Share(ctx, r.maxIdle(), func(tx sqlstore.Shared) error {
		if err := claimed.claim(tx.Tx); err != nil {
			return err
		}
		messages, err := j.prepare(tx.Tx)
		if err != nil {
			return err
		}
		if len(messages) > 0 {
			if err := r.handleAll(ctx, tx, messages, c); err != nil {
				return err
			}
		}
		return j.record(tx, &claimed, c.to)
	})
	_, ours := errors.AsType[storeError](err)
	switch {
	case err == nil:
		*row = claimed
		return nil
	case errors.Is(err, errTxEnded):
		return errors.Join(err, r.recordAfterCommit(ctx, claimed, j, c.to))
	case c.to == 0, errors.Is(err, errStale), ours && !errors.Is(err, sqlstore.ErrConflict):
		return err
	}
	return &failure{err, c.from, c.to, c.took, c.timedOut}
}

// recordAfterCommit records the messages whose effects a handler has committed by itself,
// so that the next run doesn't repeat them. If it rolled back, the claim is gone too.
func (r *runner) recordAfterCommit(ctx context.Context, claimed revision, j job, handled int) error {
	err := r.store.Share(ctx, r.maxIdle(), func(tx sqlstore.Shared) error { return j.record(tx, &claimed, handled) })
	if errors.Is(err, errStale) {
		return nil
	}
	return err
}
