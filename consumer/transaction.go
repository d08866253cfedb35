package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

var errTransactional = errors.New("with transactional commits, use Poll and give each batch to a transaction")

// A batchTx links a batch to the transaction that commits it. Enlist fills it in, and the
// next Poll reads the outcome from it.
type batchTx struct {
	segments []segment // to deliver again if no transaction commits the batch

	mu      sync.Mutex
	stale   bool          // Poll has been called again, so Enlist is refused
	ended   chan struct{} // closed when the transaction ends; nil before Enlist
	outcome error         // the transaction's result, set before ended is closed
}

// Enlist implements sender.Source, so that sender.Tx.Consume can take the batch.
// The consumer's commit mode must be Transactional.
func (b *Batch) Enlist() (broker.Consumed, func(error), error) {
	c, tx := b.consumer, b.tx
	if c == nil {
		return broker.Consumed{}, func(error) {}, nil // a batch that a unit test has built
	}
	consumed := broker.Consumed{Group: c.cfg.Group, Offsets: broker.Offsets{}}
	if c.cfg.Commit != Transactional {
		return consumed, nil, fmt.Errorf("the consumer's commit mode is %s, and must be %s", c.cfg.Commit, Transactional)
	}
	if tx == nil {
		return consumed, func(error) {}, nil // an empty batch
	}
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.stale || tx.ended != nil {
		return consumed, nil, errors.New("a batch goes into one transaction, before the next Poll; poll again to retry it")
	}
	if c.sub.Group != "" {
		consumed.Reader = c.fetcher.Reader
	}
	for _, seg := range tx.segments {
		consumed.Offsets[seg.partition.lease.Partition] = seg.next
		consumed.Leases = append(consumed.Leases, seg.partition.lease)
	}
	tx.ended = make(chan struct{})
	return consumed, func(outcome error) {
		tx.outcome = outcome
		close(tx.ended)
	}, nil
}

// withoutPlainCommits calls begin, which sets work aside for a transaction. A plain commit that landed after
// that transaction would move the offset back. So it completes those that are needed first, and lets none start meanwhile.
func (c *Consumer) withoutPlainCommits(ctx context.Context, begin func()) error {
	return c.committer.committing.Do(ctx, func() error {
		if slices.ContainsFunc(c.committer.live(), (*partitionState).commitForced) {
			if err := c.committer.commitLocked(ctx); err != nil {
				return err
			}
		}
		begin()
		return nil
	})
}

// repeatUncommitted returns the previous batch again, without revoked partitions, unless a
// transaction has committed it. Otherwise the next batch's transaction would commit past
// messages that weren't processed. It returns nil if there is nothing to repeat.
func (c *Consumer) repeatUncommitted(ctx context.Context) (*Batch, error) {
	last := c.lastBatch
	if last == nil || last.tx == nil {
		return nil, nil
	}
	tx := last.tx
	tx.mu.Lock()
	tx.stale = true
	tx.mu.Unlock()
	if tx.ended != nil {
		if _, err := wait.For(ctx, tx.ended); err != nil {
			return nil, fmt.Errorf("the last batch's transaction is still open: %w", err)
		}
		switch broker.OutcomeOf(tx.outcome) {
		case broker.Stored:
			for _, seg := range tx.segments {
				seg.partition.markCommitted(offsetCommit{next: seg.next, metadata: seg.partition.lease.Note()})
			}
			c.finish(last.ranges...)
			c.lastBatch = nil
			return nil, nil
		case broker.Unknown:
			// Don't wrap the cause: ErrUnavailable would make the caller retry, which can't succeed.
			err := fmt.Errorf("%w: only the group knows whether the last batch is committed, so open a new consumer: %s",
				broker.ErrOutcomeUnknown, tx.outcome.Error())
			c.monitor.RecordStop(err)
			return nil, err
		case broker.NotStored:
		}
	}
	again := &Batch{Stop: last.Stop, consumer: c}
	for _, seg := range tx.segments {
		if !seg.partition.revoked() {
			seg.messages = slices.Clone(seg.messages)
			again.add(seg, len(last.Messages))
		}
	}
	c.lastBatch = nil
	if len(again.Messages) == 0 {
		return nil, nil
	}
	return again, nil
}
