package batcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/keyorder"
)

// handleResult finishes, retries or splits a batch, which is the first items of q.
func (b *Batcher) handleResult(q *partitionQueue, batch Batch) {
	n, err := len(batch.Messages), batch.Err
	unknown := errors.Is(err, broker.ErrOutcomeUnknown)
	switch {
	case err == nil:
		stored := q.items[:n]
		q.items = q.items[n:]
		q.failures.Forget(stored[0].Number)
		b.finish(stored, nil)
		q.compact(stored)
		b.release(q)
	case !unknown && q.markRefused(batch):
		b.schedule(q)
	case !unknown && n > 1 && errors.Is(err, broker.ErrTooLarge):
		size := 0
		for i := range n {
			size += q.items[i].size
		}
		q.limit.Lower(size) // each of them may fit alone
		b.schedule(q)
	case !unknown && errors.Is(err, broker.ErrTooLarge):
		b.fail(q, 1, keyorder.Refused(batch.Messages[0], err))
	case !unknown && (errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || b.ctx.Err() != nil):
		q.lastErr = err
		b.refresh(q.topic) // the partition may have moved
		b.workers.Go(func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.backOff(q.tries, b.deadline(&q.items[0]))
			q.tries++
			b.schedule(q)
		})
	case unknown && b.ctx.Err() != nil:
		b.fail(q, n, fmt.Errorf("%w: %w", errClosed, err))
	default:
		q.topic.loadedAt = time.Time{} // the topic may have gone, or changed
		b.fail(q, n, err)
	}
}

// compact clears the finished items, which lay just before q.items. If few items remain it moves them to the
// front, so that the slice's memory is reused.
func (q *partitionQueue) compact(ended []item) {
	n, rest := len(ended), len(q.items)
	if adjacent := cap(ended)-n == cap(q.items); !adjacent || rest > 4*n {
		clear(ended)
		return
	}
	q.items = append(ended[:0], q.items...)
	clear(q.items[rest : rest+n])
}

// markRefused notes the items that the server has named as invalid. Each fails when it reaches the front of
// the queue, which keeps the callbacks in order.
func (q *partitionQueue) markRefused(batch Batch) (found bool) {
	for i, m := range batch.Messages {
		if reason := batch.Refused[i]; reason != nil {
			if q.refused == nil {
				q.refused = map[uint64]error{}
			}
			q.refused[q.items[i].Number], found = keyorder.Refused(m, reason), true
		}
	}
	return found
}

// fail ends the first n items of q with err. Those behind them are checked when their turn comes.
func (b *Batcher) fail(q *partitionQueue, n int, err error) {
	failed := q.items[:n]
	q.items = q.items[n:]
	for i := range failed {
		q.failures.Add(failed[i].Message, b.lastNumber, err)
		delete(q.refused, failed[i].Number)
	}
	b.finish(failed, err)
	clear(failed)
	b.release(q)
}

// dropRefused fails the first item if the server refused it. Otherwise it fails every item that must not
// follow an earlier failure.
func (b *Batcher) dropRefused(q *partitionQueue) {
	if first := &q.items[0]; q.refused[first.Number] != nil && q.failures.Check(&first.Entry) == nil {
		b.fail(q, 1, q.refused[first.Number])
		return
	}
	var (
		stopped []item
		reasons []error
	)
	kept := q.items[:0]
	for _, it := range q.items {
		if err := q.failures.Check(&it.Entry); err != nil {
			stopped, reasons = append(stopped, it), append(reasons, err)
			delete(q.refused, it.Number)
		} else {
			kept = append(kept, it)
		}
	}
	clear(q.items[len(kept):])
	q.items = kept
	b.finishEach(stopped, func(i int) error { return reasons[i] })
	b.release(q)
}

// release lets q send its next batch. Call it after the callbacks, so that they run in order.
func (b *Batcher) release(q *partitionQueue) {
	q.active, q.tries, q.lastErr = false, 0, nil
	if len(q.items) > 0 {
		b.schedule(q)
	}
}
