package consumer

import (
	"bytes"
	"container/list"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
)

// maxRun is the most messages in a run: one for each bit of a word.
const maxRun = 64

// A run is consecutive messages that share their bookkeeping, so that finishing one takes no lock.
type run struct {
	backlog *backlog
	pending atomic.Uint64           // a bit for each unfinished message
	content atomic.Pointer[content] // nil when all are finished or dropped
	length  int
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

// A job is a place in a queue: of one message, or with PerPartition of a whole run.
type job struct {
	run     *run
	bits    uint64
	queueID uint64
	next    *job
}

// What the bookkeeping takes, on a 64-bit machine.
const (
	runOverhead   = 272 // with its content, charge, element and one job
	jobOverhead   = 32
	queueOverhead = 64 // with its entries in the table and a fifo
	sliceOverhead = 24
)

// finish marks a message as done.
func (r *run) finish(bit uint64) {
	if r.pending.And(^bit) != bit {
		return
	}
	r.backlog.mu.Lock()
	r.backlog.runs.Remove(r.element)
	r.backlog.mu.Unlock()
	r.free()
}

// left returns the bits of the job's unfinished messages.
func (j *job) left() uint64 { return j.run.pending.Load() & j.bits }

// lowest returns the lowest bit that is set, which stands for the earliest message.
func lowest(set uint64) uint64 { return set & -set }

// over reports whether the job is finished, or its lease revoked.
func (j *job) over() bool {
	return j.left() == 0 || j.run.backlog.partition.revoked()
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
		i := old.index(lowest(pending))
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
	size := runOverhead + sizeOf(c.messages)
	if r.backlog.scheduler.Order == PerKey {
		size += r.length*jobOverhead + len(c.messages)*queueOverhead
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
