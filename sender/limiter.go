package sender

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-go/waybill/broker"
)

// ErrQueueFull is the error for a send whose context ended while it waited for space in the queue.
var ErrQueueFull = errors.New("send queue is full")

var errClosed = fmt.Errorf("sender %w", broker.ErrClosed)

// A limiter bounds the messages that wait for the broker's answer, in a queue or a Tx.
// A permit comes back with that answer, before any callback runs. So a wait for one
// depends on the broker alone, and a callback that sends can't end up waiting for itself.
//
// A message weighs its size, but at least its share of the byte limit. That way
// one semaphore holds both the limit on bytes and the limit on messages.
type limiter struct {
	semaphore           *semaphore.Weighted
	minWeight, capacity permit
	closed              context.Context // ends every wait
}

// A permit is the weight that one message has taken from a limiter.
type permit int64

func newLimiter(closed context.Context, messages, bytes int) limiter {
	minWeight := int64(max(bytes/messages, 1))
	capacity := min(int64(bytes), minWeight*int64(messages))
	return limiter{semaphore.NewWeighted(capacity), permit(minWeight), permit(capacity), closed}
}

// acquire waits until a message of that size fits. One above the byte limit gets the queue to itself.
func (l *limiter) acquire(ctx context.Context, size int) (permit, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	p := min(max(permit(size), l.minWeight), l.capacity)
	if l.tryAcquire(p) {
		return p, nil
	}
	return p, l.wait(ctx, p)
}

func (l *limiter) tryAcquire(p permit) bool { return l.semaphore.TryAcquire(int64(p)) }

func (l *limiter) wait(ctx context.Context, p permit) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.closed, cancel)()
	err := l.semaphore.Acquire(ctx, int64(p))
	switch {
	case err == nil:
		return nil
	case l.closed.Err() != nil:
		return errClosed
	}
	return fmt.Errorf("%w: %w", ErrQueueFull, err)
}

func (l *limiter) release(p permit) { l.semaphore.Release(int64(p)) }

// A permitBatch gathers a queue's permits and releases them together. Releasing each
// at once would contend with the sending goroutine for the semaphore. The queue's lock guards it.
type permitBatch struct {
	outstanding int    // queued messages that still have their permit
	gathered    permit // given back, and not yet released
}

// giveBack releases what is gathered when that is 1/256 of the capacity, or when no more is to come.
func (b *permitBatch) giveBack(l *limiter, p permit) {
	b.outstanding--
	b.gathered += p
	if b.outstanding == 0 || b.gathered > l.capacity/256 {
		l.release(b.gathered)
		b.gathered = 0
	}
}
