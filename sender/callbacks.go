package sender

import (
	"context"
	"math"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// callbacks runs users' callbacks one at a time, in the order of their results,
// away from the backend's goroutine: a callback may be slow, or send again.
type callbacks struct {
	mu      sync.Mutex
	due     []settlement
	running bool
	begun   atomic.Uint64 // counts the callbacks
	// pause, if set, is for a failure whose callback is about to run, or is running.
	pause atomic.Pointer[pause]
}

// A pause keeps a caller who sends in a loop inside SendAsync while a failure's
// callback runs. Otherwise it could look for a failure just before that callback,
// and send just after it, when the key works again.
type pause struct {
	until atomic.Uint64 // calls that began at this tick of reports, or later, may be a callback's own
	over  chan struct{}
}

const (
	// pauseLead is how long a failure's callback waits for such callers to come in.
	pauseLead = 5 * time.Millisecond
	// pauseLimit frees a caller who holds something that the callback needs.
	pauseLimit = 100 * time.Millisecond
)

// awaitPause holds back the return of a call that began before the failure's callback.
func (c *callbacks) awaitPause(ctx context.Context, began uint64) {
	if p := c.pause.Load(); p != nil && began < p.until.Load() {
		p.await(ctx)
	}
}

// awaitVerdict holds back a call that begins during that callback, which may yet cancel its context.
func (c *callbacks) awaitVerdict(ctx context.Context, began uint64) {
	if p := c.pause.Load(); p != nil && began >= p.until.Load() && !inCallback() {
		p.await(ctx)
	}
}

func (p *pause) await(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, pauseLimit)
	defer cancel()
	_, _ = wait.For(ctx, p.over)
}

// A settlement is an envelope with its result.
type settlement struct {
	envelope *envelope
	result   Result
	// failedKey is the key's failure that the result tells of.
	failedKey *failedKey
	// abandoned: Close gave up on the message.
	abandoned bool
}

func (c *callbacks) add(s settlement) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = append(c.due, s)
	if !c.running {
		c.running = true
		go c.run()
	}
}

func (c *callbacks) run() {
	var batch []settlement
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

func (c *callbacks) runBatch(batch []settlement) {
	paused := false
	for i := range batch {
		s, q := &batch[i], batch[i].envelope.queue
		if s.failedKey != nil && !paused && !s.failedKey.reported.Load() {
			p := &pause{over: make(chan struct{})}
			p.until.Store(math.MaxUint64)
			c.pause.Store(p)
			defer close(p.over)
			defer c.pause.Store(nil)
			paused = true
			time.Sleep(pauseLead)
			p.until.Store(q.failures.reports.Add(1))
		}
		c.begun.Add(1)
		q.reopen(s.failedKey)
		s.envelope.ticket.release()
		runCallback(s.envelope.report, &s.result)
		q.retire(s.envelope)
	}
}

// stuck reports whether one callback runs for all of the time given.
func (c *callbacks) stuck(patience time.Duration) bool {
	begun := c.begun.Load()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
		c.mu.Lock()
		running := c.running
		c.mu.Unlock()
		if !running || c.begun.Load() != begun {
			return false
		}
	}
	return true
}

//go:noinline
func runCallback(report func(Receipt, error), r *Result) { report(r.Receipt, r.Err) }

// inCallback reports whether the caller is a callback, which must never wait
// for other callbacks. Only the stack can tell, so only slow paths ask.
func inCallback() bool {
	marker := reflect.ValueOf(runCallback).Pointer()
	var frames [32]uintptr
	for skip := 0; ; skip += len(frames) {
		n := runtime.Callers(skip, frames[:])
		for _, pc := range frames[:n] {
			if f := runtime.FuncForPC(pc - 1); f != nil && f.Entry() == marker {
				return true
			}
		}
		if n < len(frames) {
			return false
		}
	}
}
