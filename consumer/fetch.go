package consumer

import (
	"cmp"
	"context"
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
	fetched, err := c.feed.Fetch(ctx, limit)
	c.assigned = fetched.Assigned
	// A dead lease's track must still be there for its gap, and a new one's already.
	unread := make([]int64, len(fetched.Gaps))
	for i, gap := range fetched.Gaps {
		if unread[i] = gap.Lease.Start; c.committer.trackOf(gap.Lease) != nil {
			unread[i] = c.committer.trackOf(gap.Lease).unread()
		}
	}
	c.adopt(ctx, fetched.Granted)
	for i, gap := range fetched.Gaps {
		c.meet(gap, unread[i])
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
func (c *Consumer) meet(gap broker.Gap, unread int64) {
	missed := gap.Unread(unread)
	if missed == nil {
		return
	}
	c.monitor.Missed(c.cfg.Logger, missed, c.cfg.AcceptGap)
	switch t := c.committer.trackOf(gap.Lease); {
	case !c.cfg.AcceptGap:
		if gap.Lease.Revoked() {
			c.buffer = nil // no later run can find this gap, so nothing may delay its report
		}
		c.halted = cmp.Or[error](c.halted, missed)
		c.monitor.End(missed)
	case t != nil && !gap.Lease.Revoked():
		t.fetched = gap.To
		c.accept(run{track: t, next: gap.To})
	}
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

// adopt starts tracking new leases.
func (c *Consumer) adopt(ctx context.Context, leases []*broker.Lease) {
	if len(leases) == 0 {
		return
	}
	for _, lease := range leases {
		t := newTrack(lease, c.cfg.Commit)
		t.queued = c.queued
		c.committer.add(t)
	}
	tracks := c.committer.live()
	if len(c.bounds) > 0 && c.holdsAll(tracks) {
		c.start.scope = c.scope() // the commit that stores this stores every start
	}
	for _, t := range tracks {
		t.editNote(func(n *note) { c.start.annotate(t.lease.Partition, n) })
	}
	if c.startUnsaved() {
		_ = c.committer.commit(ctx) // it stays due, so the timer and Close try again
	}
}
