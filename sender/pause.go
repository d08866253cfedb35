package sender

import (
	"bytes"
	"context"
	"hash/maphash"
	"math"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// A pause keeps a sending loop waiting while the callbacks of a failure run.
//
// The key takes messages again from the start of its failure's callback, so that the callback
// can send the failed one again. But the callback may instead be about to stop the loop. Either
// way, the loop's next message must not get in first.
//
// A callback can't wait for itself, and nothing says which goroutine is calling. So every wait
// has a limit, and a call doesn't wait at all if it repeats the failed message.
type pause struct {
	// callbacksFrom is the failures' clock at the first callback. A call that began earlier isn't a callback's.
	callbacksFrom atomic.Uint64
	running       atomic.Pointer[entry] // the failed message whose callback is running, or nil
	timedOut      atomic.Bool           // a call has waited in vain, so the callbacks are the callers, or are slow
	over          chan struct{}
}

const (
	// pauseLead is how long the first callback waits for a busy loop to enter SendAsync.
	pauseLead = 5 * time.Millisecond
	// pauseLimit frees a caller that is the callback, or holds a lock that the callback needs.
	pauseLimit = 100 * time.Millisecond
)

// startPause comes before the callback of a failure that the caller hasn't heard of.
func (q *queue) startPause() *pause {
	p := &pause{over: make(chan struct{})}
	p.callbacksFrom.Store(math.MaxUint64)
	q.pause.Store(p)
	time.Sleep(pauseLead)
	p.callbacksFrom.Store(q.failures.clock.Add(1))
	return p
}

func (q *queue) endPause(p *pause) {
	q.pause.Store(nil)
	close(p.over)
}

// waitBeforeQueueing delays a message of a failed key whose call began during the callbacks.
// If they cancel ctx meanwhile, the limiter then refuses it.
func (q *queue) waitBeforeQueueing(ctx context.Context, m *Message, startedAt uint64) {
	p := q.pause.Load()
	if p == nil || startedAt < p.callbacksFrom.Load() || p.timedOut.Load() || !q.failedLately(m.Key) {
		return
	}
	failed := p.running.Load()
	if failed != nil && bytes.Equal(m.Key, failed.message.Key) && hashValue(m.Value) == failed.valueHash {
		return
	}
	if !p.wait(ctx, pauseLimit) && ctx.Err() == nil {
		p.timedOut.Store(true) // or each further send of the callbacks would wait as long
	}
}

// waitBeforeReturning delays the return of a call that began before the callbacks, so that its
// loop then sees a flag that they have set. It outlasts a callback's own wait.
func (q *queue) waitBeforeReturning(ctx context.Context, startedAt uint64) {
	if p := q.pause.Load(); p != nil && startedAt < p.callbacksFrom.Load() {
		p.wait(ctx, 2*pauseLimit)
	}
}

// wait reports whether the pause ended within limit.
func (p *pause) wait(ctx context.Context, limit time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	_, err := wait.For(ctx, p.over)
	return err == nil
}

var valueSeed = maphash.MakeSeed()

func hashValue(value []byte) uint64 { return maphash.Bytes(valueSeed, value) }
