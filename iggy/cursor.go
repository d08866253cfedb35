package iggy

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// A cursor is a reader's position in one partition. It outlives its lease, to say where the next lease
// starts.
//
// After a purge, or a crash that loses messages, the server reuses offsets. This package calls that a
// truncation. To notice one, a cursor keeps the time of the message before it.
type cursor struct {
	lease      *broker.Lease
	next       int64
	reportGaps bool  // false while next only stands for "the oldest message", so that deleted ones are no gap
	prevTime   int64 // the time of the message at next-1; 0 if there is none
	knownEnd   int64 // the highest end offset seen; messages before it have been flushed
	// delivered is the offset after the last message that Fetch has returned. reader.deliverMu guards
	// it.
	delivered int64
	// refused is set if Fetch has dropped the last chunk because the partition was paused. The next poll
	// goes back there. reader.deliverMu guards it.
	refused *chunkStart
	// endWatched is when watchEnd last raised knownEnd.
	endWatched time.Time

	generation  int64     // the server's connection generation when prevTime was last verified
	verifiedAt  time.Time // when prevTime was last verified
	truncated   bool      // whether the log was truncated or replaced
	truncatedAt int64     // if so, the first offset that was lost

	// firstEnd is the end that the first poll showed after the server may have restarted. mustReadAgain uses it.
	firstEndGeneration, firstEnd int64

	sizer pollSizer

	committed     int64  // the group's offset, as last read or written
	note          string // the note that is stored with it
	hasStartMark  bool   // whether the group has stored offset 0 here, as a mark; see groupstore_offsets.go
	lockID        lockID // the lock under which the lease was granted, in a Single group
	heldForCommit bool   // whether the server waits for a commit before it reassigns the partition
}

// isSameLog reports whether m, the first message at or after next-1, belongs to the log that c has been
// reading.
func (c *cursor) isSameLog(m *transport.OffsetAndTime) bool {
	return m != nil && (m.Offset >= c.next || m.Missing || m.Time == c.prevTime)
}

// advanceEnd flushes the partition and raises c.knownEnd. Without the flush a crash could lower the
// end again, and the reader would report a gap of messages that were never stored.
func (r *reader) advanceEnd(ctx context.Context, conn transport.Conn, c *cursor, end int64) error {
	if end <= c.knownEnd {
		return nil
	}
	if err := r.broker.flushBeforeDelivery(ctx, conn, c.lease.Partition); err != nil {
		return err
	}
	c.knownEnd = end
	return nil
}

// checkAgainstTopic revokes c's lease if a fresh description of its topic shows a truncation. It makes
// requests only if the end offset has gone down.
func (r *reader) checkAgainstTopic(ctx context.Context, conn transport.Conn, c *cursor, topic topicInfo) error {
	p := c.lease.Partition
	switch {
	case c.truncated:
	case !topic.has(p) || topic.id != c.lease.Log().ID:
		r.revokeTruncated(c, 0)
	case topic.Partitions[p.ID].End < c.knownEnd:
		return r.checkTruncation(ctx, conn, c, topic)
	}
	return nil
}

// verifyCursor revokes c's lease if the message before c has changed. That usually takes one request.
func (r *reader) verifyCursor(ctx context.Context, conn transport.Conn, c *cursor) error {
	if c.truncated {
		return nil
	}
	generation := r.broker.server.Generation()
	if c.next > 0 {
		m, err := peek(ctx, conn, c.lease.Partition, c.next-1)
		if err == nil && !c.isSameLog(m) || partitionGone(err) {
			_, err = r.checkLog(ctx, conn, c)
		}
		if err != nil {
			return err
		}
	}
	c.generation, c.verifiedAt = generation, time.Now()
	return nil
}

// checkLog looks the topic up and revokes c's lease if the log was truncated or replaced. It returns
// the bounds of a log that is unchanged.
func (r *reader) checkLog(ctx context.Context, conn transport.Conn, c *cursor) (broker.Bounds, error) {
	p := c.lease.Partition
	topic, err := r.broker.describeTopic(ctx, conn, p.Topic)
	if err != nil && !errors.Is(err, broker.ErrUnknownTopic) {
		return broker.Bounds{}, err
	}
	if !topic.has(p) || topic.id != c.lease.Log().ID {
		r.revokeTruncated(c, 0)
		return broker.Bounds{}, nil
	}
	return topic.Partitions[p.ID], r.checkTruncation(ctx, conn, c, topic)
}

// checkTruncation revokes c's lease if its topic, which still has the same ID, was purged or lost its
// tail.
func (r *reader) checkTruncation(ctx context.Context, conn transport.Conn, c *cursor, topic topicInfo) error {
	p := c.lease.Partition
	at, prevTime, err := locate(ctx, conn, p, topic.id, broker.Position{Offset: c.next, Log: c.lease.Log()})
	switch end := topic.Partitions[p.ID].End; {
	case err != nil:
		return err
	case at.Offset < c.next:
		r.revokeTruncated(c, at.Offset)
	case prevTime != 0 && prevTime != c.prevTime:
		r.revokeTruncated(c, 0) // the server's clock went back too, so read everything again rather than skip
	case end < c.knownEnd:
		// Either only unread messages are gone, or the topic's counter lags behind what a poll showed.
		last, end, err := messageBefore(ctx, conn, p, c.knownEnd)
		if err == nil && last == nil && end < c.knownEnd {
			r.revokeTruncated(c, end)
		}
		return err
	}
	return nil
}

// revokeTruncated revokes the lease of a log that has lost its offsets from truncatedAt on. The next
// refreshBounds grants a new lease.
func (r *reader) revokeTruncated(c *cursor, truncatedAt int64) {
	p := c.lease.Partition
	if before, again := r.lowestReused[p]; !again || truncatedAt < before {
		r.lowestReused[p] = truncatedAt
	}
	c.truncated, c.truncatedAt = true, truncatedAt

	r.deliverMu.Lock()
	defer r.deliverMu.Unlock()
	if truncatedAt < c.knownEnd {
		r.leases.Lose(broker.Gap{Lease: c.lease, From: truncatedAt, To: c.knownEnd}, c.delivered)
	} else {
		r.leases.Revoke(p)
	}
}

// skipGap moves c past messages that are gone, and reports the gap. Only a poll may call it, because
// only then has Fetch returned everything before the gap.
func (r *reader) skipGap(c *cursor, to int64) {
	r.deliverMu.Lock()
	defer r.deliverMu.Unlock()
	if c.reportGaps {
		r.leases.Report(broker.Gap{Lease: c.lease, From: c.next, To: to}, c.next)
	}
	c.next, c.delivered, c.prevTime, c.knownEnd = to, to, 0, max(c.knownEnd, to)
}
