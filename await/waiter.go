package await

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/matchargs"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/matchers"
)

// A Wait says what to wait for. Only Key is required.
type Wait struct {
	// Key is the value that the hub's Key must have.
	Key string
	// Matcher, if set, picks among the messages with that key. Args are its arguments.
	Matcher matchers.Matcher
	Args    any
	// SkipErrors passes over a message on which the matcher fails. Otherwise that
	// ends the wait with a *matchers.Error.
	SkipErrors bool

	// From resumes a saved wait. The hub reads again from there, once for all the waits
	// resumed since it last did, and other waits get their replies late meanwhile. If
	// messages after the cursor have been deleted, the wait ends with broker.ErrGap.
	From Cursor
	// Deadline, if set, ends the wait with context.DeadlineExceeded, but only once the hub has
	// read everything that was written by then. So a wait never times out during an outage.
	Deadline time.Time
	// Then, if set, gets the result on a goroutine of its own, so that nothing
	// need block in Waiter.Wait.
	Then func(Reply, error)
}

// A Reply is the message that a wait ended with.
type Reply struct {
	broker.Message
	// Payload is what the matcher returned with its verdict, or nil.
	Payload []byte
}

// A Waiter is a registered wait. It has no goroutine of its own, so a hub can hold very many.
type Waiter struct {
	hub        *Hub
	key        string
	matcher    matchers.Matcher
	args       json.RawMessage
	skipErrors bool
	deadline   time.Time
	then       func(Reply, error)
	done       chan struct{}

	// Guarded by hub.mu.
	finished, overdue bool
	keyErrCount       int     // the hub's count when the wait began
	newer, older      *Waiter // its neighbours in Hub.waiters
	timer             *time.Timer
	from              slotOffsets         // it ignores messages before these
	finishedAt        slotOffsets         // the scanner's position when it finished
	logs              perSlot[broker.Log] // the logs of from and finishedAt, once it has finished
	fixedCursor       broker.Positions    // set while it is resuming, and after it has ignored a late reply
	reply             *Reply
	err               error
}

// Register starts a wait. Call it before sending the request, so that the reply
// can't slip past. It may also match a message written just before, which the
// hub hadn't read yet.
func (h *Hub) Register(spec Wait) (*Waiter, error) {
	if spec.Key == "" {
		return nil, errors.New("await: the wait has no key")
	}
	args, err := matchargs.Encode(spec.Args, spec.Matcher != nil)
	if err != nil {
		return nil, fmt.Errorf("await: %w", err)
	}
	w := &Waiter{
		hub: h, key: spec.Key, matcher: spec.Matcher, args: args, skipErrors: spec.SkipErrors,
		deadline: spec.Deadline, then: spec.Then, done: make(chan struct{}),
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lifetime.Err() != nil {
		return nil, fmt.Errorf("await: %w", context.Cause(h.lifetime))
	}
	w.keyErrCount = h.keyErrCount
	if spec.From.IsZero() {
		w.from = h.positions.furthest.snapshot()
		w.addToHub()
	} else {
		w.fixedCursor = spec.From.positions
		h.resuming[w] = struct{}{}
		h.interruptFetch()
	}
	if !spec.Deadline.IsZero() {
		w.timer = time.AfterFunc(time.Until(spec.Deadline), func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			w.markOverdue()
		})
	}
	return w, nil
}

// Wait returns the result. If ctx ends first, that ends the wait too.
func (w *Waiter) Wait(ctx context.Context) (Reply, error) {
	if _, err := wait.For(ctx, w.done); err != nil {
		w.abort(err)
	}
	return w.result()
}

// Done is closed when the wait has its result.
func (w *Waiter) Done() <-chan struct{} { return w.done }

// Cancel ends the wait with context.Canceled, unless it has a result.
func (w *Waiter) Cancel() { w.abort(context.Canceled) }

// Cursor returns how far the wait has got. After a match it lies before the
// match, so a wait that is resumed from it gets a match again.
func (w *Waiter) Cursor() Cursor {
	h := w.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	return Cursor{w.cursor()}
}

// cursor is Cursor for a caller that holds hub.mu.
func (w *Waiter) cursor() broker.Positions {
	p := &w.hub.positions
	switch {
	case w.fixedCursor != nil:
		return w.fixedCursor
	case w.finished:
		return p.maxOf(w.from, w.finishedAt, w.logs)
	}
	return p.maxOf(w.from, p.next.live, p.logs.live)
}

// abort ends the wait for its caller's reason. The error also names any current outage.
func (w *Waiter) abort(err error) {
	h := w.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage != nil {
		err = fmt.Errorf("%w: %w", err, h.outage)
	}
	w.finish(nil, w.addKeyError(err))
}

// addKeyError names in err the last message whose key couldn't be read during the wait,
// since that may have been the reply.
func (w *Waiter) addKeyError(err error) error {
	if w.hub.keyErrCount > w.keyErrCount {
		return fmt.Errorf("%w, and a message's key couldn't be read: %w", err, w.hub.lastKeyErr)
	}
	return err
}

func (w *Waiter) result() (Reply, error) {
	if w.err != nil {
		return Reply{}, fmt.Errorf("await: %w", w.err)
	}
	return *w.reply, nil
}

// finish gives w its result, unless it has one. The caller holds hub.mu.
func (w *Waiter) finish(reply *Reply, err error) {
	if w.finished {
		return
	}
	w.finishedAt, w.logs = w.hub.positions.next.snapshot(), w.hub.positions.logs.snapshot()
	w.finished, w.reply, w.err = true, reply, err
	w.removeFromHub()
	if w.timer != nil {
		w.timer.Stop()
	}
	close(w.done)
	if w.then != nil {
		go func() { w.then(w.result()) }()
	}
}

// addToHub makes w active, at the front of its key's list. The caller holds hub.mu.
func (w *Waiter) addToHub() {
	h := w.hub
	w.older = h.waiters[w.key]
	if w.older != nil {
		w.older.newer = w
	}
	h.waiters[w.key] = w
	h.activeCount++
	if w.overdue {
		w.markOverdue()
	}
}

// removeFromHub takes w out of the active or the resuming waiters. The caller holds hub.mu.
func (w *Waiter) removeFromHub() {
	h := w.hub
	if _, resuming := h.resuming[w]; resuming {
		delete(h.resuming, w)
		return
	}
	switch {
	case w.newer != nil:
		w.newer.older = w.older
	case w.older != nil:
		h.waiters[w.key] = w.older
	default:
		delete(h.waiters, w.key)
	}
	if w.older != nil {
		w.older.newer = w.newer
	}
	w.newer, w.older = nil, nil
	h.activeCount--
}
