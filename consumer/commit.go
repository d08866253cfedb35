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
	var all []portion
	for _, t := range c.committer.all() {
		if s, ok := t.unfinished(); ok {
			all = append(all, portion{t, s})
		}
	}
	return c.commit(ctx, all...)
}

// A portion is some of one track's offsets.
type portion struct {
	track *track
	span
}

func (c *Consumer) commit(ctx context.Context, portions ...portion) error {
	if c.cfg.Commit == None {
		return nil
	}
	if c.cfg.Commit == Transactional {
		return fmt.Errorf("commit: %w", errTransactional)
	}
	if c.life.Err() != nil {
		return fmt.Errorf("commit: %w", errClosed)
	}
	c.finish(portions...)
	if err := c.committer.commit(ctx); err != nil {
		return err
	}
	for _, p := range portions {
		if p.track.lost(p.to) {
			return fmt.Errorf("commit %s: %w", p.track.lease.Partition, broker.ErrRevoked)
		}
	}
	return nil
}

// finish marks delivered messages as done, and with them those that a wait has passed over.
func (c *Consumer) finish(portions ...portion) {
	c.waits.release()
	for _, p := range portions {
		p.track.finish(p.span)
	}
}

// store commits as a member, or from outside when one partition is read alone.
func (c *Consumer) store(ctx context.Context, stores map[*broker.Lease]store) error {
	next, unmoved := map[*broker.Lease]int64{}, extents{}
	for lease, s := range stores {
		if next[lease] = s.next; !s.moved {
			unmoved[lease.Partition] = broker.Bounds{}
		}
	}
	if c.sub.Group != "" {
		return c.fetcher.Commit(ctx, next)
	}
	all := checkpoint.Of(next)
	if len(unmoved) > 0 {
		// Without members nothing keeps others from moving the group, and that must stand.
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
		// The reader will end the lease. Until then nothing counts as stored.
		return fmt.Errorf("%w: %s", broker.ErrUnavailable, err.Error())
	}
	return err
}

// commitFailed rides out an outage, and passes any other failure of the timer to the next fetch.
func (c *Consumer) commitFailed(err error) {
	if c.monitor.RecordError(err); transient(err) {
		c.cfg.Logger.Warn("can't commit; trying again", "error", err)
	} else {
		c.commitFailure.Store(&err)
	}
}
