package sender

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// callbacks runs the callbacks of SendAsync one at a time, in the order of their results.
// It has a goroutine of its own, because on the backend's a callback could neither be slow nor send.
type callbacks struct {
	mu      sync.Mutex
	due     []completion
	running bool

	// The rest is for throttle.
	limit    int64 // Config.MaxQueuedMessages
	closed   <-chan struct{}
	pending  atomic.Int64                  // queued messages whose callback hasn't started
	started  atomic.Uint64                 // callbacks so far
	excess   atomic.Int64                  // messages let in over the limit since the callbacks last caught up
	caughtUp atomic.Pointer[chan struct{}] // closed when pending falls to limit; nil until a call waits for that
}

func (c *callbacks) add(r completion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = append(c.due, r)
	if !c.running {
		c.running = true
		go c.run()
	}
}

func (c *callbacks) run() {
	var batch []completion
	for {
		c.mu.Lock()
		batch, c.due = c.due, batch[:0]
		c.running = len(batch) > 0
		c.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		c.runBatch(batch)
		clear(batch)
	}
}

// runBatch pauses at the first new failure, and until the batch ends. The messages that
// failed behind it are mostly in the same batch, and so can be sent again in order.
func (c *callbacks) runBatch(batch []completion) {
	var p *pause
	for i := range batch {
		r := &batch[i]
		e, q := r.entry, r.entry.queue
		if p == nil && r.keyFailure != nil && !r.keyFailure.reported.Load() {
			p = q.startPause()
			defer q.endPause(p)
		}
		if p != nil && r.Err != nil && !r.abandoned {
			p.running.Store(e)
		}
		c.started.Add(1)
		c.dropPending()
		q.markReported(r.keyFailure)
		e.done(r.split())
		if p != nil {
			p.running.Store(nil)
		}
		q.remove(e)
	}
}

// dropPending notes that a callback has started, or will never run.
func (c *callbacks) dropPending() {
	if c.pending.Add(-1) > c.limit || c.caughtUp.Load() == nil {
		return
	}
	if caughtUp := c.caughtUp.Swap(nil); caughtUp != nil {
		c.excess.Store(0)
		close(*caughtUp)
	}
}

// How long throttle waits for the next callback to start: at first, and once it has seen one start.
const (
	firstStallLimit = time.Millisecond
	laterStallLimit = time.Second
)

// throttle keeps results from piling up behind slow callbacks. Once twice the queue's limit
// of callbacks are pending, a send with one more waits until half of them have run.
//
// It waits only for as long as callbacks keep starting, because the running one may be
// waiting for this very send. So while a callback is stuck, one more queue's worth gets in
// at a message a millisecond. For each further one, a message waits a second longer.
func (c *callbacks) throttle(ctx context.Context) error {
	if (c.pending.Load()-c.excess.Load())/2 < c.limit {
		return nil
	}
	overdrawn := time.Duration(c.excess.Load()/c.limit) * laterStallLimit
	for stallLimit := firstStallLimit + overdrawn; ; stallLimit = max(overdrawn, laterStallLimit) {
		started := c.started.Load()
		c.caughtUp.CompareAndSwap(nil, new(make(chan struct{})))
		caughtUp := c.caughtUp.Load()
		if caughtUp == nil || c.pending.Load() <= c.limit { // they caught up before the channel was in place
			return nil
		}
		select {
		case <-*caughtUp:
			return nil
		case <-c.closed:
			return errClosed
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrQueueFull, ctx.Err())
		case <-time.After(stallLimit):
		}
		if c.started.Load() == started {
			c.excess.Add(1) // otherwise each later callback that sends one message would stall too
			return nil
		}
	}
}
