package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// Commit finishes everything that has been delivered, and commits it.
func (c *Consumer) Commit(ctx context.Context) error {
	var all []offsetRange
	for _, ps := range c.committer.all() {
		if s, ok := ps.unfinished(); ok {
			all = append(all, offsetRange{ps, s})
		}
	}
	return c.commit(ctx, all...)
}

// An offsetRange is a span of offsets in one assigned partition.
type offsetRange struct {
	partition *partitionState
	span
}

// commit finishes the ranges and commits at once. It returns broker.ErrRevoked if a
// range's partition was lost before the range was committed.
func (c *Consumer) commit(ctx context.Context, ranges ...offsetRange) error {
	if c.cfg.Commit == None {
		return nil
	}
	if c.cfg.Commit == Transactional {
		return fmt.Errorf("commit: %w", errTransactional)
	}
	if c.lifetime.Err() != nil {
		return fmt.Errorf("commit: %w", errClosed)
	}
	c.finish(ranges...)
	if err := c.committer.commit(ctx); err != nil {
		return err
	}
	for _, r := range ranges {
		if r.partition.revokedBefore(r.to) {
			return fmt.Errorf("commit %s: %w", r.partition.lease.Partition, broker.ErrRevoked)
		}
	}
	return nil
}

// finish marks delivered messages as done. If Await has found a match, the messages
// that it skipped may now be committed too.
func (c *Consumer) finish(ranges ...offsetRange) {
	c.waitGuard.ownGroupIfMatched()
	for _, r := range ranges {
		r.partition.finish(r.span)
	}
}

// sendCommit sends the committer's offsets to the broker. A group member commits through
// its Reader. With Config.Partition the group isn't joined, and the Broker commits.
func (c *Consumer) sendCommit(ctx context.Context, commits map[*broker.Lease]offsetCommit) error {
	next, unmoved := map[*broker.Lease]int64{}, partitionBounds{}
	for lease, commit := range commits {
		next[lease] = commit.next
		if !commit.moved {
			unmoved[lease.Partition] = broker.Bounds{}
		}
	}
	if c.sub.Group != "" {
		return c.fetcher.Commit(ctx, next)
	}
	all := checkpoint.Of(next)
	if len(unmoved) > 0 {
		// Anyone can commit for a group without members. Where we only keep an offset
		// alive, write back what is stored, so that we don't undo their commit.
		stored, err := checkpoint.Read(ctx, c.broker, c.cfg.Group, unmoved.topics()...)
		if err != nil {
			return err
		}
		for p := range unmoved {
			if at, has := stored.Positions[p]; has && at.Offset != all.Positions[p].Offset {
				all.Positions[p], all.Notes[p] = at, stored.Notes[p]
			}
		}
	}
	err := checkpoint.Commit(ctx, c.broker, c.cfg.Group, all)
	if errors.Is(err, broker.ErrRevoked) {
		// The log has changed, and the reader has yet to revoke the lease. ErrRevoked would
		// make the committer count the offsets of all live leases as stored.
		return fmt.Errorf("%w: %s", broker.ErrUnavailable, err.Error())
	}
	return err
}

// commitFailed handles a failure of the commit timer. An outage is only logged, since
// the timer tries again. Any other error is returned by the next fetch.
func (c *Consumer) commitFailed(err error) {
	c.monitor.RecordError(err)
	if isTransient(err) {
		c.cfg.Logger.Warn("can't commit; trying again", "error", err)
	} else {
		c.commitFailure.Store(&err)
	}
}
