package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/internal/keyorder"
	"github.com/waybill-go/waybill/internal/wait"
)

// stallTimeout limits the wait in earlierSucceeded. franz-go holds a lock during that wait, and a callback
// that calls Produce can need the lock before the awaited results are reported.
const stallTimeout = 250 * time.Millisecond

// defaultIdleLimit is how long a partition may be idle before its next message is sent alone. A server forgets
// an idle producer, by default after a day, and then accepts any sequence number. With two batches in flight
// it could refuse the first and store the second.
const defaultIdleLimit = 10 * time.Minute

// A partitionQueue keeps one partition's messages in order when the server refuses a batch.
//
// When an attempt fails, franz-go fails everything that it has buffered for the partition, and attempt.Done
// cancels what it buffers afterwards. Once all of those are back, handleFailures reports the messages that
// caused the failure, and queues the others to be sent again.
type partitionQueue struct {
	topic          *topicQueue
	id             int32
	failed         atomic.Bool // an attempt has failed, and handleFailures hasn't run yet
	idle           atomic.Bool // messages are sent one at a time until one is stored
	failedAttempts []*attempt  // guarded by topic.mu

	// Only the topic's dispatch goroutine uses these.
	backlog     []*attempt
	failures    keyorder.Failures
	limit       keyorder.Limit
	bisectBytes int // the batch size while bisecting for an invalid message, or 0

	_          cacheLine
	buffered   atomic.Uint64 // attempts that franz-go has buffered for this partition
	_          cacheLine
	reported   atomic.Uint64 // those whose result franz-go has reported in a promise
	_          cacheLine
	resolved   atomic.Uint64             // those known to be stored or failed; a hook tells of stored ones before the promise
	lastStored atomic.Pointer[time.Time] // when a batch was last stored
	changed    chan struct{}             // signals that resolved has grown
}

// OnProduceBatchWritten implements kgo.HookProduceBatchWritten. It tells of stored batches ahead of their promises.
func (p *producer) OnProduceBatchWritten(_ kgo.BrokerMetadata, topic string, id int32, batch kgo.ProduceBatchMetrics) {
	q := (*p.topic(topic).partitions.Load())[id]
	q.lastStored.Store(new(time.Now()))
	q.idle.Store(false)
	q.addResolved(uint64(batch.NumRecords))
}

// firstAfterIdle reports whether the attempt that has count others before it ends a long idle time. If so it
// marks the partition idle, and reports false for the attempts that follow.
func (q *partitionQueue) firstAfterIdle(count uint64) bool {
	if q.resolved.Load() != count {
		return false
	}
	if active := q.lastStored.Load(); active == nil || time.Since(*active) < q.topic.producer.idleLimit {
		return false
	}
	q.lastStored.Store(nil)
	q.idle.Store(true)
	return true
}

func (q *partitionQueue) addResolved(count uint64) {
	q.resolved.Add(count)
	wait.Signal(q.changed)
}

// recordResult counts franz-go's result for a. If that is a failure, it keeps a for handleFailures and makes
// the topic queue its messages.
func (q *partitionQueue) recordResult(a *attempt, err error) {
	t := q.topic
	if err != nil {
		t.mu.Lock()
		a.markQueued(0)
		a.queued.err = err
		q.failedAttempts = append(q.failedAttempts, a)
		t.queueing.Store(true)
		q.failed.Store(true)
		t.mu.Unlock()
		q.addResolved(1)
	}
	count := q.reported.Add(1)
	if t.queueing.Load() && count == q.buffered.Load() {
		t.wake()
	}
}

// earlierSucceeded reports whether the first count attempts have their results, and no failure is waiting to
// be handled. franz-go already knows those results when it asks, but reports them on other goroutines, so this
// may have to wait.
func (q *partitionQueue) earlierSucceeded(count uint64) bool {
	known := func() bool { return q.resolved.Load() >= count || q.reported.Load() >= count }
	if !known() {
		stalled := time.NewTimer(stallTimeout)
		defer stalled.Stop()
		for !known() {
			select {
			case <-q.changed:
			case <-stalled.C:
				return known() && !q.failed.Load()
			}
		}
	}
	return !q.failed.Load()
}

// dispatch sends as much of the backlog as is safe. It reports whether the partition is still limited, in
// which case later messages must join the backlog.
func (q *partitionQueue) dispatch() (limited bool) {
	drained := q.reported.Load() == q.buffered.Load()
	if q.failed.Load() {
		if !drained {
			return true
		}
		q.handleFailures()
	} else if drained {
		q.bisectBytes *= 2
	}
	maxBytes := q.topic.producer.maxBytes
	if len(q.backlog) == 0 || q.bisectBytes >= maxBytes {
		q.bisectBytes = 0
	}
	budget := q.limit.Bytes(maxBytes)
	if q.bisectBytes > 0 {
		budget = min(budget, q.bisectBytes)
	}
	if q.idle.Load() {
		budget = 0
	}
	// franz-go's batch limit is fixed. To keep a batch smaller, give it no more than that at a time.
	limited = budget < maxBytes
	if limited && !drained {
		return true
	}
	if len(q.backlog) > 0 {
		q.failures.Forget(q.backlog[0].queued.Number)
	}
	for sent := false; len(q.backlog) > 0; {
		a := q.backlog[0]
		size, err := batchSize(a.message), q.failures.Check(&a.queued.Entry)
		if err == nil && limited && sent && size > budget {
			break
		}
		q.backlog[0], q.backlog = nil, q.backlog[1:]
		if a.sendUnless(err) {
			budget, sent = budget-size, true
		}
	}
	return limited
}

// pin keeps a message without a key on this partition, since it has been counted against this partition's
// limit.
func (q *partitionQueue) pin(a *attempt) *attempt {
	if a.message.Key == nil && a.pinned == nil {
		a.pinned = &q.id
	}
	return a
}

// handleFailures goes through the failed attempts. Each message either gets its error, or goes to the front of
// the backlog to be sent again.
func (q *partitionQueue) handleFailures() {
	t := q.topic
	t.mu.Lock()
	failed, last := q.failedAttempts, t.lastNumber
	q.failedAttempts = nil
	q.failed.Store(false)
	t.mu.Unlock()

	cause := failed[0].queued.err
	// A cancellation after stallTimeout is the only one that can hit a batch that was already written.
	stalled := wasCancelled(cause) && !q.idle.Load()
	// The suspects are the messages of a rejected batch. With several, smaller batches must show which is at
	// fault.
	suspects, size := 0, 0
	for _, a := range failed {
		if batchRejected(a.queued.err) {
			suspects, size = suspects+1, size+batchSize(a.message)
		}
	}
	size = min(size, q.limit.Bytes(t.producer.maxBytes))
	switch {
	case suspects < 2:
	case tooLarge(cause):
		q.limit.Lower(size)
	default:
		q.bisectBytes = size / 2
	}

	var again []*attempt
	for _, a := range failed {
		err, answered := a.queued.err, t.producer.unanswered.Load() == a.unanswered
		switch {
		case wasCancelled(err) && (answered || !stalled), batchRejected(err) && answered && suspects > 1:
			again = append(again, q.pin(a))
			continue
		case batchRejected(err) && answered:
			err = explainRejection(a, err)
		default:
			err = a.failure(err)
		}
		// Stop the later messages of this key. In a transaction do that only after a rejection: after any
		// other failure each message needs its own error, which may lead to a renewal that sends it again.
		if !t.producer.transactional || batchRejected(err) {
			q.failures.Add(a.message, last, err)
		}
		a.finish(err)
	}
	q.backlog = slices.Concat(again, q.backlog)
	t.producer.checkTopicDeleted(t.name, cause)
}

// wasCancelled reports whether attempt.Done made franz-go fail the attempt.
func wasCancelled(err error) bool { return errors.Is(err, context.Canceled) }

func tooLarge(err error) bool { return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge) }

// batchRejected reports whether the server rejected a batch because of its contents.
func batchRejected(err error) bool {
	return tooLarge(err) || isAny(err, kerr.InvalidRecord, kerr.InvalidTimestamp)
}

// explainRejection names the message and the likely reason. franz-go drops the server's own explanation.
func explainRejection(a *attempt, err error) error {
	if errors.Is(err, kerr.InvalidRecord) && a.message.Key == nil {
		err = fmt.Errorf("a compacted topic takes no message without a key: %w", err)
	}
	return keyorder.Refused(a.message, classify(err))
}
