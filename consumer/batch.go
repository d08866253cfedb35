package consumer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A Batch is the result of one Poll. Messages of one partition are in order,
// and the caller may keep them.
//
// A unit test can build a Batch for a handler. Committing, storing or enlisting such a batch does nothing.
type Batch struct {
	Messages []broker.Message
	// Payloads has the matcher's payload for each message, in an Interval with a matcher.
	Payloads [][]byte
	Stop     Stop
	// Ends has, with Config.ReportEnds, the partitions that this batch has read
	// to their end, and that end. Each end is reported once.
	Ends broker.Offsets

	consumer *Consumer
	ranges   []offsetRange // the offsets of Messages
	tx       *batchTx      // nil unless the mode is Transactional
}

// Consumer returns the consumer that has polled the batch, or nil if a unit test has built it.
func (b *Batch) Consumer() *Consumer { return b.consumer }

// add appends a segment. size is the batch's expected final length, so that Messages
// grows only once. A batch of one segment shares that segment's slice.
func (b *Batch) add(seg segment, size int) {
	b.ranges, b.Payloads = append(b.ranges, seg.offsetRange()), append(b.Payloads, seg.payloads...)
	if b.Messages == nil {
		b.Messages = seg.messages
	} else {
		b.Messages = append(slices.Grow(b.Messages, size-len(b.Messages)), seg.messages...)
	}
	if b.consumer.cfg.Commit == Transactional {
		b.tx = cmp.Or(b.tx, new(batchTx))
		seg.messages = slices.Clone(seg.messages) // the caller may reorder or overwrite b.Messages
		b.tx.segments = append(b.tx.segments, seg)
	}
}

// Stop is why a Poll stopped.
type Stop string

const (
	// Full means that the batch has MaxMessages, or the next message would exceed MaxBytes.
	Full Stop = "full"
	// CaughtUp means that every partition is read to its end. An empty batch says so only
	// after waiting for Limits.Timeout.
	CaughtUp Stop = "caught up"
	// TimedOut means that time ran out before the end was reached, or no topic exists yet.
	TimedOut Stop = "timed out"
)

// Commit finishes the batch and commits it. The committed offset never passes an
// unfinished message, so an earlier batch that isn't finished holds it back. To commit
// several batches at once, use Consumer.Commit. If a partition has gone to another
// member, the other partitions are committed, and the error is broker.ErrRevoked.
func (b *Batch) Commit(ctx context.Context) error {
	if b.consumer == nil {
		return nil
	}
	return b.consumer.commit(ctx, b.ranges...)
}

// CommitThrough finishes m, which is one of the batch, and everything before it
// in its partition, and commits that.
func (b *Batch) CommitThrough(ctx context.Context, m broker.Message) error {
	if b.consumer == nil {
		return nil
	}
	r, err := b.rangeThrough(m)
	if err != nil {
		return err
	}
	return b.consumer.commit(ctx, r)
}

// Store is CommitThrough without the round trip: the timer, or Close, commits.
func (b *Batch) Store(m broker.Message) error {
	if b.consumer == nil {
		return nil
	}
	r, err := b.rangeThrough(m)
	if err != nil {
		return err
	}
	if b.tx != nil {
		return fmt.Errorf("store: %w", errTransactional)
	}
	if r.partition.revokedBefore(r.to) {
		return fmt.Errorf("store %s: %w", r.partition.lease.Partition, broker.ErrRevoked)
	}
	b.consumer.finish(r)
	return nil
}

// rangeThrough returns all offsets of m's partition up to and including m.
func (b *Batch) rangeThrough(m broker.Message) (offsetRange, error) {
	partition := broker.Partition{Topic: m.Topic, ID: m.Partition}
	for _, r := range b.ranges {
		if r.partition.lease.Partition == partition && r.from <= m.Offset && m.Offset < r.to {
			return offsetRange{r.partition, span{0, m.Offset + 1}}, nil
		}
	}
	return offsetRange{}, fmt.Errorf("message %s isn't in this batch", m.Place())
}

// setPendingAck tells the batch's partitions whether a Poll is running that will
// acknowledge the batch when it returns. See partitionState.finalCommit.
func (b *Batch) setPendingAck(pending bool) {
	for _, r := range b.ranges {
		ps := r.partition
		ps.update(func() {
			if pending {
				ps.pendingAck = append(ps.pendingAck, r.span)
			} else {
				ps.pendingAck = ps.pendingAck[:0]
			}
		})
	}
}
