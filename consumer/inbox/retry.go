package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/inboxext"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// A dueKey is a blocked key whose first message is due. As a job, it removes the messages that are handled.
type dueKey struct {
	*Inbox
	stream          inboxext.Stream
	lane, head, due int64
	attempts        int

	page      []storedMessage
	unblocked bool
	// contended says that a partition keeps adding to the key. Above read committed, that
	// fails a transaction that changes the key's row only at its end.
	contended bool
}

func (k *dueKey) prepare(tx sqlstore.Tx) (messages []*broker.Message, _ error) {
	if k.contended {
		if _, err := k.keys.join(tx, k.lane, nil); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(k.page) && k.page[i].damage == nil; i++ {
		messages = append(messages, &k.page[i].Message)
	}
	if len(messages) == 0 {
		return nil, &failure{err: consumer.Permanent(k.page[0].damage), to: 1}
	}
	return messages, nil
}

// resolve gives the page its schemas before the transaction begins. If the registry is down, the page
// ends before the message that needs it, and no attempt is counted.
func (k *dueKey) resolve(ctx context.Context) error {
	for i := range k.page {
		if err := k.stream.Resolve(ctx, &k.page[i].Message); err != nil {
			if k.page = k.page[:i]; i == 0 {
				return err
			}
			break
		}
	}
	return nil
}

func (k *dueKey) record(tx sqlstore.Shared, claimed *revision, handled int) (err error) {
	if err := tx.TakeBack(); err != nil {
		return err
	}
	var following []int64
	for _, m := range k.page[1:handled] {
		following = append(following, m.row)
	}
	if k.unblocked, err = k.keys.remove(tx.Tx, k.lane, *claimed, following); err != nil {
		return storeError{err}
	}
	return nil
}

const (
	// turnTime is how long a worker goes on with one key's messages, while other keys may be due.
	turnTime = time.Second
	// busyPause follows a failed retry while the partitions are busy, so that many parked keys don't slow them.
	busyPause = 50 * time.Millisecond
	// releaseTime is how long a worker has to give up its lease, once its handler is cancelled at shutdown.
	releaseTime = 500 * time.Millisecond
)

// retryKey takes a key's lease, handles its messages for a while, and says when it is due again.
// The lease is the key's due time, set far enough ahead. It only saves work: claims keep the order.
func (r *retrier) retryKey(ctx context.Context, k *dueKey) error {
	if isClosed(r.stopping) {
		return nil
	}
	began := time.Now()
	lease := began.Add(turnTime + r.maxIdle()).UnixMilli()
	if err := r.update(ctx, r.setDue, lease, k.lane, k.due); err != nil {
		r.pauseAfter(ctx, err)
		return nil
	}
	err := r.drain(ctx, k, began.Add(turnTime))
	f, convicted := errors.AsType[*failure](err)
	switch {
	case k.unblocked:
	case convicted && !isClosed(r.stopping):
		r.pauseAfter(ctx, r.parkAgain(ctx, k, f, lease))
		if time.Since(time.UnixMilli(r.lastCommit.Load())) < 2*busyPause {
			sleep(r.stopping, busyPause)
		}
	default:
		r.pauseAfter(ctx, err)
		r.pauseAfter(ctx, r.update(ctx, r.setDue, time.Now().UnixMilli(), k.lane, lease))
		r.wake()
	}
	if errors.Is(err, errTxEnded) {
		return err
	}
	return nil
}

// drain handles a key's messages until none is left or its turn ends. The error is a *failure
// if the first of k.page is to blame.
func (r *retrier) drain(ctx context.Context, k *dueKey, turnEnds time.Time) error {
	sizer, suspect := newSizer(&r.cfg), suspect{}
	for !k.unblocked && !isClosed(r.stopping) && (suspect.id != 0 || time.Now().Before(turnEnds)) {
		err := r.query(ctx, func(tx sqlstore.Tx) (err error) {
			k.page, err = r.keys.read(tx, k.lane, 0, sizer.next())
			return err
		})
		if err == nil {
			err = k.resolve(ctx)
		}
		if err != nil || len(k.page) == 0 {
			return err
		}
		c := new(calls)
		err = r.transact(ctx, &k.page[0].revision, k, c)
		k.unblocked = k.unblocked && err == nil // record runs before the commit
		f, suspected := errors.AsType[*failure](err)
		switch {
		case err == nil:
			suspect.id = 0
			sizer.succeeded(c.to, c.took)
			r.outage.succeeded(c.matched)
			k.stream.Count(c.matched, 0, 0)
		case suspected && f.to == 1 && suspect.convict(k.page[0].row, f, 1):
			k.stream.Count(0, 1, 0)
			return f
		case errors.Is(err, sqlstore.ErrConflict) && (!suspected || !k.contended):
			k.contended = true
			sleep(r.stopping, suspect.conflictPause())
		case suspected:
			sizer.failed(f.from, f.to, f)
			if f.excused() {
				sleep(r.stopping, suspect.conflictPause())
			}
		default:
			return err
		}
	}
	return nil
}

// parkAgain stores the failure of a key's first message, unless an operator has just changed it.
func (r *retrier) parkAgain(ctx context.Context, k *dueKey, f *failure, lease int64) error {
	first := k.page[0]
	if first.row == k.head && k.attempts > 0 {
		v := r.cfg.verdictOn(f, k.attempts+1)
		return r.update(ctx, r.postpone, v.reason, v.attempts, v.due, v.slow, k.lane, lease)
	}
	v := r.cfg.verdictOn(f, 1)
	if err := r.update(ctx, r.parkAnew, v.reason, v.attempts, v.due, v.slow, time.Now().UnixMilli(), k.lane, lease); err != nil {
		return err
	}
	k.stream.Count(0, 0, 1)
	row, err := r.Row(ctx, first.row)
	if err == nil {
		r.reportParked(row)
	}
	return err
}

// update changes a key's row, or returns errStale.
func (r *retrier) update(ctx context.Context, statement sqlstore.Statement, args ...any) error {
	ctx, cancel := wait.Outlast(ctx, releaseTime)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, r.maxIdle())
	defer cancel()
	for tries := 1; ; tries++ {
		err := r.store.Share(ctx, r.maxIdle(), func(tx sqlstore.Shared) error { return changeOne(tx.Tx, statement, args...) })
		if !errors.Is(err, sqlstore.ErrConflict) || tries == maxExcuses {
			return err
		}
	}
}
