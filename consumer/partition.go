package consumer

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// keepAliveInterval is how often an offset that hasn't moved is committed again. Kafka
// expires an offset that nobody commits, after as little as a minute.
const keepAliveInterval = 15 * time.Second

// A partitionState is how far the consumer has fetched, delivered, finished and committed
// one partition. It belongs to one lease, so a partition that is assigned again gets a new
// one, and work from before the rebalance can't move its offset.
type partitionState struct {
	lease           *broker.Lease
	mode            CommitMode
	seenByFetch     atomic.Bool  // a fetch has reported the lease, and not only the Granted hook
	hasStoredOffset atomic.Bool  // the group has an offset for the partition
	soughtTo        atomic.Int64 // where Stream.Seek last went

	// Guarded by Consumer.reading.
	fetchedTo         int64      // the offset after the last one fetched
	deliveredTo       int64      // the offset after the last one that left the buffer
	end               int64      // the partition's end, as last seen
	log               broker.Log // the partition's log, as last seen
	truncated         bool       // refreshBounds saw the log end before fetchedTo
	deleted           bool       // refreshBounds didn't find the partition
	reportedEnd       int64      // the end last put in Batch.Ends
	queuedForHandlers bool       // a delivered message may still be waiting for its handler

	mu            sync.Mutex
	ledger        ledger
	progress      func() int64 // if set, a feed's sink has the messages, and this gives ledger.next
	commitOffset  int64        // what to commit: the ledger's position, unless commitsPaused
	commitsPaused bool         // Await has skipped messages that must not be committed yet
	inTransaction bool         // a pipe's transaction has the partition's offset, and may yet commit
	pendingAck    []span       // the previous batch, while a Poll that will acknowledge it is running
	committed     int64        // the last offset known to be stored
	storedAt      time.Time    // when that was; zero forces the next commit
}

func newPartitionState(lease *broker.Lease, mode CommitMode) *partitionState {
	at := lease.Start
	ps := &partitionState{
		lease: lease, mode: mode, fetchedTo: at, deliveredTo: at, end: at, reportedEnd: -1,
		ledger: ledger{next: at}, commitOffset: at, committed: at,
	}
	ps.hasStoredOffset.Store(lease.Stored)
	if lease.Stored {
		ps.storedAt = time.Now()
	}
	return ps
}

func (ps *partitionState) revoked() bool { return ps.lease.Revoked() }

// update runs change under the lock, and then brings commitOffset up to date.
func (ps *partitionState) update(change func()) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	change()
	ps.refresh()
}

// refresh brings commitOffset up to date. The caller holds the lock.
func (ps *partitionState) refresh() {
	if ps.progress != nil {
		ps.ledger.next = ps.progress()
	}
	if !ps.commitsPaused {
		ps.commitOffset = ps.ledger.position()
	}
}

// deliver records the messages as unfinished, and skips the other offsets before next.
func (ps *partitionState) deliver(messages []broker.Message, next int64) {
	ps.deliveredTo = next
	ps.update(func() {
		if ps.mode != None || ps.queuedForHandlers {
			ps.ledger.deliver(messages)
		}
		ps.ledger.skipTo(next)
	})
}

// finish marks the delivered messages in s as done, for the next commit.
func (ps *partitionState) finish(s span) { ps.update(func() { ps.ledger.finish(s) }) }

func (ps *partitionState) pauseCommits(paused bool) { ps.update(func() { ps.commitsPaused = paused }) }

// resumeOffset returns where a lease that replaces this one must start.
func (ps *partitionState) resumeOffset() int64 {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.refresh()
	return ps.commitOffset
}

// firstUnread returns the first offset that would be lost if the log were deleted now. A
// message in a trigger's queue or in an open transaction counts as unread, since it may
// never be processed.
func (ps *partitionState) firstUnread() int64 {
	if ps.queuedForHandlers || ps.mode == Transactional {
		s, _ := ps.unfinished()
		return max(s.from, ps.soughtTo.Load())
	}
	return ps.deliveredTo
}

// logChanged reports whether the log was truncated, deleted or recreated, or has a new
// epoch, and the backend's reader hasn't caught up with that yet.
func (ps *partitionState) logChanged() bool {
	own := ps.lease.Log()
	return ps.truncated || ps.deleted || checkpoint.Remade(own, ps.log) || own.Epoch != 0 && own.Epoch < ps.log.Epoch
}

// unfinished returns a span that covers every unfinished message. ok is false if the lease
// is revoked and there is none.
func (ps *partitionState) unfinished() (s span, ok bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.refresh()
	return span{ps.ledger.position(), ps.ledger.next}, len(ps.ledger.unfinished) > 0 || !ps.revoked()
}

// An offsetCommit is what a commit writes for one partition.
type offsetCommit struct {
	next     int64
	metadata string
	// moved is false if the commit only keeps the offset alive, or changes its metadata.
	moved bool
}

// pendingCommit returns what to commit. ok is false if no commit is needed.
func (ps *partitionState) pendingCommit() (commit offsetCommit, ok bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	// A plain commit could land after the unfinished batch's transaction, and move the offset back.
	if ps.mode == None || ps.inTransaction || ps.mode == Transactional && len(ps.ledger.unfinished) > 0 {
		return commit, false
	}
	ps.refresh()
	commit = offsetCommit{ps.commitOffset, ps.lease.Note(), ps.commitOffset != ps.committed}
	return commit, commit.moved || time.Since(ps.storedAt) >= keepAliveInterval
}

// finalCommit returns the offset to commit when a rebalance takes the partition away. If a
// Poll is running, the caller is done with the previous batch. That batch then counts as
// finished, so that the new owner doesn't repeat it.
func (ps *partitionState) finalCommit() (next int64, ok bool) {
	commit, ok := ps.pendingCommit()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if len(ps.pendingAck) == 0 || ps.commitsPaused {
		return commit.next, ok
	}
	finished := ledger{ps.ledger.next, slices.Clone(ps.ledger.unfinished)}
	for _, acked := range ps.pendingAck {
		finished.finish(acked)
	}
	return finished.position(), true
}

// markCommitted records a commit that has succeeded.
func (ps *partitionState) markCommitted(commit offsetCommit) {
	ps.hasStoredOffset.Store(true)
	ps.update(func() {
		ps.committed = commit.next
		// Metadata that was edited during the commit still needs another.
		if commit.metadata == ps.lease.Note() {
			ps.storedAt = time.Now()
		}
	})
}

// commitForced reports whether the next commit must store the offset, even if it hasn't moved.
func (ps *partitionState) commitForced() bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.storedAt.IsZero()
}

func (ps *partitionState) forceCommit() { ps.update(func() { ps.storedAt = time.Time{} }) }

// editMetadata changes the offset metadata, which the next commit then stores.
func (ps *partitionState) editMetadata(edit func(*offsetMetadata)) {
	ps.update(func() {
		meta := parseMetadata(ps.lease.Note())
		edit(&meta)
		if text := meta.String(); text != ps.lease.Note() {
			ps.lease.SetNote(text)
			ps.storedAt = time.Time{}
		}
	})
}

// revokedBefore reports whether the lease was revoked before the offsets below next were committed.
func (ps *partitionState) revokedBefore(next int64) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.mode != None && ps.revoked() && ps.committed < next
}
