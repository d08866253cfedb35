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

// An enlistment is how a batch stands with its transaction.
type enlistment struct {
	runs []run // to deliver again

	mu      sync.Mutex
	stale   bool          // Poll has gone on to a newer batch
	ended   chan struct{} // nil until enlisted
	outcome error
}

// Enlist implements sender.Source, so that sender.Tx.Consume can take the batch.
// The consumer's commit mode must be Transactional.
func (b *Batch) Enlist() (broker.Consumed, func(error), error) {
	c, e := b.consumer, b.tx
	consumed := broker.Consumed{Group: c.cfg.Group, Offsets: broker.Offsets{}}
	if c.cfg.Commit != Transactional {
		return consumed, nil, fmt.Errorf("the consumer's commit mode is %s, and must be %s", c.cfg.Commit, Transactional)
	}
	if e == nil {
		return consumed, func(error) {}, nil // an empty batch
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.stale || e.ended != nil {
		return consumed, nil, errors.New("a batch goes into one transaction, before the next Poll; poll again to retry it")
	}
	if c.sub.Group != "" {
		consumed.Reader = c.fetcher.Reader
	}
	for _, r := range e.runs {
		consumed.Offsets[r.track.lease.Partition] = r.next
		consumed.Leases = append(consumed.Leases, r.track.lease)
	}
	e.ended = make(chan struct{})
	return consumed, func(outcome error) {
		e.outcome = outcome
		close(e.ended)
	}, nil
}

// repeat returns what is still ours of the last batch, if no transaction has
// committed it. Going on instead would commit past messages that weren't processed.
func (c *Consumer) repeat(ctx context.Context) (*Batch, error) {
	last := c.previous
	if last == nil || last.tx == nil {
		return nil, nil
	}
	e := last.tx
	e.mu.Lock()
	e.stale = true
	e.mu.Unlock()
	if e.ended != nil {
		if _, err := wait.For(ctx, e.ended); err != nil {
			return nil, fmt.Errorf("the last batch's transaction is still open: %w", err)
		}
		switch broker.OutcomeOf(e.outcome) {
		case broker.Stored:
			for _, r := range e.runs {
				r.track.setStored(store{next: r.next, note: r.track.lease.Note()})
			}
			c.finish(last.portions...)
			c.previous = nil
			return nil, nil
		case broker.Unknown:
			// The cause is only quoted: as ErrUnavailable it would invite a retry, which can't succeed.
			err := fmt.Errorf("%w: only the group knows whether the last batch is committed, so open a new consumer: %s",
				broker.ErrOutcomeUnknown, e.outcome.Error())
			c.monitor.RecordStop(err)
			return nil, err
		case broker.NotStored:
		}
	}
	again := &Batch{Stop: last.Stop, consumer: c}
	for _, r := range e.runs {
		if !r.track.lease.Revoked() {
			r.messages = slices.Clone(r.messages)
			again.add(r, len(last.Messages))
		}
	}
	if c.previous = nil; len(again.Messages) == 0 {
		return nil, nil
	}
	return again, nil
}
