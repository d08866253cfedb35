package pipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

const (
	// openTransactions lets one transaction gather loads while the last one commits.
	openTransactions = 2
	// maxTransactionBytes is the highest limit.
	maxTransactionBytes = 16 << 20
	// gatherTime is how long a transaction waits for the next of the rounds that are being filled.
	gatherTime = 10 * time.Millisecond
)

// A batcher commits loads with their offsets. A transaction costs the same round trips whatever
// it holds, so the loads that have waited for the last one share the next.
type batcher struct {
	pool      *sender.Transactions
	hash      broker.KeyHash
	timeout   time.Duration
	limit     atomic.Int64  // the size from which a transaction takes no further load
	requests  chan *request // unbuffered, so that a request is either taken or can be withdrawn
	filling   *atomic.Int64 // how many rounds are being filled
	gathering sync.Mutex    // held by the one transaction that takes requests
	closed    context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
}

type request struct {
	load
	consumed broker.Consumed
	result   chan error
}

func newBatcher(pool *sender.Transactions, cfg Config, filling *atomic.Int64) *batcher {
	b := &batcher{pool: pool, hash: cfg.Hash, timeout: cfg.TransactionTimeout, filling: filling, requests: make(chan *request)}
	b.limit.Store(maxTransactionBytes)
	b.closed, b.stop = context.WithCancel(context.Background())
	for range openTransactions {
		b.running.Go(b.run)
	}
	return b
}

// commit stores l and consumed, or neither. Once its transaction has begun, it waits for the
// result even if ctx ends, because no other commit of the partition is safe until then.
func (b *batcher) commit(ctx context.Context, l load, consumed broker.Consumed) error {
	r := &request{l, consumed, make(chan error, 1)}
	select {
	case b.requests <- r:
		return <-r.result
	case <-ctx.Done():
		return ctx.Err()
	case <-b.closed.Done():
		return fmt.Errorf("pipe %w", broker.ErrClosed)
	}
}

func (b *batcher) run() {
	for {
		b.gathering.Lock()
		gathered := sync.OnceFunc(b.gathering.Unlock)
		first, closed := wait.For(b.closed, b.requests)
		if closed != nil {
			gathered()
			return
		}
		shared, err := b.transact(first, func(size int) (next *request) {
			if next = b.next(size); next == nil {
				gathered()
			}
			return next
		})
		gathered()
		blameless := err == nil || len(shared) == 1 || broker.OutcomeOf(err) == broker.Unknown || isOutage(err)
		for _, r := range shared {
			if !blameless {
				_, err = b.transact(r, func(int) *request { return nil })
			}
			r.result <- err
		}
	}
}

// next returns a further request for a transaction of this size, or nil if that should commit now.
func (b *batcher) next(size int) *request {
	if !b.takes(size) {
		return nil
	}
	select {
	case r := <-b.requests:
		return r
	default:
		if b.filling.Load() == 0 {
			return nil
		}
	}
	select {
	case r := <-b.requests:
		return r
	case <-time.After(gatherTime):
		return nil
	}
}

// transact commits a request, and those that next returns. It returns them all.
func (b *batcher) transact(r *request, next func(size int) *request) ([]*request, error) {
	shared, size, began := merged{r}, 0, time.Now()
	// The pool ends the transaction at its time-out, and when it is closed.
	err := b.pool.Do(context.WithoutCancel(b.closed), func(tx *sender.Tx) error {
		for {
			size += r.bytes
			if err := cmp.Or(tx.Lend(r.outputs, broker.Route{Hash: b.hash}), tx.Lend(r.letters, broker.Route{})); err != nil {
				return err
			}
			if r = next(size); r == nil {
				return tx.Consume(shared)
			}
			shared = append(shared, r)
		}
	})
	b.adjustLimit(int64(size), time.Since(began), err)
	return shared, err
}

func (b *batcher) takes(bytes int) bool { return int64(bytes) < b.limit.Load() }

// adjustLimit keeps transactions to what the link, or a quota, lets through within their time-out.
func (b *batcher) adjustLimit(size int64, took time.Duration, err error) {
	switch limit := b.limit.Load(); {
	case size == 0:
	case errors.Is(err, broker.ErrTxTimeout) || err != nil && took >= b.timeout:
		b.limit.Store(min(size, limit) / 2)
	case err == nil && took < b.timeout/4:
		b.limit.Store(min(max(limit, 3*size), maxTransactionBytes))
	}
}

// merged is requests as one sender.Source, which saves two round trips for each.
type merged []*request

func (m merged) Enlist() (broker.Consumed, func(error), error) {
	all := m[0].consumed
	all.Offsets, all.Notes, all.Leases = broker.Offsets{}, map[broker.Partition]string{}, nil
	for _, r := range m {
		maps.Copy(all.Offsets, r.consumed.Offsets)
		maps.Copy(all.Notes, r.consumed.Notes)
		all.Leases = append(all.Leases, r.consumed.Leases...)
	}
	return all, func(error) {}, nil
}

func (b *batcher) close(ctx context.Context) error {
	b.stop()
	err := b.pool.Close(ctx)
	b.running.Wait()
	return err
}
