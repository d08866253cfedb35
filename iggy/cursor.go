package iggy

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// A cursor is a reader's place in one partition. It outlives its lease, to say where the next one starts.
//
// A server that crashes gives out the offsets of the messages that it lost again, and so
// does a purge. To notice that, a cursor keeps the time of the message before it.
type cursor struct {
	lease *broker.Lease
	next  int64
	exact bool  // false while next only stands for the oldest message kept
	stamp int64 // the time of the message at next-1; 0 if there is none
	end   int64 // the last known end of the lease's log, up to which it survives a crash
	// delivered is the offset after what Fetch has returned. The reader's handoff guards it.
	delivered int64

	era     int64     // the server's, when the stamp was last seen
	checked time.Time // when that was
	lost    bool      // whether the log has changed
	kept    int64     // and if so, its first replaced offset

	firstEra, firstEnd int64 // the first end that a poll has shown in an era

	pace pace

	stored int64  // the group's position, as last read or written
	note   string // and its note
	marked bool   // whether a start mark is known to cover the partition
	term   holder // of a Single group's lock
	pinned bool   // whether the server waits for a commit before it moves the partition
}

// continues reports whether m, the first message from next-1 on, belongs to the log that c has read.
func (c *cursor) continues(m *transport.Stamp) bool {
	return m != nil && (m.Offset >= c.next || m.Blank || m.Time == c.stamp)
}

// reach moves c's end. A crash could take back one that isn't flushed, and that
// would be a gap of messages that were never stored.
func (r *reader) reach(ctx context.Context, conn transport.Conn, c *cursor, end int64) error {
	if end <= c.end {
		return nil
	}
	if err := r.broker.secure(ctx, conn, c.lease.Partition); err != nil {
		return err
	}
	c.end = end
	return nil
}

// inspect ends c's lease if a description of its topic shows that the log has changed.
func (r *reader) inspect(ctx context.Context, conn transport.Conn, c *cursor, topic topicInfo) error {
	p := c.lease.Partition
	switch {
	case c.lost:
	case !topic.has(p) || topic.id != c.lease.Log().ID:
		r.lose(c, 0)
	case topic.Partitions[p.ID].End < c.end:
		return r.compare(ctx, conn, c, topic)
	}
	return nil
}

// verify ends c's lease if the message before it has changed. Mostly that takes one request.
func (r *reader) verify(ctx context.Context, conn transport.Conn, c *cursor) error {
	if c.lost {
		return nil
	}
	era := r.broker.server.Era()
	if c.next > 0 {
		m, err := peek(ctx, conn, c.lease.Partition, c.next-1)
		if err == nil && !c.continues(m) || moved(err) {
			_, err = r.review(ctx, conn, c)
		}
		if err != nil {
			return err
		}
	}
	c.era, c.checked = era, time.Now()
	return nil
}

// review is the full check of c against its log. It returns the ends of one that is unchanged.
func (r *reader) review(ctx context.Context, conn transport.Conn, c *cursor) (broker.Bounds, error) {
	p := c.lease.Partition
	topic, err := r.broker.describe(ctx, conn, p.Topic)
	if err != nil && !errors.Is(err, broker.ErrUnknownTopic) {
		return broker.Bounds{}, err
	}
	if !topic.has(p) || topic.id != c.lease.Log().ID {
		r.lose(c, 0)
		return broker.Bounds{}, nil
	}
	return topic.Partitions[p.ID], r.compare(ctx, conn, c, topic)
}

// compare ends c's lease if its topic, which is still the same, has been purged or has lost its tail.
func (r *reader) compare(ctx context.Context, conn transport.Conn, c *cursor, topic topicInfo) error {
	p := c.lease.Partition
	at, stamp, err := locate(ctx, conn, p, topic.id, broker.Position{Offset: c.next, Log: c.lease.Log()})
	switch end := topic.Partitions[p.ID].End; {
	case err != nil:
		return err
	case at.Offset < c.next:
		r.lose(c, at.Offset)
	case stamp != 0 && stamp != c.stamp:
		r.lose(c, 0) // the server's clock has gone back too: repeat, never skip
	case end < c.end:
		// Only unread messages are gone, unless the topic's counter lags behind a poll's.
		last, end, err := predecessor(ctx, conn, p, c.end)
		if err == nil && last == nil && end < c.end {
			r.lose(c, end)
		}
		return err
	}
	return nil
}

// lose ends the lease of a log whose offsets from kept on are gone. The next survey grants a new one.
func (r *reader) lose(c *cursor, kept int64) {
	p := c.lease.Partition
	if before, again := r.rewound[p]; !again || kept < before {
		r.rewound[p] = kept
	}
	c.lost, c.kept = true, kept

	r.handoff.Lock()
	defer r.handoff.Unlock()
	if kept < c.end {
		r.leases.Lose(broker.Gap{Lease: c.lease, From: kept, To: c.end}, c.delivered)
	} else {
		r.leases.Revoke(p)
	}
}

// skip moves c over messages that were deleted from the front of the log. Only a
// poll may call it: then Fetch has returned all that precedes the gap.
func (r *reader) skip(c *cursor, to int64) {
	r.handoff.Lock()
	defer r.handoff.Unlock()
	if c.exact {
		r.leases.Report(broker.Gap{Lease: c.lease, From: c.next, To: to}, c.next)
	}
	c.next, c.delivered, c.stamp, c.end = to, to, 0, max(c.end, to)
}
