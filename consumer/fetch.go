package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// answerTimeout is how long a broker may take over something that it has.
const answerTimeout = 5 * time.Second

// fetch adds one fetch to the buffer, idling for at most limit.
func (c *Consumer) fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	if c.halted != nil {
		return broker.Fetched{}, c.halted
	}
	if failure := c.commitFailure.Swap(nil); failure != nil {
		return broker.Fetched{}, *failure
	}
	fetched, err := c.fetcher.Fetch(ctx, limit)
	c.assigned = fetched.Assigned
	c.adopt(ctx, fetched.Granted)
	for _, gap := range fetched.Gaps {
		c.meet(gap)
	}
	for _, chunk := range fetched.Chunks {
		t := c.committer.trackOf(chunk.Lease)
		if t == nil {
			continue
		}
		t.fetched, t.end, t.shrunk = chunk.Next, max(t.end, chunk.End), false
		c.accept(run{track: t, messages: chunk.Messages, next: chunk.Next})
	}
	if c.life.Err() != nil {
		return fetched, errClosed
	}
	return fetched, err
}

// meet stops reading at a gap, unless the caller accepts it or has read it all.
func (c *Consumer) meet(gap broker.Gap) {
	t, unread := c.committer.trackOf(gap.Lease), gap.Lease.Start
	if t != nil {
		unread = t.unread()
	}
	missed := gap.Unread(unread)
	if missed == nil {
		return
	}
	c.monitor.RecordGap(c.cfg.Logger, missed, c.cfg.AcceptGap)
	switch {
	case !c.cfg.AcceptGap:
		if gap.Lease.Revoked() {
			c.buffer = nil // no later run can find this gap, so nothing may delay its report
		}
		c.halted = cmp.Or[error](c.halted, missed)
		c.monitor.RecordStop(missed)
	case t != nil && !gap.Lease.Revoked():
		t.fetched = gap.To
		c.accept(run{track: t, next: gap.To})
	}
}

// lastGap returns a gap that the closed reader found after the last fetch. No later run could.
func (c *Consumer) lastGap(ctx context.Context) error {
	if c.halted != nil {
		return nil
	}
	fetched, _ := c.fetcher.Reader.Fetch(ctx, 0) // the result counts even with ErrClosed
	for _, gap := range fetched.Gaps {
		c.meet(gap)
	}
	if c.halted != nil {
		return fmt.Errorf("close: %w", c.halted)
	}
	return nil
}

// accept buffers what a trigger's matcher leaves of r, and nothing behind a gap or that matcher's failure.
func (c *Consumer) accept(r run) {
	if c.halted != nil {
		return
	}
	if c.filter != nil {
		c.halted = c.filter(&r)
	}
	c.buffer.add(r)
}

// track is the Subscription.Granted hook. From then on the timer and Close store the lease's start.
func (c *Consumer) track(lease *broker.Lease) {
	t := newTrack(lease, c.cfg.Commit)
	if c.committer.trackOf(lease) == nil {
		t.editNote(func(n *note) { c.start.annotate(lease.Partition, n) })
		c.committer.add(t)
	}
}

// adopt takes up the leases that a fetch has reported.
func (c *Consumer) adopt(ctx context.Context, leases []*broker.Lease) {
	if len(leases) == 0 {
		return
	}
	for _, lease := range leases {
		c.track(lease)
		if t := c.committer.trackOf(lease); t != nil {
			t.queued = c.queued
			t.adopted.Store(true)
		}
	}
	// The commit that stores this note stores every start.
	if tracks := c.committer.live(); len(c.bounds) > 0 && c.holdsAll(tracks) {
		scope := c.scope()
		for _, t := range tracks {
			t.editNote(func(n *note) { n.scope = scope })
		}
	}
	if c.startUnsaved() {
		_ = c.committer.commit(ctx) // it stays due, so the timer and Close try again
	}
}
