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
)

// stallTimeout ends the wait for earlier results, since a callback that calls Produce can be stuck behind it.
const stallTimeout = 250 * time.Millisecond

// defaultIdleLimit is the silence after which a partition's first message goes alone. A server that has forgotten
// a producer, by default after a day, takes any sequence number, and so would store the batch behind a refused one.
const defaultIdleLimit = 10 * time.Minute

// A partitionQueue follows one partition's sends. When one fails, franz-go fails all
// that it has for the partition, and those that it gets later are vetoed. Once all
// are back, the queue reports those that are to blame, and sends the others again.
type partitionQueue struct {
	topic    *topicQueue
	id       int32
	failed   atomic.Bool
	idle     atomic.Bool // messages go one at a time until one is stored
	returned []*send     // guarded by topic.mu

	// Only dispatch uses these.
	backlog  []*send
	failures keyorder.Failures
	limit    keyorder.Limit
	search   int // the bytes to send at a time while looking for an invalid message, or 0

	_        cacheLine
	buffered atomic.Uint64 // how many sends franz-go has taken
	_        cacheLine
	settled  atomic.Uint64 // how many of them have had their promise
	_        cacheLine
	ended    atomic.Uint64             // how many are stored or back, which is known sooner
	active   atomic.Pointer[time.Time] // when a batch was last stored
	changed  chan struct{}             // signals that ended has
}

// OnProduceBatchWritten implements kgo.HookProduceBatchWritten. It tells of stored batches ahead of their promises.
func (p *producer) OnProduceBatchWritten(_ kgo.BrokerMetadata, topic string, id int32, batch kgo.ProduceBatchMetrics) {
	q := (*p.topic(topic).partitions.Load())[id]
	q.active.Store(new(time.Now()))
	q.idle.Store(false)
	q.end(uint64(batch.NumRecords))
}

// wakesUp reports, once, that the send with count others ahead of it is the first after a long silence.
func (q *partitionQueue) wakesUp(count uint64) bool {
	if q.ended.Load() != count {
		return false
	}
	if active := q.active.Load(); active == nil || time.Since(*active) < q.topic.producer.idleLimit {
		return false
	}
	q.active.Store(nil)
	q.idle.Store(true)
	return true
}

func (q *partitionQueue) end(count uint64) {
	q.ended.Add(count)
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// settle counts franz-go's result for s, and keeps s if that is a failure.
func (q *partitionQueue) settle(s *send, err error) {
	t := q.topic
	if err != nil {
		t.mu.Lock()
		s.markHeld(0)
		s.held.err = err
		q.returned = append(q.returned, s)
		t.holding.Store(true)
		q.failed.Store(true)
		t.mu.Unlock()
		q.end(1)
	}
	count := q.settled.Add(1)
	if t.holding.Load() && count == q.buffered.Load() {
		t.wake()
	}
}

// clear reports whether the first count sends have ended, with no failure outstanding.
// franz-go knows their results already, but tells them on other goroutines.
func (q *partitionQueue) clear(count uint64) bool {
	known := func() bool { return q.ended.Load() >= count || q.settled.Load() >= count }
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

// dispatch hands on as much of the backlog as is safe. It reports whether later messages must join the backlog.
func (q *partitionQueue) dispatch() (limited bool) {
	drained := q.settled.Load() == q.buffered.Load()
	if q.failed.Load() {
		if !drained {
			return true
		}
		q.recover()
	} else if drained {
		q.search *= 2
	}
	most := q.topic.producer.maxBytes
	if len(q.backlog) == 0 || q.search >= most {
		q.search = 0
	}
	room := q.limit.Bytes(most)
	if q.search > 0 {
		room = min(room, q.search)
	}
	if q.idle.Load() {
		room = 0
	}
	// franz-go can't build a batch above the limit if it never has more than that.
	if limited = room < most; limited && !drained {
		return true
	}
	if len(q.backlog) > 0 {
		q.failures.Forget(q.backlog[0].held.Number)
	}
	for sent := false; len(q.backlog) > 0; {
		s := q.backlog[0]
		size, err := batchSize(s.message), q.failures.Check(&s.held.Entry)
		if err == nil && limited && sent && size > room {
			break
		}
		q.backlog[0], q.backlog = nil, q.backlog[1:]
		if s.sendUnless(err) {
			room, sent = room-size, true
		}
	}
	return limited
}

// own keeps a message without a key on this partition, whose limit it counts against.
func (q *partitionQueue) own(s *send) *send {
	if s.message.Key == nil && s.pinned == nil {
		s.pinned = &q.id
	}
	return s
}

// recover takes the sends that came back. Each fails, or goes to the front of the backlog.
func (q *partitionQueue) recover() {
	t := q.topic
	t.mu.Lock()
	returned, last := q.returned, t.numbered
	q.returned = nil
	q.failed.Store(false)
	t.mu.Unlock()

	cause := returned[0].held.err
	stalled := vetoed(cause) && !q.idle.Load() // only that veto can hit a batch that has been written
	suspects, size := 0, 0
	for _, s := range returned {
		if refusal(s.held.err) {
			suspects, size = suspects+1, size+batchSize(s.message)
		}
	}
	size = min(size, q.limit.Bytes(t.producer.maxBytes))
	switch {
	case suspects < 2:
	case tooLarge(cause):
		q.limit.Lower(size)
	default:
		q.search = size / 2
	}

	var again []*send
	for _, s := range returned {
		err, answered := s.held.err, t.producer.unanswered.Load() == s.unanswered
		switch {
		case vetoed(err) && (answered || !stalled), refusal(err) && answered && suspects > 1:
			again = append(again, q.own(s))
			continue
		case refusal(err) && answered:
			err = explainRefusal(s, err)
		default:
			err = s.failure(err)
		}
		// In a transaction, what follows any other failure needs its own answer, which may have it sent again.
		if !t.producer.transactional || refusal(err) {
			q.failures.Add(s.message, last, err)
		}
		s.finish(err)
	}
	q.backlog = slices.Concat(again, q.backlog)
	t.producer.noteGone(t.name, cause)
}

func vetoed(err error) bool { return errors.Is(err, context.Canceled) }

func tooLarge(err error) bool { return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge) }

// refusal reports whether the server has turned a batch down for what is in it.
func refusal(err error) bool {
	return tooLarge(err) || isAny(err, kerr.InvalidRecord, kerr.InvalidTimestamp)
}

// explainRefusal stands in for the server's own words, which franz-go drops.
func explainRefusal(s *send, err error) error {
	if errors.Is(err, kerr.InvalidRecord) && s.message.Key == nil {
		err = fmt.Errorf("a compacted topic takes no message without a key: %w", err)
	}
	return keyorder.Refused(s.message, classify(err))
}
