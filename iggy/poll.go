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
	"github.com/waybill-go/waybill/internal/lease"
)

// A polledChunk is a chunk that has been read, and that Fetch hasn't returned yet.
type polledChunk struct {
	broker.Chunk
	cursor *cursor
	size   int
	start  chunkStart // set if it has messages
}

// maxFetchBytes is the most that a Fetch returns. The reader prefetches that much again, and over HTTP
// also holds it as JSON.
func (r *reader) maxFetchBytes() int {
	return max(cmp.Or(r.sub.MaxBufferedBytes, broker.DefaultMaxBufferedBytes)/8, 1)
}

// pollPartitions polls the partitions in the backlog, one after another, until it has enough for a
// Fetch. The chunks that it returns are valid even with an error.
func (r *reader) pollPartitions(ctx context.Context, conn transport.Conn, paused lease.Pauses) (chunks []polledChunk, err error) {
	if len(r.backlog) == 0 || time.Since(r.boundsRefreshed) > boundsMaxAge {
		if r.backlog, err = r.refreshBounds(ctx, conn); err != nil {
			return nil, err
		}
		r.boundsRefreshed = time.Now()
	}
	limit, total := r.maxFetchBytes(), 0
	for _, p := range r.pollOrder() {
		c, end := r.cursors[p], r.backlog[p]
		if c == nil || c.lease.Revoked() {
			delete(r.backlog, p)
			continue
		}
		if paused.Has(c.lease) {
			delete(r.backlog, p)
			if err := r.watchEnd(ctx, conn, c, end); err != nil && !partitionGone(err) {
				return chunks, fmt.Errorf("%s: %w", p, err)
			}
			continue
		}
		r.rewindIfRefused(c)
		count := c.sizer.nextCount(limit - total)
		if total > 0 && count == 0 && end != c.next {
			break // no room; it comes first next time, when a message of any size is read
		}
		chunk, err := r.pollPartition(ctx, conn, c, end, transport.Query{Count: max(count, 1), MaxBytes: limit - total, AtLeastOne: total == 0})
		if err != nil && !partitionGone(err) {
			r.backlog, r.lastPolled = nil, p
			return chunks, fmt.Errorf("%s: %w", p, err)
		}
		if chunk.Lease == nil && chunk.size > 0 {
			break // its next message didn't fit, so it too comes first next time
		}
		delete(r.backlog, p)
		if chunk.Lease != nil {
			chunks, r.lastPolled = append(chunks, chunk), p
		}
		if chunk.Next < chunk.End {
			r.backlog[p] = chunk.End
		}
		total += chunk.size
		if total >= min(targetPollBytes, limit)/2 {
			break
		}
	}
	return chunks, nil
}

// pollOrder returns the backlog's partitions, beginning after the one that was polled last. A new
// reader begins at random, or else a series of short runs would starve all but the first partition.
func (r *reader) pollOrder() []broker.Partition {
	partitions := slices.SortedFunc(maps.Keys(r.backlog), broker.Partition.Compare)
	after, found := slices.BinarySearchFunc(partitions, r.lastPolled, broker.Partition.Compare)
	if found {
		after++
	} else if r.lastPolled == (broker.Partition{}) && len(partitions) > 0 {
		after = rand.N(len(partitions))
	}
	return slices.Concat(partitions[after:], partitions[:after])
}

// pollPartition reads the next messages of one partition, whose end offset is end. A result with a
// size but no lease means that the next message didn't fit in q.MaxBytes.
func (r *reader) pollPartition(ctx context.Context, conn transport.Conn, c *cursor, end int64, q transport.Query) (polledChunk, error) {
	if end == c.next {
		return polledChunk{}, r.verifyIfDue(ctx, conn, c)
	}
	// The poll begins one message early. If that message is unchanged, the log is still the same.
	q.From = c.next
	if c.next > 0 {
		q.From, q.Count, q.SkipFrom = c.next-1, q.Count+1, true
	}
	generation, consumer, p := r.broker.server.Generation(), r.pollConsumer(c), c.lease.Partition
	page, err := conn.Poll(ctx, consumer, p, q)
	if err != nil {
		c.sizer.recordFailure()
		return polledChunk{}, err
	}
	if !c.isSameLog(page.First) {
		return r.handleMismatch(ctx, conn, c)
	}
	c.generation, c.verifiedAt, c.heldForCommit = generation, time.Now(), consumer.Group
	messages, visibleEnd := page.Messages, page.End
	if len(messages) > 0 {
		visibleEnd = max(visibleEnd, messages[len(messages)-1].Offset+1)
	}
	readAgain := r.mustReadAgain(c, messages, visibleEnd)
	if err := r.advanceEnd(ctx, conn, c, visibleEnd); err != nil {
		return polledChunk{}, err
	}
	if readAgain {
		return r.pollPartition(ctx, conn, c, end, transport.Query{Count: len(messages), MaxBytes: q.MaxBytes, AtLeastOne: q.AtLeastOne})
	}
	if page.First.Offset > c.next {
		r.skipGap(c, page.First.Offset)
	}
	if page.Hole != nil {
		return r.skipHole(c, page.Hole, end), nil
	}
	if len(messages) == 0 {
		if page.Full {
			c.sizer.recordFailure()
			return polledChunk{size: q.MaxBytes}, nil
		}
		return polledChunk{}, nil
	}
	last := &messages[len(messages)-1]
	size, log := 0, c.lease.Log()
	for i := range messages {
		size += messages[i].Size() + messageOverhead
		log.Epoch = max(log.Epoch, messages[i].Time.UnixMicro())
	}
	c.lease.SetLog(log)
	start := chunkStart{c.next, c.prevTime}
	c.next, c.prevTime, c.reportGaps = last.Offset+1, last.Time.UnixMicro(), true
	c.sizer.recordReply(len(messages), size, last.Size()+messageOverhead, page.Full)
	return polledChunk{broker.Chunk{Lease: c.lease, Messages: messages, Next: c.next, End: max(end, c.knownEnd)}, c, size, start}, nil
}

// mustReadAgain reports whether messages must be read again after they are flushed.
//
// The first message that the server takes after a restart reads well from its memory. On disk it may
// land behind a torn write, and its sender then sends it again. Delivering it from memory would
// deliver it twice.
func (r *reader) mustReadAgain(c *cursor, messages []broker.Message, visibleEnd int64) bool {
	if generation := r.broker.server.Generation(); generation != c.firstEndGeneration {
		c.firstEndGeneration, c.firstEnd = generation, visibleEnd
	}
	return r.broker.needsFlush() && c.knownEnd <= c.firstEnd && len(messages) > 0 && messages[len(messages)-1].Offset >= c.knownEnd
}

// skipHole moves c past offsets at which a crash has left nothing to read, and reports a gap if they
// may have held messages.
func (r *reader) skipHole(c *cursor, hole *transport.Hole, end int64) polledChunk {
	c.reportGaps = true
	if hole.Lost {
		r.skipGap(c, hole.To)
	}
	c.next, c.prevTime = hole.To, 0
	return polledChunk{Chunk: broker.Chunk{Lease: c.lease, Next: c.next, End: max(end, c.knownEnd)}, cursor: c}
}

// verifyIfDue now and then verifies a cursor that is at the end of its log, because a log that was
// replaced can grow to the same length. Each check downloads the last message, so large messages are
// checked less often.
func (r *reader) verifyIfDue(ctx context.Context, conn transport.Conn, c *cursor) error {
	interval := r.broker.cfg.RefreshInterval * time.Duration(1+c.sizer.lastSize/targetPollBytes)
	if c.generation == r.broker.server.Generation() && (c.prevTime == 0 || time.Since(c.verifiedAt) < interval) {
		return nil
	}
	return r.verifyCursor(ctx, conn, c)
}

// handleMismatch deals with a poll that didn't begin with the message that c expects. Either the log
// was truncated, or retention has deleted all of it.
func (r *reader) handleMismatch(ctx context.Context, conn transport.Conn, c *cursor) (polledChunk, error) {
	bounds, err := r.checkLog(ctx, conn, c)
	if err != nil || c.truncated || bounds.First <= c.next {
		return polledChunk{}, err
	}
	// A concurrent send can make bounds.First too high for a moment. In that case its messages can be
	// read by now.
	if m, err := peek(ctx, conn, c.lease.Partition, c.next); m != nil || err != nil {
		return polledChunk{}, err
	}
	r.skipGap(c, bounds.First)
	return polledChunk{Chunk: broker.Chunk{Lease: c.lease, Next: c.next, End: max(bounds.End, c.next)}, cursor: c}, nil
}
