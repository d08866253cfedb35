package pipe

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
)

// transactionBytes is the size from which a transaction takes no further partition's load.
const transactionBytes = 16 << 20

// A batcher commits loads with their offsets. A transaction costs the same round trips whatever
// it holds, so the loads that have waited for the last one share the next.
type batcher struct {
	pool     *sender.Transactions
	hash     broker.KeyHash
	requests chan *request // unbuffered, so that a request is either taken or can be withdrawn
	closed   context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

type request struct {
	load
	consumed broker.Consumed
	result   chan error
}

func newBatcher(pool *sender.Transactions, hash broker.KeyHash) *batcher {
	b := &batcher{pool: pool, hash: hash, requests: make(chan *request)}
	b.closed, b.stop = context.WithCancel(context.Background())
	b.running.Go(b.run)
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
		select {
		case first := <-b.requests:
			shared, err := b.transact(first, b.requests)
			blameless := err == nil || len(shared) == 1 || broker.OutcomeOf(err) == broker.Unknown || isOutage(err)
			for _, r := range shared {
				if !blameless {
					_, err = b.transact(r, nil)
				}
				r.result <- err
			}
		case <-b.closed.Done():
			return
		}
	}
}

// transact commits a request, and those that arrive on more while it is being staged. It returns them all.
func (b *batcher) transact(r *request, more <-chan *request) ([]*request, error) {
	shared := merged{r}
	// The pool ends the transaction at its time-out, and when it is closed.
	ctx := context.WithoutCancel(b.closed)
	err := b.pool.Do(ctx, func(tx *sender.Tx) error {
		for size := 0; ; {
			n, err := b.stage(ctx, tx, r.load)
			if err != nil {
				return err
			}
			if size += n; size >= transactionBytes {
				more = nil
			}
			select {
			case r = <-more:
				shared = append(shared, r)
			default:
				return tx.Consume(shared)
			}
		}
	})
	return shared, err
}

func (b *batcher) stage(ctx context.Context, tx *sender.Tx, l load) (bytes int, _ error) {
	for i := range l.outputs {
		if err := tx.Stage(ctx, &l.outputs[i], broker.Route{Hash: b.hash}); err != nil {
			return 0, err
		}
		bytes += l.outputs[i].Size()
	}
	for i := range l.letters {
		if err := tx.Stage(ctx, &l.letters[i], broker.Route{}); err != nil {
			return 0, err
		}
		bytes += l.letters[i].Size()
	}
	return bytes, nil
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
