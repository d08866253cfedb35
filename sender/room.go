package sender

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-go/waybill/broker"
)

// ErrQueueFull is the error for a send whose context ended while it waited for
// room, and for a send from a callback that finds none.
var ErrQueueFull = errors.New("send queue is full")

// room bounds the queue. A message counts for its size, but at least for its
// share of the byte limit, so that one semaphore holds both limits.
type room struct {
	main *semaphore.Weighted
	// reserve is as large again, for callbacks. Room is freed as callbacks run, so
	// one that waited for it could wait for ever.
	reserve     *semaphore.Weighted
	least, most int64
	closed      context.Context
}

// A ticket is the room that one message holds.
type ticket struct {
	from   *semaphore.Weighted
	weight int64
}

func newRoom(closed context.Context, messages, bytes int) room {
	least := int64(max(bytes/messages, 1))
	most := min(int64(bytes), least*int64(messages))
	return room{semaphore.NewWeighted(most), semaphore.NewWeighted(most), least, most, closed}
}

// take waits for room. A message above the byte limit gets the queue to itself.
func (r *room) take(ctx context.Context, size int) (ticket, error) {
	weight := min(max(int64(size), r.least), r.most)
	switch {
	case ctx.Err() != nil:
		return ticket{}, ctx.Err()
	case r.main.TryAcquire(weight):
		return ticket{r.main, weight}, nil
	case !inCallback():
		return ticket{r.main, weight}, r.wait(ctx, weight)
	case r.reserve.TryAcquire(weight):
		return ticket{r.reserve, weight}, nil
	}
	return ticket{}, ErrQueueFull
}

func (r *room) wait(ctx context.Context, weight int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.closed, cancel)()
	err := r.main.Acquire(ctx, weight)
	switch {
	case err == nil:
		return nil
	case r.closed.Err() != nil:
		return errClosed
	}
	return fmt.Errorf("%w: %w", ErrQueueFull, err)
}

func (t ticket) release() { t.from.Release(t.weight) }

// freedRoom gathers tickets, since returning each at once fights the sending goroutine for the semaphore.
type freedRoom struct {
	ticket
	most int64
}

func (f *freedRoom) add(t ticket) {
	if t.from != f.from {
		f.release()
	}
	if f.from, f.weight = t.from, f.weight+t.weight; f.weight > f.most {
		f.release()
	}
}

func (f *freedRoom) release() {
	if f.weight > 0 {
		f.ticket.release()
		f.weight = 0
	}
}

var errClosed = fmt.Errorf("sender %w", broker.ErrClosed)
