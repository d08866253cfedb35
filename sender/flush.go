package sender

import (
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// A flush is a call of Flush or Close that waits for the messages up to seq.
type flush struct {
	seq  uint64
	done chan struct{}
}

// drained returns a channel that closes when all that is queued now has been reported.
func (q *queue) drained() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.flushes); n > 0 && q.flushes[n-1].seq == q.lastSeq {
		return q.flushes[n-1].done
	}
	f := flush{q.lastSeq, make(chan struct{})}
	if q.head == nil {
		close(f.done)
	} else {
		q.flushes = append(q.flushes, f)
	}
	return f.done
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}

// abandon gives every message still without a result the outcome "unknown".
func (q *queue) abandon(cause error) {
	err := fmt.Errorf("%w: sender closed before the broker answered: %w", broker.ErrOutcomeUnknown, cause)
	var abandoned []completion
	q.mu.Lock()
	for e := q.head; e != nil; e = e.next {
		c := completion{entry: e, Result: q.failure(e.message.Key, err), abandoned: true}
		if q.record(&c) {
			abandoned = append(abandoned, c)
		}
	}
	q.mu.Unlock()
	for i := range abandoned {
		q.report(&abandoned[i])
	}
}

// takeFailures returns, once, the failures that reached no callback.
func (q *queue) takeFailures() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.markUnflushedReported()
	failures := q.unreported
	q.unreported = UndeliveredError{}
	if failures.NotStored+failures.Unknown == 0 {
		return nil
	}
	return &failures
}
