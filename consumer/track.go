package consumer

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// refreshInterval is how long a position may stand before it is stored again. Kafka
// drops an offset that nobody commits, after as little as a minute.
const refreshInterval = 15 * time.Second

// A track is the consumer's state for one lease.
type track struct {
	lease   *broker.Lease
	mode    CommitMode
	adopted atomic.Bool // a fetch has reported the lease
	saved   atomic.Bool // the group has a position here

	// Only the goroutine that reads touches these.
	fetched  int64      // the offset after the last one fetched
	taken    int64      // the offset after the last one that left the buffer
	end      int64      // the partition's end, as last seen
	log      broker.Log // the partition's log, as last seen
	shrunk   bool       // the log was seen to end before fetched
	deleted  bool       // the partition was seen to be gone
	reported int64      // the end last put in Batch.Ends
	queued   bool       // a delivered message may still be waiting for its handler

	mu        sync.Mutex
	ledger    ledger
	due       int64  // the offset to commit
	held      bool   // due waits for a match, as a wait has passed over messages
	offered   []span // the batch that a running Poll will finish
	committed int64
	storedAt  time.Time // zero if the position or the note must be stored
}

func newTrack(lease *broker.Lease, mode CommitMode) *track {
	at := lease.Start
	t := &track{lease: lease, mode: mode, fetched: at, taken: at, end: at, reported: -1, ledger: ledger{read: at}, due: at, committed: at}
	if t.saved.Store(lease.Stored); lease.Stored {
		t.storedAt = time.Now()
	}
	return t
}

// update changes the track under its lock, and then sees what is due.
func (t *track) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if change(); !t.held {
		t.due = t.ledger.position()
	}
}

// deliver opens the messages, and passes over any other offset below next.
func (t *track) deliver(messages []broker.Message, next int64) {
	t.taken = next
	t.update(func() {
		if t.mode != None || t.queued {
			t.ledger.deliver(messages)
		}
		t.ledger.pass(next)
	})
}

// finish marks the delivered messages in s as done, for the next commit.
func (t *track) finish(s span) { t.update(func() { t.ledger.finish(s) }) }

func (t *track) hold(held bool) { t.update(func() { t.held = held }) }

// resume is where a lease that replaces this one must start.
func (t *track) resume() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.due
}

// unread is the first offset that would never reach the caller if the log went now.
func (t *track) unread() int64 {
	if t.queued || t.mode == Transactional {
		s, _ := t.unfinished()
		return s.from
	}
	return t.taken
}

// outdated reports whether the backend has yet to find its place in a log that has changed.
func (t *track) outdated() bool {
	own := t.lease.Log()
	return t.shrunk || t.deleted || checkpoint.Remade(own, t.log) || own.Epoch != 0 && own.Epoch < t.log.Epoch
}

// unfinished returns a span around all that is open. ok is false for a dead lease with nothing open.
func (t *track) unfinished() (s span, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return span{t.ledger.position(), t.ledger.read}, len(t.ledger.open) > 0 || !t.lease.Revoked()
}

// A store is what a commit would write for a track.
type store struct {
	next int64
	note string
	// moved is false if it would only keep the position alive, or change its note.
	moved bool
}

// uncommitted returns what to commit, if anything.
func (t *track) uncommitted() (s store, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// While a batch is out, a commit beside its transaction could undo that.
	if t.mode == None || t.mode == Transactional && len(t.ledger.open) > 0 {
		return s, false
	}
	s = store{t.due, t.lease.Note(), t.due > t.committed}
	return s, s.moved || time.Since(t.storedAt) >= refreshInterval
}

// handOver is uncommitted for a lease's last commit. The caller has asked for the
// next batch, and so the new owner needn't repeat the last.
func (t *track) handOver() (next int64, ok bool) {
	s, ok := t.uncommitted()
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.offered) == 0 || t.held {
		return s.next, ok
	}
	finished := ledger{t.ledger.read, slices.Clone(t.ledger.open)}
	for _, offered := range t.offered {
		finished.finish(offered)
	}
	return finished.position(), true
}

func (t *track) setStored(s store) {
	t.saved.Store(true)
	t.update(func() {
		if t.committed = max(t.committed, s.next); s.note == t.lease.Note() {
			t.storedAt = time.Now()
		}
	})
}

// unstored reports whether the next commit must store the position, even if it hasn't moved.
func (t *track) unstored() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.storedAt.IsZero()
}

func (t *track) setUnstored() { t.update(func() { t.storedAt = time.Time{} }) }

// editNote changes the lease's note, for the next commit.
func (t *track) editNote(edit func(*note)) {
	t.update(func() {
		n := parseNote(t.lease.Note())
		if edit(&n); n.String() != t.lease.Note() {
			t.lease.SetNote(n.String())
			t.storedAt = time.Time{}
		}
	})
}

// lost reports whether the lease ended before the offsets below next were committed.
func (t *track) lost(next int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mode != None && t.lease.Revoked() && t.committed < next
}
