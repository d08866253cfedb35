package sender

import (
	"context"
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// A hold delays a key's new messages while the callback for its failure runs.
//
// The key takes messages again from the start of that callback, so that the callback can
// send the failed one again. But the callback may instead be about to cancel the context
// of a loop that is still sending, and the loop's next message would be stored past the
// failed one. So what is sent with the failed message's context waits here, without
// blocking its caller. When the callback returns it is sent, or fails if that context has ended.
//
// Every message of a key that has failed lately passes through produce.
type hold struct {
	mu        sync.Mutex
	cancelled <-chan struct{} // the Done of the failed message's context, while its callback runs
	err       error           // what the held messages fail with
	held      []heldMessage
}

type heldMessage struct {
	entry *entry
	route broker.Route
}

// start comes before the callback of a failed message that was sent with ctx.
func (h *hold) start(ctx context.Context, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.cancelled, h.err = ctx.Done(), err
}

// end comes after that callback.
func (h *hold) end() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.release()
	h.cancelled = nil
}

// produce is entry.produce, unless e has to be held. ctx is that of e's call.
func (h *hold) produce(ctx context.Context, e *entry, route broker.Route) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The callback may have cancelled ctx, and returned, since the limiter looked at it.
	if err := ctx.Err(); err != nil {
		return e.queue.withdraw(e, err)
	}
	sameContext := h.cancelled != nil && ctx.Done() == h.cancelled
	if e.mode == async && (sameContext || len(h.held) > 0) {
		h.held = append(h.held, heldMessage{e, route})
		if !e.queue.moveToHoldLimiter(e) {
			h.failAll()
		}
		return nil
	}
	// A blocking send can't be held, since the callback may be its caller. Nor may it overtake the held ones.
	h.release()
	return e.produce(route)
}

// release sends the held messages, or fails them if their context has ended. The caller holds the lock.
func (h *hold) release() {
	select {
	case <-h.cancelled:
		h.failAll()
	default:
		for _, m := range h.held {
			m.entry.tooLarge.stop() // its call has returned, so this error too must go to its callback
			_ = m.entry.produce(m.route)
		}
		h.held = nil
	}
}

func (h *hold) failAll() {
	for _, m := range h.held {
		m.entry.queue.complete(m.entry, h.err)
	}
	h.held = nil
}

// moveToHoldLimiter exchanges e's permit for one of the hold limiter, and reports whether that had space.
// If held messages could fill the queue, a callback that sends would wait for them, and they for it.
func (q *queue) moveToHoldLimiter(e *entry) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e.completed || !q.holdLimiter.tryAcquire(e.permit) {
		return false
	}
	q.releasePermit(e)
	e.held = true
	return true
}
