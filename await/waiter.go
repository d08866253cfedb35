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

	// From resumes a saved wait. The hub reads again from there, once for all the
	// waits resumed since it last did, and the others get their replies late meanwhile.
	// If messages behind the cursor are gone, the wait ends with broker.ErrGap.
	From Cursor
	// Deadline, if set, is a time in the log. The wait ends with context.DeadlineExceeded
	// once the hub has read all that was written by then, so never during an outage.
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

// A Waiter is a registered wait. It owns no goroutine.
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
	unreadables       int // the hub's, when the wait began
	newer, older      *Waiter
	timer             *time.Timer
	from              marks             // earlier messages aren't for this wait
	stood             marks             // where the reader was when it finished
	logs              slots[broker.Log] // of from and stood, once it has finished
	saved             broker.Positions  // if set, its cursor: it is resuming, or has passed over a late message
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
	if h.life.Err() != nil {
		return nil, fmt.Errorf("await: %w", context.Cause(h.life))
	}
	if w.unreadables = h.unreadables; spec.From.IsZero() {
		w.from = h.positions.reached.snapshot()
		w.link()
	} else {
		w.saved = spec.From.positions
		h.resuming[w] = struct{}{}
		h.interrupt()
	}
	if !spec.Deadline.IsZero() {
		w.timer = time.AfterFunc(time.Until(spec.Deadline), func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			w.passDeadline()
		})
	}
	return w, nil
}

// Wait returns the result. If ctx ends first, that ends the wait too.
func (w *Waiter) Wait(ctx context.Context) (Reply, error) {
	if _, err := wait.For(ctx, w.done); err != nil {
		w.giveUp(err)
	}
	return w.result()
}

// Done is closed when the wait has its result.
func (w *Waiter) Done() <-chan struct{} { return w.done }

// Cancel ends the wait with context.Canceled, unless it has a result.
func (w *Waiter) Cancel() { w.giveUp(context.Canceled) }

// Cursor returns how far the wait has got. After a match it lies before the
// match, so a wait that is resumed from it gets a match again.
func (w *Waiter) Cursor() Cursor {
	h := w.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	return Cursor{w.cursor()}
}

func (w *Waiter) cursor() broker.Positions {
	p := &w.hub.positions
	switch {
	case w.saved != nil:
		return w.saved
	case w.finished:
		return p.of(w.from, w.stood, w.logs)
	}
	return p.of(w.from, p.next.live, p.logs.live)
}

func (w *Waiter) giveUp(err error) {
	h := w.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outage != nil {
		err = fmt.Errorf("%w: %w", err, h.outage)
	}
	w.finish(nil, w.explain(err))
}

// explain adds to the error of a wait without a reply that the reply may have been unreadable.
func (w *Waiter) explain(err error) error {
	if w.hub.unreadables > w.unreadables {
		return fmt.Errorf("%w, and a message's key couldn't be told: %w", err, w.hub.unreadable)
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
	w.stood, w.logs = w.hub.positions.next.snapshot(), w.hub.positions.logs.snapshot()
	w.finished, w.reply, w.err = true, reply, err
	w.unlink()
	if w.timer != nil {
		w.timer.Stop()
	}
	close(w.done)
	if w.then != nil {
		go func() { w.then(w.result()) }()
	}
}

func (w *Waiter) link() {
	h := w.hub
	if w.older = h.waiters[w.key]; w.older != nil {
		w.older.newer = w
	}
	h.waiters[w.key] = w
	if h.count++; w.overdue {
		w.passDeadline()
	}
}

func (w *Waiter) unlink() {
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
	h.count--
}
