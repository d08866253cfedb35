package sender

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/keyorder"
)

const (
	// failureMemory is how long a reported failure is kept for the calls that began before it.
	failureMemory = time.Minute
	// maxUnflushed bounds the failed keys of a caller who has no callbacks and never flushes.
	maxUnflushed = 100_000
)

// failedKeys stops a key from its failure until the caller is told of that.
// The queue's lock guards it.
type failedKeys struct {
	reports atomic.Uint64 // a clock that ticks when a caller is told; each call notes it at its start
	any     atomic.Bool   // whether byKey has entries

	byKey     map[string]*failedKey
	unflushed []*failedKey // those that only Flush would report
	reopened  []*failedKey // oldest first
	forgotten *failedKey   // the last one dropped
}

// A failedKey stops the key's messages whose seq is above first, up to last.
type failedKey struct {
	key         string
	err         error // for those messages
	first, last uint64
	earlier     *failedKey // of the same key

	reported   atomic.Bool
	report     uint64 // the tick at which it was
	reportedAt time.Time
}

// covering returns the key's oldest failure that was reported after the message seq was queued, or nil.
func (f *failedKey) covering(seq uint64) (oldest *failedKey) {
	for ; f != nil && seq <= f.last; f = f.earlier {
		oldest = f
	}
	return oldest
}

// noteFailure returns the failure that e's is, or is part of. The caller holds the lock.
func (q *queue) noteFailure(e *envelope, err error) *failedKey {
	keys := &q.failures
	if e.message.Key == nil || e.stoppedBy != nil {
		return e.stoppedBy
	}
	latest := keys.byKey[string(e.message.Key)]
	if f := latest.covering(e.seq); f != nil {
		f.first = min(f.first, e.seq)
		return f
	}
	f := &failedKey{key: string(e.message.Key), err: keyorder.Behind(err), first: e.seq, last: math.MaxUint64, earlier: latest}
	if keys.byKey == nil {
		keys.byKey = map[string]*failedKey{}
	}
	keys.byKey[f.key] = f
	keys.any.Store(true)
	if e.report == nil {
		keys.unflushed = append(keys.unflushed, f)
	}
	return f
}

// screen marks a new message that a failure stops. It fails in its turn, so that the key's
// results stay in order; but with nobody to take its result, it fails now. The caller holds the lock.
func (q *queue) screen(e *envelope, began uint64) error {
	keys := &q.failures
	if e.message.Key == nil {
		return nil
	}
	if keys.any.Load() {
		q.forgetFailures()
		if f := keys.byKey[string(e.message.Key)]; f != nil && (!f.reported.Load() || began < f.report) {
			e.stoppedBy = f
		}
	}
	if f := keys.forgotten; e.stoppedBy == nil && f != nil && began < f.report {
		e.stoppedBy = f // the call is so old that we can't tell
	}
	switch {
	case len(keys.unflushed) > maxUnflushed:
		err := keys.unflushed[0].err
		q.reopenUnflushed()
		return err
	case e.stoppedBy != nil && e.report == nil:
		q.reopenLocked(e.stoppedBy)
		return e.stoppedBy.err
	}
	return nil
}

// check is the backend's question whether e may still be sent.
func (q *queue) check(e *envelope) error {
	if e.stoppedBy != nil {
		return e.stoppedBy.err
	}
	if !q.failures.any.Load() {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if f := q.failures.byKey[string(e.message.Key)].covering(e.seq); f != nil && f.first < e.seq {
		return f.err
	}
	return nil
}

// reopen lets a key's later messages through, as the caller is about to hear of f, which may be nil.
func (q *queue) reopen(f *failedKey) {
	if f != nil && !f.reported.Load() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.reopenLocked(f)
	}
}

func (q *queue) reopenLocked(f *failedKey) {
	if !f.reported.Swap(true) {
		f.last, f.report, f.reportedAt = q.admitted, q.failures.reports.Add(1), time.Now()
		q.failures.reopened = append(q.failures.reopened, f)
	}
}

func (q *queue) reopenUnflushed() {
	for _, f := range q.failures.unflushed {
		q.reopenLocked(f)
	}
	q.failures.unflushed = nil
}

// forgetFailures drops the failures that can stop no more messages.
func (q *queue) forgetFailures() {
	keys := &q.failures
	for len(keys.reopened) > 0 {
		f := keys.reopened[0]
		if q.head != nil && q.head.seq <= f.last || time.Since(f.reportedAt) < failureMemory {
			return
		}
		if keys.byKey[f.key] == f {
			delete(keys.byKey, f.key)
		}
		f.earlier = nil
		keys.forgotten, keys.reopened[0], keys.reopened = f, nil, keys.reopened[1:]
	}
	if len(keys.byKey) == 0 {
		keys.byKey = nil
		keys.any.Store(false)
	}
}
