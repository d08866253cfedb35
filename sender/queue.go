package sender

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A queue tracks each message from admission until its result has been reported.
type queue struct {
	topic      string
	expression string
	log        *slog.Logger
	callbacks  callbacks

	mu         sync.Mutex
	slabs      slabs
	head, tail *envelope // in order of admission
	admitted   uint64
	closed     bool
	flushes    []flush
	freed      freedRoom
	failures   failedKeys
	unreported UndeliveredError // failures that had no callback
	stats      Stats
}

// A flush waits for the messages up to seq.
type flush struct {
	seq  uint64
	done chan struct{}
}

// admit returns the space for e's copy. began is the count of reports when e's call began.
func (q *queue) admit(e *envelope, size int, began uint64) (copies space, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, errClosed
	}
	if err := q.screen(e, began); err != nil {
		return nil, err
	}
	e.loan, copies = q.slabs.lend(size)
	q.admitted++
	q.stats.Queued++
	e.seq, e.prev = q.admitted, q.tail
	if q.tail == nil {
		q.head = e
	} else {
		q.tail.next = e
	}
	q.tail = e
	return copies, nil
}

// withdraw takes back a refused message, unless Close has given it a result.
func (q *queue) withdraw(e *envelope) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.slabs.takeBack(e.loan); e.settled {
		return false
	}
	e.settled = true
	e.ticket.release()
	q.remove(e)
	return true
}

// settle takes the backend's answer. It runs on the backend's goroutine.
func (q *queue) settle(e *envelope, err error) {
	s, m := settlement{envelope: e}, &e.message
	if err != nil {
		s.result = q.failed(m.Key, err)
	} else {
		s.result.Receipt = Receipt{q.topic, m.Partition, m.Offset, m.Time, m.Key}
	}
	debug := q.log.Enabled(context.Background(), slog.LevelDebug)
	unheard := e.report == nil && e.endTrace == nil && !debug
	q.mu.Lock()
	q.slabs.takeBack(e.loan)
	first := q.record(&s)
	if first && unheard {
		q.freed.add(e.ticket)
		q.remove(e)
	}
	q.mu.Unlock()
	if first && !unheard {
		q.report(&s)
	}
}

func (q *queue) failed(key []byte, err error) Result {
	return Result{Receipt{Topic: q.topic, Partition: -1, Offset: -1, Key: key}, fmt.Errorf("send to %q: %w", q.topic, err)}
}

// record counts a result, unless the message already has one.
func (q *queue) record(s *settlement) (first bool) {
	e, err := s.envelope, s.result.Err
	if e.settled {
		return false
	}
	e.settled = true
	q.stats.count(err)
	if err == nil {
		return true
	}
	s.failedKey = q.noteFailure(e, err)
	if e.report == nil || s.abandoned {
		q.unreported.add(int(e.seq), err)
	}
	return true
}

func (q *queue) report(s *settlement) {
	e, r := s.envelope, &s.result
	if ctx := context.Background(); q.log.Enabled(ctx, slog.LevelDebug) {
		q.log.DebugContext(ctx, "send", "topic", q.topic, "expression", q.expression, "key", r.Key,
			"partition", r.Partition, "offset", r.Offset, "outcome", broker.OutcomeOf(r.Err).String())
	}
	if e.endTrace != nil {
		e.endTrace(r.Receipt, r.Err)
	}
	if e.report != nil && !e.direct {
		q.callbacks.add(*s)
		return
	}
	// The caller wakes last, and so finds its message gone from the queue.
	e.ticket.release()
	q.retire(e)
	if e.report != nil {
		q.reopen(s.failedKey)
		e.report(r.Receipt, r.Err)
	}
}

func (q *queue) retire(e *envelope) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(e)
}

// remove forgets a reported message, and wakes the flushes that waited for it.
func (q *queue) remove(e *envelope) {
	if e.prev == nil {
		q.head = e.next
	} else {
		e.prev.next = e.next
	}
	if e.next == nil {
		q.tail = e.prev
	} else {
		e.next.prev = e.prev
	}
	e.prev, e.next = nil, nil
	q.stats.Queued--
	if q.head == nil {
		q.freed.release()
	}
	for len(q.flushes) > 0 && (q.head == nil || q.head.seq > q.flushes[0].seq) {
		close(q.flushes[0].done)
		q.flushes = slices.Delete(q.flushes, 0, 1)
	}
}

// drained returns a channel that closes when all that is queued now has been reported.
func (q *queue) drained() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.flushes); n > 0 && q.flushes[n-1].seq == q.admitted {
		return q.flushes[n-1].done
	}
	f := flush{q.admitted, make(chan struct{})}
	if q.head == nil {
		close(f.done)
	} else {
		q.flushes = append(q.flushes, f)
	}
	return f.done
}

// answered waits until every message has its result, though perhaps not its callback.
func (q *queue) answered(ctx context.Context) error {
	for {
		q.mu.Lock()
		e := q.tail
		for e != nil && e.settled {
			e = e.prev
		}
		q.mu.Unlock()
		if e == nil {
			return nil
		}
		if err := wait.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

// abandon gives every message still without a result the outcome "unknown".
func (q *queue) abandon(cause error) {
	err := fmt.Errorf("%w: sender closed before the broker answered: %w", broker.ErrOutcomeUnknown, cause)
	var left []settlement
	q.mu.Lock()
	for e := q.head; e != nil; e = e.next {
		if s := (settlement{envelope: e, result: q.failed(e.message.Key, err), abandoned: true}); q.record(&s) {
			left = append(left, s)
		}
	}
	q.mu.Unlock()
	for i := range left {
		q.report(&left[i])
	}
}

// takeFailures returns, once, the failures that reached no callback.
func (q *queue) takeFailures() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reopenUnflushed()
	failures := q.unreported
	if q.unreported = (UndeliveredError{}); failures.NotStored+failures.Unknown == 0 {
		return nil
	}
	return &failures
}
