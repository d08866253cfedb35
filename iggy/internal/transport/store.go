package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/waybill-go/waybill/broker"
)

// The server acknowledges a message that it writes into a torn log as it does any other. So the first
// one that goes to a partition after a possible restart is a trial: it goes alone, and is read back.

var errUnreadable = fmt.Errorf("%w: the server took the message, but can't read it back: a crash has damaged "+
	"the partition's files in a way that needs a repair on the server", broker.ErrOutcomeUnknown)

// A snapshot is a topic's ends at some time since the server last started, for connections that are no newer than its era.
type snapshot struct {
	era int64
	Topic
}

// Store sends messages so that they can be read after a crash, and flushes them unless the server is
// Iggy 0.9. It may take only the first, and returns how many. The rest is as for Conn.Send.
func (s *Server) Store(ctx context.Context, conn Conn, p broker.Partition, messages []*broker.Message, fsync bool) (n int, first int64, err error) {
	c, era := conn.(link), s.Era()
	// A connection that was open during a good send, and still is, shows that the server hasn't restarted since.
	if proven, ok := s.proven.Load(p); ok && c.era() <= proven.(int64) {
		n = len(messages)
		first, err = s.write(ctx, c, p, messages, messageID{}, fsync)
	} else {
		n, first, err = s.try(ctx, c, p, messages, fsync)
	}
	if err == nil {
		s.proven.Store(p, max(era, c.era()))
	}
	return n, first, err
}

// try is Store for a trial.
func (s *Server) try(ctx context.Context, c link, p broker.Partition, messages []*broker.Message, fsync bool) (n int, first int64, err error) {
	before, err := s.endsBefore(ctx, c, p)
	if err != nil {
		return len(messages), broker.UnknownOffset, err
	}
	var id messageID
	if !s.next.Load() {
		messages, id = messages[:1], newID(trialID, rand.Uint64())
	}
	if first, err = s.write(ctx, c, p, messages, id, fsync); err != nil {
		return len(messages), first, err
	}
	if s.next.Load() {
		err = s.readBackAt(ctx, c, p, first)
	} else {
		err = s.readBack(ctx, c, p, messages, id, before.End, fsync)
	}
	if err != nil && !errors.Is(err, broker.ErrOutcomeUnknown) {
		err = fmt.Errorf("%w: written, but not read back: %w", broker.ErrOutcomeUnknown, err)
	}
	return len(messages), first, err
}

// endsBefore returns ends that a partition has had since the server last started. A topic's trials share one request.
func (s *Server) endsBefore(ctx context.Context, c link, p broker.Partition) (broker.Bounds, error) {
	known, _ := s.snapshots.Load(p.Topic)
	if last, ok := known.(snapshot); ok && c.era() <= last.era && int(p.ID) < len(last.Partitions) {
		return last.Bounds(p)
	}
	era := s.Era()
	topic, err := c.Topic(ctx, p.Topic)
	if err != nil {
		return broker.Bounds{}, err
	}
	s.snapshots.Store(p.Topic, snapshot{max(era, c.era()), topic})
	return topic.Bounds(p)
}

// write sends and flushes. id is for the first message.
func (s *Server) write(ctx context.Context, c link, p broker.Partition, messages []*broker.Message, id messageID, fsync bool) (int64, error) {
	first, err := c.send(ctx, p, messages, id)
	if err != nil || s.next.Load() {
		return first, err
	}
	if err := c.Flush(ctx, p, fsync); err != nil {
		return first, fmt.Errorf("%w: acknowledged in memory, but not flushed: %w", broker.ErrOutcomeUnknown, err)
	}
	return first, nil
}

// readBackAt checks a message whose offset the server has told.
func (s *Server) readBackAt(ctx context.Context, c link, p broker.Partition, offset int64) error {
	page, err := c.fetch(ctx, Anyone, p, Query{From: max(offset, 0), Count: 1, MaxBytes: 1, AtLeastOne: true})
	if err == nil && page.First == nil || damaged(err) {
		return errUnreadable
	}
	return err
}

// readBack checks a trial, and repeats it if it has landed behind part of an orphan. The log ended at start before it.
func (s *Server) readBack(ctx context.Context, c link, p broker.Partition, trial []*broker.Message, id messageID, start int64, fsync bool) error {
	swallowed, err := s.lookFor(ctx, c, p, id, start)
	if err != nil || swallowed < 0 {
		return err
	}
	id = newID(repeatID, uint64(swallowed))
	if _, err := s.write(ctx, c, p, trial, id, fsync); err != nil {
		return err
	}
	if again, err := s.lookFor(ctx, c, p, id, swallowed+1); err != nil || again < 0 {
		return err
	}
	return errUnreadable
}

// lookFor returns -1 if the message with the ID can be read, and otherwise the offset that it got.
// Only the first message after a restart can land in a tear, so that is at start.
func (s *Server) lookFor(ctx context.Context, c link, p broker.Partition, id messageID, start int64) (int64, error) {
	q := Query{From: start, Count: 1, MaxBytes: 1, AtLeastOne: true, ids: true}
	page, err := c.fetch(ctx, Anyone, p, q)
	if err != nil && !damaged(err) || s.sound(&page, q) && page.find(id) {
		return -1, err
	}
	bounds, err := BoundsOf(ctx, c, p)
	if err != nil {
		return -1, err
	}
	// Others have sent too, or the log is torn or purged. The message is near its end.
	m, found, swallowed := s.mender(c, p, bounds), false, int64(-1)
	for to, count := bounds.End, int64(1); to > bounds.First; count *= 4 {
		from := max(to-count, bounds.First)
		if to > start {
			from = max(from, start)
		}
		err := m.scan(ctx, from, to, func(page *Page) bool {
			if page.Torn != nil && page.First.Offset >= start && page.First.Offset <= start+1 && (page.Torn.Lost || page.resumed) {
				swallowed = page.Torn.To - 1
			}
			found = page.find(id)
			return !found
		})
		if err != nil || found {
			return -1, err
		}
		if to = from; swallowed >= 0 && from <= start+1 {
			return swallowed, nil
		}
		if from == start && bounds.End == start+1 {
			break // the entry shows another's bytes
		}
	}
	return -1, errUnreadable
}
