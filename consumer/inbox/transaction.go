package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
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

// errTxEnded stops Run, since such a handler can't be exactly-once through a crash.
var errTxEnded = errors.New("the handler committed or rolled back the transaction, which it must leave to the inbox")

// batchTime is when a transaction stops taking more messages, so that a slow handler keeps no lock for long.
const batchTime = 100 * time.Millisecond

// maxIdle is how long the database waits for a silent replica, before it frees its locks.
func (r *runner) maxIdle() time.Duration { return r.cfg.Timeout + 5*time.Second }

// query runs f in a read-only transaction, which a connection that hangs can't keep open.
func (r *runner) query(ctx context.Context, f func(sqlstore.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.maxIdle())
	defer cancel()
	return r.store.Read(ctx, f)
}

// transact runs a job in a transaction that claims row. If that commits, it updates row and
// returns how many messages were handled. If a handler had run, an error is a *failure.
func (r *runner) transact(ctx context.Context, row *revision, j job) (handled int, err error) {
	// The limit is for a connection that hangs. It allows for waiting out a frozen replica.
	ctx, cancel := context.WithTimeout(ctx, 3*r.maxIdle())
	defer cancel()
	claimed, calls := *row, failure{}
	err = r.store.Share(ctx, r.maxIdle(), func(tx sqlstore.Shared) error {
		if err := claimed.claim(tx.Tx); err != nil {
			return err
		}
		messages, err := j.prepare(tx.Tx)
		if err != nil {
			return err
		}
		if len(messages) > 0 {
			if err := r.handleAll(ctx, tx, messages, &calls); err != nil {
				return err
			}
		}
		return j.record(tx, &claimed, calls.to)
	})
	switch {
	case err == nil:
		*row = claimed
		return calls.to, nil
	case errors.Is(err, errTxEnded):
		return 0, errors.Join(err, r.recordAfterCommit(ctx, claimed, j, calls.to))
	case calls.to == 0, errors.Is(err, errStale):
		return 0, err
	}
	calls.err = err
	return 0, &calls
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

// handleAll calls the handler on the messages, until one call fails or batchTime is over.
// It notes in calls which of them are suspects if the transaction fails.
func (r *runner) handleAll(txCtx context.Context, shared sqlstore.Shared, messages []*broker.Message, calls *failure) error {
	ctx, tx, err := shared.HandOver(txCtx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	deliveries := make([]consumer.Delivery, len(messages))
	for began := time.Now(); calls.to < len(messages) && time.Since(began) < min(batchTime, r.cfg.Timeout/10) || calls.to == 0; {
		from, to := calls.to, min(calls.to+r.callSize, len(messages))
		for i := from; i < to; i++ {
			deliveries[i].Message = *messages[i]
			deliveries[i].Headers = slices.Clone(messages[i].Headers) // the handler may edit them
		}
		err := r.callRecovering(ctx, tx, deliveries[from:to:to])
		calls.to, calls.timedOut = to, errors.Is(ctx.Err(), context.DeadlineExceeded)
		if shared.Ended() && txCtx.Err() == nil {
			return fmt.Errorf("%s: %w", messages[to-1].Place(), errTxEnded)
		}
		if err != nil || calls.timedOut {
			calls.from = from
			return err
		}
	}
	return nil
}

func (r *runner) callRecovering(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			r.cfg.Logger.Error("handler panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	return r.handle(ctx, tx, batch)
}
