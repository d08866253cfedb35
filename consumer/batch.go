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
type Batch struct {
	Messages []broker.Message
	// Payloads has the matcher's payload for each message, in an Interval with a matcher.
	Payloads [][]byte
	Stop     Stop
	// Ends has, with Config.ReportEnds, the partitions that this batch has read
	// to their end, and that end. Each end is reported once.
	Ends broker.Offsets

	consumer *Consumer
	portions []portion
	tx       *enlistment // in Transactional mode
}

// add appends a run, on the way to at most size messages. A lone run isn't copied.
func (b *Batch) add(r run, size int) {
	b.portions, b.Payloads = append(b.portions, r.portion()), append(b.Payloads, r.payloads...)
	if b.Messages == nil {
		b.Messages = r.messages
	} else {
		b.Messages = append(slices.Grow(b.Messages, size-len(b.Messages)), r.messages...)
	}
	if b.consumer.cfg.Commit == Transactional {
		b.tx = cmp.Or(b.tx, new(enlistment))
		r.messages = slices.Clone(r.messages)
		b.tx.runs = append(b.tx.runs, r)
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

// Commit finishes the batch and commits it. The position never passes a message
// that isn't finished, so it waits for earlier batches that weren't; to commit
// several at once, use Consumer.Commit. If a partition has gone to another
// member, the rest is committed, and the error is broker.ErrRevoked.
func (b *Batch) Commit(ctx context.Context) error {
	return b.consumer.commit(ctx, b.portions...)
}

// CommitThrough finishes m, which is one of the batch, and everything before it
// in its partition, and commits that.
func (b *Batch) CommitThrough(ctx context.Context, m broker.Message) error {
	p, err := b.through(m)
	if err != nil {
		return err
	}
	return b.consumer.commit(ctx, p)
}

// Store is CommitThrough without the round trip: the timer, or Close, commits.
func (b *Batch) Store(m broker.Message) error {
	p, err := b.through(m)
	if err != nil {
		return err
	}
	if b.tx != nil {
		return fmt.Errorf("store: %w", errTransactional)
	}
	if p.track.lost(p.to) {
		return fmt.Errorf("store %s: %w", p.track.lease.Partition, broker.ErrRevoked)
	}
	b.consumer.finish(p)
	return nil
}

func (b *Batch) through(m broker.Message) (portion, error) {
	partition := broker.Partition{Topic: m.Topic, ID: m.Partition}
	for _, p := range b.portions {
		if p.track.lease.Partition == partition && p.from <= m.Offset && m.Offset < p.to {
			return portion{p.track, span{0, m.Offset + 1}}, nil
		}
	}
	return portion{}, fmt.Errorf("message %s isn't in this batch", m.Place())
}

// offer tells the batch's tracks whether a Poll is running that will finish it.
func (b *Batch) offer(running bool) {
	for _, p := range b.portions {
		p.track.update(func() {
			if p.track.offered = append(p.track.offered, p.span); !running {
				p.track.offered = p.track.offered[:0]
			}
		})
	}
}
