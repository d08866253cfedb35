package batcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/keyorder"
)

// settle acts on the result for the first items of q.
func (b *Batcher) settle(q *queue, batch Batch) {
	n, err := len(batch.Messages), batch.Err
	unknown := errors.Is(err, broker.ErrOutcomeUnknown)
	switch {
	case err == nil:
		stored := q.items[:n]
		q.items = q.items[n:]
		q.failed.Forget(stored[0].Number)
		b.finish(stored, nil)
		q.reuse(stored)
		b.release(q)
	case !unknown && q.blame(batch):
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
	case !unknown && (errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || b.life.Err() != nil):
		q.failure = err
		b.refresh(q.topic) // the partition may have moved
		b.workers.Go(func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.pause(q.tries, b.deadline(&q.items[0]))
			q.tries++
			b.schedule(q)
		})
	case unknown && b.life.Err() != nil:
		b.fail(q, n, fmt.Errorf("%w: %w", errClosed, err))
	default:
		q.topic.seen = time.Time{} // the topic may have gone, or changed
		b.fail(q, n, err)
	}
}

// reuse clears the items that were just before q's, and moves a short rest up into their place.
func (q *queue) reuse(ended []item) {
	n, rest := len(ended), len(q.items)
	if adjacent := cap(ended)-n == cap(q.items); !adjacent || rest > 4*n {
		clear(ended)
		return
	}
	q.items = append(ended[:0], q.items...)
	clear(q.items[rest : rest+n])
}

// blame marks the items that the server has named, which fail when their turn comes.
func (q *queue) blame(batch Batch) (found bool) {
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
func (b *Batcher) fail(q *queue, n int, err error) {
	failed := q.items[:n]
	q.items = q.items[n:]
	for i := range failed {
		q.failed.Add(failed[i].Message, b.queued, err)
		delete(q.refused, failed[i].Number)
	}
	b.finish(failed, err)
	clear(failed)
	b.release(q)
}

// sift ends the first item if it is blamed, and otherwise all that a failure stops.
func (b *Batcher) sift(q *queue) {
	if first := &q.items[0]; q.refused[first.Number] != nil && q.failed.Check(&first.Entry) == nil {
		b.fail(q, 1, q.refused[first.Number])
		return
	}
	var (
		stopped []item
		reasons []error
	)
	kept := q.items[:0]
	for _, it := range q.items {
		if err := q.failed.Check(&it.Entry); err != nil {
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

// release lets q go on. It comes after the callbacks, so that they run in order.
func (b *Batcher) release(q *queue) {
	q.active, q.tries, q.failure = false, 0, nil
	if len(q.items) > 0 {
		b.schedule(q)
	}
}
