package iggy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// A piece is a chunk on its way to Fetch.
type piece struct {
	broker.Chunk
	cursor *cursor
	size   int
}

// fetchBytes is the most that a Fetch returns. The reader holds one such lot, and over HTTP its JSON.
func (r *reader) fetchBytes() int {
	return max(cmp.Or(r.sub.MaxBufferedBytes, broker.DefaultMaxBufferedBytes)/8, 1)
}

// pollPartitions polls the partitions that have news, in turn, until it has enough. The
// pieces count even with an error.
func (r *reader) pollPartitions(ctx context.Context, conn transport.Conn) (pieces []piece, err error) {
	if len(r.backlog) == 0 || time.Since(r.surveyed) > surveyInterval {
		if r.backlog, err = r.survey(ctx, conn); err != nil {
			return nil, err
		}
		r.surveyed = time.Now()
	}
	limit, total := r.fetchBytes(), 0
	for _, p := range r.inTurn() {
		c, end := r.cursors[p], r.backlog[p]
		if c == nil || c.lease.Revoked() {
			delete(r.backlog, p)
			continue
		}
		count := c.pace.next(limit - total)
		if total > 0 && count == 0 && end != c.next {
			break // it is first in the next round, where a message of any size is read
		}
		got, err := r.read(ctx, conn, c, end, transport.Query{Count: max(count, 1), MaxBytes: limit - total, AtLeastOne: total == 0})
		if err != nil && !moved(err) {
			r.backlog, r.polled = nil, p
			return pieces, fmt.Errorf("%s: %w", p, err)
		}
		if got.Lease == nil && got.size > 0 {
			break // likewise
		}
		delete(r.backlog, p)
		if got.Lease != nil {
			pieces, r.polled = append(pieces, got), p
		}
		if got.Next < got.End {
			r.backlog[p] = got.End
		}
		if total += got.size; total >= min(pollBytes, limit)/2 {
			break
		}
	}
	return pieces, nil
}

// inTurn returns the backlog's partitions, from the one after the last polled. A new
// reader begins anywhere, or else a series of short runs would starve all but the first.
func (r *reader) inTurn() []broker.Partition {
	partitions := slices.SortedFunc(maps.Keys(r.backlog), broker.Partition.Compare)
	after, found := slices.BinarySearchFunc(partitions, r.polled, broker.Partition.Compare)
	if found {
		after++
	} else if r.polled == (broker.Partition{}) && len(partitions) > 0 {
		after = rand.N(len(partitions))
	}
	return slices.Concat(partitions[after:], partitions[:after])
}

// read polls one partition, if its end has moved. A piece with a size but no lease is a message that didn't fit.
func (r *reader) read(ctx context.Context, conn transport.Conn, c *cursor, end int64, q transport.Query) (piece, error) {
	if end == c.next {
		return piece{}, r.recheck(ctx, conn, c)
	}
	// The poll begins with the last message read, which shows that the log is still the same.
	if q.From = c.next; c.next > 0 {
		q.From, q.Count, q.Overlap = c.next-1, q.Count+1, true
	}
	era, who, p := r.broker.server.Era(), r.pollAs(c), c.lease.Partition
	page, err := conn.Poll(ctx, who, p, q)
	if err != nil {
		c.pace.failed()
		return piece{}, err
	}
	if !c.continues(page.First) {
		return r.explain(ctx, conn, c)
	}
	c.era, c.checked, c.pinned = era, time.Now(), who.Group
	messages, shown := page.Messages, page.End
	if len(messages) > 0 {
		shown = max(shown, messages[len(messages)-1].Offset+1)
	}
	mayTear := r.mayTear(c, messages, shown)
	if err := r.reach(ctx, conn, c, shown); err != nil {
		return piece{}, err
	}
	if mayTear {
		return r.read(ctx, conn, c, end, transport.Query{Count: len(messages), MaxBytes: q.MaxBytes, AtLeastOne: q.AtLeastOne})
	}
	if page.First.Offset > c.next {
		r.skip(c, page.First.Offset)
	}
	if page.Torn != nil {
		return r.pass(c, page.Torn, end), nil
	}
	if len(messages) == 0 {
		if page.Cut {
			c.pace.failed()
			return piece{size: q.MaxBytes}, nil
		}
		return piece{}, nil
	}
	last := &messages[len(messages)-1]
	size, log := 0, c.lease.Log()
	for i := range messages {
		size += messages[i].Size() + messageOverhead
		log.Epoch = max(log.Epoch, messages[i].Time.UnixMicro())
	}
	c.lease.SetLog(log)
	c.next, c.stamp, c.exact = last.Offset+1, last.Time.UnixMicro(), true
	c.pace.read(len(messages), size, last.Size()+messageOverhead, page.Cut)
	return piece{broker.Chunk{Lease: c.lease, Messages: messages, Next: c.next, End: max(end, c.end)}, c, size}, nil
}

// mayTear reports whether messages must be read again after their flush. The first that the server takes
// after a restart reads well from its memory, but may then land in a tear, so that its sender repeats it.
func (r *reader) mayTear(c *cursor, messages []broker.Message, shown int64) bool {
	if era := r.broker.server.Era(); era != c.firstEra {
		c.firstEra, c.firstEnd = era, shown
	}
	return r.broker.flushes() && c.end <= c.firstEnd && len(messages) > 0 && messages[len(messages)-1].Offset >= c.end
}

// pass moves c over offsets at which a crash has left nothing to read.
func (r *reader) pass(c *cursor, tear *transport.Tear, end int64) piece {
	if c.exact = true; tear.Lost {
		r.skip(c, tear.To)
	}
	c.next, c.stamp = tear.To, 0
	return piece{Chunk: broker.Chunk{Lease: c.lease, Next: c.next, End: max(end, c.end)}, cursor: c}
}

// recheck verifies a cursor at the end of its log, now and then: a log that
// is replaced can grow to the same length. Each time costs the last message's bytes.
func (r *reader) recheck(ctx context.Context, conn transport.Conn, c *cursor) error {
	interval := r.broker.cfg.RefreshInterval * time.Duration(1+c.pace.size/pollBytes)
	if c.era == r.broker.server.Era() && (c.stamp == 0 || time.Since(c.checked) < interval) {
		return nil
	}
	return r.verify(ctx, conn, c)
}

// explain finds out why a poll didn't begin where c is: the log has changed, or all of it has expired.
func (r *reader) explain(ctx context.Context, conn transport.Conn, c *cursor) (piece, error) {
	ends, err := r.review(ctx, conn, c)
	if err != nil || c.lost || ends.First <= c.next {
		return piece{}, err
	}
	// A send can make First too high for a moment, but then its messages are there by now.
	if m, err := peek(ctx, conn, c.lease.Partition, c.next); m != nil || err != nil {
		return piece{}, err
	}
	r.skip(c, ends.First)
	return piece{Chunk: broker.Chunk{Lease: c.lease, Next: c.next, End: max(ends.End, c.next)}, cursor: c}, nil
}
