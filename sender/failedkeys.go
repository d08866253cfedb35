package sender

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/keyorder"
)

const (
	// keepReportedFor is how long a reported failure is kept, for the calls that began before the report.
	keepReportedFor = time.Minute
	// maxUnflushed bounds the failed keys of a caller who has no callbacks and never flushes.
	maxUnflushed = 100_000
)

// failedKeys keeps the promise that nothing is stored past a failed message of its key unless
// the caller could know of the failure. From a failure until its report to the caller, the key
// is stopped: its messages fail with broker.ErrEarlierFailed. The queue's lock guards it.
type failedKeys struct {
	// clock is a logical clock that ticks at each report. Every send reads it first. That shows
	// whether the call began before a report, even if its message is queued long after.
	clock    atomic.Uint64
	nonEmpty atomic.Bool // whether byKey has entries

	byKey         map[string]*keyFailure // each key's latest
	unflushed     []*keyFailure          // those that only Flush would report
	reported      []*keyFailure          // oldest first
	lastForgotten *keyFailure
}

func (k *failedKeys) now() uint64 { return k.clock.Load() }

// A keyFailure stops the messages of one key whose seq is above firstSeq, up to lastSeq.
type keyFailure struct {
	key      string
	err      error       // what those messages fail with
	firstSeq uint64      // the message that failed
	lastSeq  uint64      // the newest message in the queue at the report, and unbounded before it
	earlier  *keyFailure // of the same key

	reported     atomic.Bool
	reportedTick uint64
	reportedAt   time.Time
}

// covering returns the oldest failure of f's key that wasn't yet reported when the message seq was queued, or nil.
func (f *keyFailure) covering(seq uint64) (oldest *keyFailure) {
	for ; f != nil && seq <= f.lastSeq; f = f.earlier {
		oldest = f
	}
	return oldest
}

// noteFailure stops e's key unless it is stopped already, and returns the
// failure that stops it. That is nil without a key. The caller holds the lock.
func (q *queue) noteFailure(e *entry, err error) *keyFailure {
	keys := &q.failures
	if e.message.Key == nil || e.stoppedBy != nil {
		return e.stoppedBy
	}
	latest := keys.byKey[string(e.message.Key)]
	if f := latest.covering(e.seq); f != nil {
		f.firstSeq = min(f.firstSeq, e.seq)
		return f
	}
	f := &keyFailure{key: string(e.message.Key), err: keyorder.Behind(err), firstSeq: e.seq, lastSeq: math.MaxUint64, earlier: latest}
	if keys.byKey == nil {
		keys.byKey = map[string]*keyFailure{}
	}
	keys.byKey[f.key] = f
	keys.nonEmpty.Store(true)
	if e.done == nil {
		keys.unflushed = append(keys.unflushed, f)
	}
	return f
}

// checkNewMessage sets e.stoppedBy if a failure stops e.
// A stopped message is still queued, and fails in its turn, so that the key's results stay in
// order. Only one that has nobody to take its result is refused here. The caller holds the lock.
func (q *queue) checkNewMessage(e *entry, startedAt uint64) (err error) {
	keys := &q.failures
	if e.message.Key == nil {
		return nil
	}
	if keys.nonEmpty.Load() {
		q.forgetOldFailures()
		if f := keys.byKey[string(e.message.Key)]; f != nil && (!f.reported.Load() || startedAt < f.reportedTick) {
			e.stoppedBy = f
		}
	}
	if f := keys.lastForgotten; e.stoppedBy == nil && f != nil && startedAt < f.reportedTick {
		e.stoppedBy = f // the call is so old that a failure of its key may have been forgotten
	}
	switch {
	case len(keys.unflushed) > maxUnflushed:
		err = keys.unflushed[0].err
		q.markUnflushedReported()
	case e.stoppedBy != nil && e.done == nil:
		err = e.stoppedBy.err
		q.markReportedLocked(e.stoppedBy)
	}
	return err
}

// failedLately reports whether a failure of the key is still remembered.
func (q *queue) failedLately(key []byte) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return key != nil && q.failures.byKey[string(key)] != nil
}

// checkGuard answers the backend's question whether e may still be sent.
func (q *queue) checkGuard(e *entry) error {
	if e.stoppedBy != nil {
		return e.stoppedBy.err
	}
	if !q.failures.nonEmpty.Load() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if f := q.failures.byKey[string(e.message.Key)].covering(e.seq); f != nil && f.firstSeq < e.seq {
		return f.err
	}
	return nil
}

// markReported reopens the key for later calls, as the caller is about to hear of f. f may be nil.
func (q *queue) markReported(f *keyFailure) {
	if f != nil && !f.reported.Load() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.markReportedLocked(f)
	}
}

func (q *queue) markReportedLocked(f *keyFailure) {
	if f.reported.Load() {
		return
	}
	f.reported.Store(true)
	f.lastSeq, f.reportedTick, f.reportedAt = q.lastSeq, q.failures.clock.Add(1), time.Now()
	q.failures.reported = append(q.failures.reported, f)
}

// markUnflushedReported needs the lock.
func (q *queue) markUnflushedReported() {
	for _, f := range q.failures.unflushed {
		q.markReportedLocked(f)
	}
	q.failures.unflushed = nil
}

// forgetOldFailures drops the failures that can stop no more messages. The caller holds the lock.
func (q *queue) forgetOldFailures() {
	keys := &q.failures
	for len(keys.reported) > 0 {
		f := keys.reported[0]
		if q.head != nil && q.head.seq <= f.lastSeq || time.Since(f.reportedAt) < keepReportedFor {
			return
		}
		if keys.byKey[f.key] == f {
			delete(keys.byKey, f.key)
		}
		f.earlier = nil
		keys.lastForgotten = f
		keys.reported[0], keys.reported = nil, keys.reported[1:]
	}
	if len(keys.byKey) == 0 {
		keys.byKey = nil
		keys.nonEmpty.Store(false)
	}
}
