package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// responseTimeout is how long a broker may take to return data that it already has.
const responseTimeout = 5 * time.Second

// fetch fetches once, waiting at most limit. It applies new leases and gaps, and adds the
// messages to the buffer.
func (c *Consumer) fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	if c.fatalErr != nil {
		return broker.Fetched{}, c.fatalErr
	}
	if failure := c.commitFailure.Swap(nil); failure != nil {
		return broker.Fetched{}, *failure
	}
	fetched, err := c.fetcher.Fetch(ctx, limit)
	c.assigned = fetched.Assigned
	c.addLeases(ctx, fetched.Granted)
	for _, gap := range fetched.Gaps {
		c.handleGap(gap)
	}
	for _, chunk := range fetched.Chunks {
		ps := c.committer.lookup(chunk.Lease)
		if ps == nil {
			continue
		}
		ps.fetchedTo, ps.end, ps.truncated = chunk.Next, max(ps.end, chunk.End), false
		c.addToBuffer(segment{partition: ps, messages: c.dropOthersRedrives(chunk.Messages), next: chunk.Next})
	}
	if c.lifetime.Err() != nil {
		return fetched, errClosed
	}
	return fetched, err
}

// handleGap stops reading at a gap, unless AcceptGap is set or all of it was already read.
func (c *Consumer) handleGap(gap broker.Gap) {
	ps, unread := c.committer.lookup(gap.Lease), gap.Lease.Start
	if ps != nil && c.feed != nil {
		if stream, ok := c.feed.sinkOf(ps).(*Stream); ok {
			stream.addGap(gap)
			return
		}
	}
	if ps != nil {
		unread = ps.firstUnread()
	}
	missed := gap.Unread(unread)
	if missed == nil {
		return
	}
	c.monitor.RecordGap(c.cfg.Logger, missed, c.cfg.AcceptGap)
	switch {
	case !c.cfg.AcceptGap:
		if gap.Lease.Revoked() {
			// The old log is gone, so a restarted consumer wouldn't see this gap. Report it
			// at once, and not after the buffered messages.
			c.buffer = nil
			if c.feed != nil {
				c.feed.stop(missed)
			}
		}
		c.fatalErr = cmp.Or[error](c.fatalErr, missed)
		c.monitor.RecordStop(missed)
	case ps != nil && !gap.Lease.Revoked():
		ps.fetchedTo = gap.To
		c.addToBuffer(segment{partition: ps, next: gap.To})
	}
}

// gapAtClose returns a gap that the reader, now closed, found after the last fetch. If the
// topic was recreated, this is the last chance to report it.
func (c *Consumer) gapAtClose(ctx context.Context) error {
	if c.fatalErr != nil {
		return nil
	}
	fetched, _ := c.fetcher.Reader.Fetch(ctx, 0) // the result counts even with ErrClosed
	for _, gap := range fetched.Gaps {
		c.handleGap(gap)
	}
	if c.fatalErr != nil {
		return fmt.Errorf("close: %w", c.fatalErr)
	}
	return nil
}

// addToBuffer buffers seg, filtered by the trigger's matcher if there is one. After a gap
// or a matcher's failure it buffers nothing more.
func (c *Consumer) addToBuffer(seg segment) {
	if c.fatalErr != nil {
		return
	}
	if c.filter != nil {
		c.fatalErr = c.filter(&seg)
	}
	if c.feed != nil {
		c.feed.add(seg)
	} else {
		c.buffer.add(seg)
	}
}

// onGranted is the Subscription.Granted hook, and may run on the backend's goroutine. It
// registers the lease, so that its start is committed even if nothing is ever fetched.
func (c *Consumer) onGranted(lease *broker.Lease) {
	ps := newPartitionState(lease, c.cfg.Commit)
	if c.committer.lookup(lease) == nil {
		ps.editMetadata(func(meta *offsetMetadata) { c.groupStart.fillMetadata(lease.Partition, meta) })
		c.committer.add(ps)
	}
}

// addLeases starts reading under the new leases that a fetch has reported.
func (c *Consumer) addLeases(ctx context.Context, leases []*broker.Lease) {
	if len(leases) == 0 {
		return
	}
	for _, lease := range leases {
		c.onGranted(lease)
		if ps := c.committer.lookup(lease); ps != nil {
			ps.queuedForHandlers = c.queuedForHandlers
			ps.seenByFetch.Store(true)
			if c.feed != nil {
				c.feed.sinkOf(ps)
			}
		}
	}
	// With every partition here, the next commit gives them all an offset. Record that in
	// the metadata, so that a later Open knows that a partition without one is new.
	if owned := c.committer.live(); len(c.bounds) > 0 && c.ownsAll(owned) {
		subscriptionID := c.subscriptionID()
		for _, ps := range owned {
			ps.editMetadata(func(meta *offsetMetadata) { meta.subscriptionID = subscriptionID })
		}
	}
	if c.startUnsaved() {
		_ = c.committer.commit(ctx) // if it fails, the timer and Close try again
	}
}
