package consumer

import (
	"bytes"
	"container/list"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
)

// A backlog is Realtime's sink. It has one lease's unfinished messages in offset order, while the
// scheduler has them by key. It takes the place of a ledger, which is slow out of order.
type backlog struct {
	*flow
	scheduler *scheduler
	ready     fifo[*queue] // those whose first job is of this lease; guarded by the scheduler's lock

	mu      sync.Mutex
	runs    list.List // of the unfinished *run
	next    int64     // the offset after all that was added
	dropped bool
}

// maxRun is the most messages in a run: one for each bit of a word.
const maxRun = 64

// A run is consecutive messages that share their bookkeeping, so that finishing one takes no lock.
type run struct {
	backlog *backlog
	pending atomic.Uint64           // a bit for each unfinished message
	content atomic.Pointer[content] // nil when all are finished or dropped
	jobs    int
	charge  *charge
	element *list.Element
}

// A content is the messages of a run, or those that were left when it was compacted. It never changes.
type content struct {
	kept     uint64 // a bit for each of the messages
	messages []broker.Message
	payloads [][]byte
	copied   bool
}

// A job is a message's place in its queue.
type job struct {
	run  *run
	bit  uint64
	next *job
}

// What the bookkeeping takes, on a 64-bit machine.
const (
	runOverhead   = 208 // with its content, charge and element
	jobOverhead   = 24
	queueOverhead = 104 // with its entries in the scheduler's map and a fifo
	sliceOverhead = 24
)

func (b *backlog) add(seg segment, shared *reply) {
	for len(seg.messages) > 0 {
		part := seg.cut(min(len(seg.messages), maxRun))
		c := &content{kept: 1<<len(part.messages) - 1, messages: part.messages, payloads: part.payloads}
		r := &run{backlog: b, jobs: len(c.messages)}
		r.pending.Store(c.kept)
		r.content.Store(c)
		r.charge = b.account.charge(r.size(c), shared)
		if !b.extend(r, seg.firstUndelivered()) {
			r.charge.release()
			return
		}
		b.scheduler.submit(r, c.messages)
	}
	b.extend(nil, seg.next)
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
			return c.messages[c.index(pending&-pending)].Offset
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

// finish marks the job's message as done.
func (j *job) finish() {
	r := j.run
	if r.pending.And(^j.bit) != j.bit {
		return
	}
	r.backlog.mu.Lock()
	r.backlog.runs.Remove(r.element)
	r.backlog.mu.Unlock()
	r.free()
}

// over reports whether the job is finished, or its lease revoked.
func (j *job) over() bool {
	return j.run.pending.Load()&j.bit == 0 || j.run.backlog.partition.revoked()
}

func (r *run) free() {
	r.content.Store(nil)
	r.charge.release()
}

// compact copies the unfinished messages out of their fetch. After that it lets go of finished
// ones whenever they are half of what is left.
func (r *run) compact() {
	old, pending := r.content.Load(), r.pending.Load()
	left := bits.OnesCount64(pending)
	if old == nil || old.copied && 2*left > len(old.messages) {
		return
	}
	c := &content{kept: pending, messages: make([]broker.Message, 0, left), copied: true}
	for ; pending != 0; pending &= pending - 1 {
		i := old.index(pending & -pending)
		m := old.messages[i]
		if !old.copied {
			m = footprint.Detach(m)
		}
		c.messages = append(c.messages, m)
		if old.payloads != nil {
			c.payloads = append(c.payloads, bytes.Clone(old.payloads[i]))
		}
	}
	if r.content.CompareAndSwap(old, c) {
		r.charge.shrink(r.size(c))
	}
}

// size returns the memory that the run takes with this content.
func (r *run) size(c *content) int {
	size := runOverhead + r.jobs*jobOverhead + sizeOf(c.messages)
	if r.backlog.scheduler.Order == PerKey {
		size += len(c.messages) * queueOverhead
	}
	for _, payload := range c.payloads {
		size += sliceOverhead + len(payload)
	}
	return size
}

// index returns where the message with this bit is.
func (c *content) index(bit uint64) int { return bits.OnesCount64(c.kept & (bit - 1)) }

// delivery returns a copy of a message that a handler may edit. Retries and dead letters need the original.
func (c *content) delivery(i int) Delivery {
	d := Delivery{Message: c.messages[i]}
	d.Headers = slices.Clone(d.Headers)
	if c.payloads != nil {
		d.Payload = c.payloads[i]
	}
	return d
}
