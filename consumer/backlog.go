package consumer

import (
	"container/list"
	"hash/maphash"
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// A backlog is Realtime's sink. It has one lease's unfinished messages in offset order, while the
// scheduler has them by key. It takes the place of a ledger, which is slow out of order.
type backlog struct {
	*flow
	scheduler *scheduler

	// Guarded by the scheduler's lock.
	unqueued fifo[[]job]  // not yet in their queues
	ready    fifo[*queue] // those whose first job is of this lease

	mu      sync.Mutex
	runs    list.List // of the unfinished *run
	next    int64     // the offset after all that was added
	dropped bool
}

func (b *backlog) add(seg segment, shared *reply) {
	for len(seg.messages) > 0 {
		part := seg.cut(min(len(seg.messages), maxRun))
		c := &content{kept: 1<<len(part.messages) - 1, messages: part.messages, payloads: part.payloads}
		r := &run{backlog: b, length: len(c.messages)}
		r.pending.Store(c.kept)
		r.content.Store(c)
		r.charge = b.account.charge(r.size(c), shared)
		if !b.extend(r, seg.firstUndelivered()) {
			r.charge.release()
			return
		}
		b.scheduler.submit(b, b.jobsFor(r, c.messages))
	}
	b.extend(nil, seg.next)
}

// jobsFor divides a new run's messages into jobs.
func (b *backlog) jobsFor(r *run, messages []broker.Message) []job {
	s := b.scheduler
	partition := maphash.Comparable(s.seed, b.partition.lease.Partition)
	if s.Order == PerPartition {
		return []job{{run: r, bits: r.pending.Load(), queueID: partition}}
	}
	jobs := make([]job, len(messages))
	for i := range messages {
		jobs[i] = job{run: r, bits: 1 << i, queueID: partition}
		if key := messages[i].Key; key != nil {
			jobs[i].queueID = maphash.Bytes(s.seed, key)
		}
	}
	return jobs
}

// extend adds the offsets before next, whose messages are in r, if any. It fails after drop.
func (b *backlog) extend(r *run, next int64) (ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dropped {
		return false
	}
	if r != nil {
		r.element = b.runs.PushBack(r)
	}
	b.next = next
	return true
}

func (b *backlog) firstUnfinished() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.firstUnfinishedLocked()
}

func (b *backlog) firstUnfinishedLocked() int64 {
	for e := b.runs.Front(); e != nil; e = e.Next() {
		r := e.Value.(*run)
		// In this order, the content has every pending message.
		if c, pending := r.content.Load(), r.pending.Load(); pending != 0 {
			return c.messages[c.index(lowest(pending))].Offset
		}
	}
	return b.next
}

func (b *backlog) allRuns() []*run {
	b.mu.Lock()
	defer b.mu.Unlock()
	runs := make([]*run, 0, b.runs.Len())
	for e := b.runs.Front(); e != nil; e = e.Next() {
		runs = append(runs, e.Value.(*run))
	}
	return runs
}

func (b *backlog) compact() {
	for _, r := range b.allRuns() {
		r.compact()
	}
}

func (b *backlog) drop() {
	b.mu.Lock()
	b.next, b.dropped = b.firstUnfinishedLocked(), true // the backend may still ask, for the last commit
	var runs []*run
	for b.runs.Len() > 0 {
		runs = append(runs, b.runs.Remove(b.runs.Front()).(*run))
	}
	b.mu.Unlock()
	for _, r := range runs {
		r.free()
	}
	b.scheduler.cancelRetries(b)
}
