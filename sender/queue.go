package sender

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
)

// A queue tracks each of a Sender's messages until its result has been reported. The
// sending goroutine adds an entry, the backend completes it, and whoever reports it removes it.
type queue struct {
	topic         string
	keyExpression string
	log           *slog.Logger
	limiter       limiter
	serial        serialProducer
	callbacks     callbacks
	pause         atomic.Pointer[pause] // nil unless a failure's callback is about to run, or is running

	mu         sync.Mutex
	arena      arena
	head, tail *entry // oldest and newest
	lastSeq    uint64
	closed     bool
	flushes    []flush
	permits    permitBatch
	failures   failedKeys
	unreported UndeliveredError // failures that had no callback
	stats      Stats
}

// init sets up a zero queue. closed ends when the Sender is closed.
func (q *queue) init(closed context.Context, b broker.Broker, cfg Config, keyExpression string) {
	q.topic, q.keyExpression, q.log = cfg.Topic, keyExpression, cfg.Logger
	q.limiter = newLimiter(closed, cfg.MaxQueuedMessages, cfg.MaxQueuedBytes)
	q.serial.broker, q.serial.waiting = b, map[string][]func(){}
	q.callbacks.limit, q.callbacks.closed = int64(cfg.MaxQueuedMessages), closed.Done()
	q.arena.limit = cfg.MaxQueuedBytes + cfg.MaxQueuedBytes/4
}

// add appends e. It returns the memory for e's copy.
func (q *queue) add(e *entry, copySize int, startedAt uint64) (buf buffer, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, errClosed
	}
	if err := q.checkNewMessage(e, startedAt); err != nil {
		return nil, err
	}
	e.allocation, buf = q.arena.allocate(copySize)
	q.lastSeq++
	q.stats.Queued++
	q.permits.outstanding++
	if e.hasCallback() {
		q.callbacks.pending.Add(1)
	}
	e.seq, e.prev = q.lastSeq, q.tail
	if q.tail == nil {
		q.head = e
	} else {
		q.tail.next = e
	}
	q.tail = e
	return buf, nil
}

// withdraw takes back a message that the backend doesn't have, and returns cause for its
// call to fail with. It returns nil if Close has given the message a result already.
func (q *queue) withdraw(e *entry, cause error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.arena.free(e.allocation)
	if e.completed {
		return nil
	}
	e.completed = true
	q.permits.giveBack(&q.limiter, e.permit)
	if e.hasCallback() {
		q.callbacks.dropPending()
	}
	q.removeLocked(e)
	return cause
}

// complete takes the backend's answer. It mostly runs on the backend's goroutine.
func (q *queue) complete(e *entry, err error) {
	c, m := completion{entry: e}, &e.message
	if err != nil {
		c.Result = q.failure(m.Key, err)
	} else {
		c.Receipt = Receipt{q.topic, m.Partition, m.Offset, m.Time, m.Key}
	}
	if e.hasCallback() {
		if err != nil {
			e.valueHash = hashValue(m.Value)
		}
		m.Value, m.Headers = nil, nil // the limiter doesn't count what waits for its callback
	}
	needsReport := e.done != nil || e.onResult != nil || q.log.Enabled(context.Background(), slog.LevelDebug)
	q.mu.Lock()
	q.arena.free(e.allocation)
	e.allocation = allocation{} // so that e doesn't keep the chunk alive
	first := q.record(&c)
	if first && !needsReport {
		q.removeLocked(e)
	}
	q.mu.Unlock()
	if first && needsReport {
		q.report(&c)
	}
}

// failure is the result of a message that failed with err.
func (q *queue) failure(key []byte, err error) Result {
	return Result{Receipt{Topic: q.topic, Partition: -1, Offset: -1, Key: key}, fmt.Errorf("send to %q: %w", q.topic, err)}
}

// record counts a result, unless the message already has one. The caller holds the lock.
func (q *queue) record(c *completion) (first bool) {
	e := c.entry
	if e.completed {
		return false
	}
	e.completed = true
	q.permits.giveBack(&q.limiter, e.permit)
	q.stats.count(c.Err)
	if c.Err == nil {
		return true
	}
	c.keyFailure = q.noteFailure(e, c.Err)
	if e.done == nil || c.abandoned {
		q.unreported.add(int(e.seq), c.Err)
	}
	return true
}

// report gives a result to the log, the middleware and the caller.
func (q *queue) report(c *completion) {
	e := c.entry
	if ctx := context.Background(); q.log.Enabled(ctx, slog.LevelDebug) {
		q.log.DebugContext(ctx, "send", "topic", q.topic, "expression", q.keyExpression, "key", c.Key,
			"partition", c.Partition, "offset", c.Offset, "outcome", broker.OutcomeOf(c.Err).String())
	}
	if e.onResult != nil {
		e.onResult(c.split())
	}
	if e.hasCallback() {
		q.callbacks.add(*c)
		return
	}
	// The caller wakes last, and so finds its message gone from the queue.
	q.remove(e)
	if e.done != nil {
		q.markReported(c.keyFailure)
		e.done(c.split())
	}
}

// remove forgets a reported message, and wakes the flushes that waited for it.
func (q *queue) remove(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.removeLocked(e)
}

func (q *queue) removeLocked(e *entry) {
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
	for len(q.flushes) > 0 && (q.head == nil || q.head.seq > q.flushes[0].seq) {
		close(q.flushes[0].done)
		q.flushes = slices.Delete(q.flushes, 0, 1)
	}
}
