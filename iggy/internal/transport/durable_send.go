package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/waybill-go/waybill/broker"
)

// The server acknowledges a message that lands behind a torn write like any other. So after a possible
// restart, the first message to each partition is a canary: it is sent alone, and read back.

var errUnreadable = fmt.Errorf("%w: the server took the message, but can't read it back: a crash has damaged "+
	"the partition's files in a way that needs a repair on the server", broker.ErrOutcomeUnknown)

// A topicSnapshot has a topic's bounds at some time since the server last started. That is certain
// only for connections whose generation is no higher than the snapshot's.
type topicSnapshot struct {
	generation int64
	Topic
}

// SendDurably sends messages so that they can be read after a crash, and flushes them unless the
// server is Iggy 0.9. It may send only the first, and n says how many it sent. The other results are
// as for Conn.Send.
func (s *Server) SendDurably(ctx context.Context, conn Conn, p broker.Partition, messages []*broker.Message, fsync bool) (n int, first int64, err error) {
	c, generation := conn.(rawConn), s.Generation()
	// If this connection was already open at the last successful send, the server hasn't restarted
	// since.
	if verified, ok := s.verifiedSends.Load(p); ok && c.generation() <= verified.(int64) {
		n = len(messages)
		first, err = s.sendAndFlush(ctx, c, p, messages, messageID{}, fsync)
	} else {
		n, first, err = s.sendCanary(ctx, c, p, messages, fsync)
	}
	if err == nil {
		s.verifiedSends.Store(p, max(generation, c.generation()))
	}
	return n, first, err
}

// sendCanary sends the first message alone and reads it back. Iggy 0.9 returns the offset, so there
// the whole batch is sent, and its first message is read back.
func (s *Server) sendCanary(ctx context.Context, c rawConn, p broker.Partition, messages []*broker.Message, fsync bool) (n int, first int64, err error) {
	before, err := s.boundsSinceRestart(ctx, c, p)
	if err != nil {
		return len(messages), broker.UnknownOffset, err
	}
	var id messageID
	if !s.isV09.Load() {
		messages, id = messages[:1], newID(canaryID, rand.Uint64())
	}
	if first, err = s.sendAndFlush(ctx, c, p, messages, id, fsync); err != nil {
		return len(messages), first, err
	}
	if s.isV09.Load() {
		err = s.verifyAt(ctx, c, p, first)
	} else {
		err = s.verifyCanary(ctx, c, p, messages, id, before.End, fsync)
	}
	if err != nil && !errors.Is(err, broker.ErrOutcomeUnknown) {
		err = fmt.Errorf("%w: written, but not read back: %w", broker.ErrOutcomeUnknown, err)
	}
	return len(messages), first, err
}

// boundsSinceRestart returns bounds that a partition has had at some time since the server last
// started. All canaries of a topic share one request.
func (s *Server) boundsSinceRestart(ctx context.Context, c rawConn, p broker.Partition) (broker.Bounds, error) {
	known, _ := s.topicSnapshots.Load(p.Topic)
	if last, ok := known.(topicSnapshot); ok && c.generation() <= last.generation && int(p.ID) < len(last.Partitions) {
		return last.Bounds(p)
	}
	generation := s.Generation()
	topic, err := c.Topic(ctx, p.Topic)
	if err != nil {
		return broker.Bounds{}, err
	}
	s.topicSnapshots.Store(p.Topic, topicSnapshot{max(generation, c.generation()), topic})
	return topic.Bounds(p)
}

// sendAndFlush sends messages, and flushes them if the server can. id is for the first message.
func (s *Server) sendAndFlush(ctx context.Context, c rawConn, p broker.Partition, messages []*broker.Message, id messageID, fsync bool) (int64, error) {
	first, err := c.sendWithID(ctx, p, messages, id)
	if err != nil || s.isV09.Load() {
		return first, err
	}
	if err := c.Flush(ctx, p, fsync); err != nil {
		return first, fmt.Errorf("%w: acknowledged in memory, but not flushed: %w", broker.ErrOutcomeUnknown, err)
	}
	return first, nil
}

// verifyAt checks that the message at an offset can be read.
func (s *Server) verifyAt(ctx context.Context, c rawConn, p broker.Partition, offset int64) error {
	page, err := c.rawPoll(ctx, Anonymous, p, Query{From: max(offset, 0), Count: 1, MaxBytes: 1, AtLeastOne: true})
	if err == nil && page.First == nil || isLogDamage(err) {
		return errUnreadable
	}
	return err
}

// verifyCanary checks that a canary can be read, and sends it once more if it landed behind a partial
// message. start is an end offset that the log had between the server's start and the send.
func (s *Server) verifyCanary(ctx context.Context, c rawConn, p broker.Partition, canary []*broker.Message, id messageID, start int64, fsync bool) error {
	unreadableAt, err := s.findCanary(ctx, c, p, id, start)
	if err != nil || unreadableAt < 0 {
		return err
	}
	id = newID(resendID, uint64(unreadableAt))
	if _, err := s.sendAndFlush(ctx, c, p, canary, id, fsync); err != nil {
		return err
	}
	if again, err := s.findCanary(ctx, c, p, id, unreadableAt+1); err != nil || again < 0 {
		return err
	}
	return errUnreadable
}

// findCanary returns -1 if the message with the ID can be read, and otherwise the offset at which it
// is unreadable. Only the first message after a restart can land behind a torn write, so that offset
// is start, or the next if the server skipped one.
func (s *Server) findCanary(ctx context.Context, c rawConn, p broker.Partition, id messageID, start int64) (int64, error) {
	q := Query{From: start, Count: 1, MaxBytes: 1, AtLeastOne: true, wantIDs: true}
	page, err := c.rawPoll(ctx, Anonymous, p, q)
	if err != nil && !isLogDamage(err) || s.looksIntact(&page, q) && page.hasID(id) {
		return -1, err
	}
	bounds, err := BoundsOf(ctx, c, p)
	if err != nil {
		return -1, err
	}
	// Others have sent too, or the log is torn or was purged. Search backwards from the end, in
	// growing steps.
	r, found, unreadableAt := s.newRecoveryReader(c, p, bounds), false, int64(-1)
	for to, count := bounds.End, int64(1); to > bounds.First; count *= 4 {
		from := max(to-count, bounds.First)
		if to > start {
			from = max(from, start)
		}
		err := r.scan(ctx, from, to, func(page *Page) bool {
			if page.Hole != nil && page.First.Offset >= start && page.First.Offset <= start+1 && (page.Hole.Lost || page.resynced) {
				unreadableAt = page.Hole.To - 1
			}
			found = page.hasID(id)
			return !found
		})
		if err != nil || found {
			return -1, err
		}
		to = from
		if unreadableAt >= 0 && from <= start+1 {
			return unreadableAt, nil
		}
		if from == start && bounds.End == start+1 {
			break // the only new index entry points at other bytes
		}
	}
	return -1, errUnreadable
}
