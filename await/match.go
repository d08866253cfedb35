package await

import (
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/matchers"
)

// scan gives a chunk's messages to their waiters, and then moves the positions past it.
func (s *scanner) scan(chunk broker.Chunk) {
	h := s.hub
	h.mu.Lock()
	slot := h.positions.slot(chunk.Lease.Partition)
	h.follow(slot, chunk.Lease.Log())
	// A waiter that registers from here on has sent nothing that this chunk could answer.
	h.positions.reach(slot, chunk.Next)
	idle := h.count == 0
	h.mu.Unlock()

	for rest := chunk.Messages; len(rest) > 0 && !idle; {
		n := min(len(rest), scanStep)
		for _, i := range s.lookUp(rest[:n]) {
			for _, w := range s.waitersFor(s.keys[i], slot, rest[i].Offset) {
				s.judge(rest[i:i+1], w)
			}
			clear(s.due)
		}
		clear(s.keys[:n])
		rest = rest[n:]
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	// Once the hub is closing, matchers are cut short, and cursors must not pass those messages.
	if h.life.Err() == nil {
		h.positions.next.set(slot, chunk.Next)
	}
}

// lookUp returns the indexes of the messages whose key has waiters. It costs one
// key extraction and one map look-up a message.
func (s *scanner) lookUp(messages []broker.Message) []int {
	for i := range messages {
		var err error
		if s.keys[i], err = s.extract(&s.scratch[i], &messages[i]); err != nil {
			s.noteUnreadable(&matchers.Error{Message: footprint.Detach(messages[i]), Err: err})
		}
	}
	s.awaited = s.awaited[:0]
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for i, key := range s.keys[:len(messages)] {
		if s.hub.waiters[string(key)] != nil {
			s.awaited = append(s.awaited, i)
		}
	}
	return s.awaited
}

// noteUnreadable keeps a message that may be any wait's from passing in silence. Ending
// them all would let one message stop a service, so those that end without a reply say so.
func (s *scanner) noteUnreadable(err error) {
	s.log.Warn("can't tell a message's key", "error", err)
	s.hub.monitor.RecordError(err)
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.unreadable = err
	s.hub.unreadables++
}

// waitersFor is asked for one message at a time, so that the next costs nothing for the waits that this one ends.
func (s *scanner) waitersFor(key []byte, slot int, offset int64) []*Waiter {
	s.due = s.due[:0]
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for w := s.hub.waiters[string(key)]; w != nil; w = w.older {
		if offset >= w.from.at(slot) {
			s.due = append(s.due, w)
		}
	}
	return s.due
}

func (s *scanner) judge(message []broker.Message, w *Waiter) {
	select {
	case <-w.done:
		return
	default:
	}
	h := s.hub
	// Until the deadline a reply counts whatever time it bears, as its sender's clock may be ahead.
	if !w.deadline.IsZero() && message[0].Time.After(w.deadline) && time.Now().After(w.deadline) {
		h.mu.Lock()
		defer h.mu.Unlock()
		w.saved = w.cursor() // so that it is found with a later deadline
		return
	}
	var (
		hit matchers.Hit
		err error
	)
	if w.matcher != nil {
		var hits []matchers.Hit
		hits, err = w.matcher.Match(h.life, matchers.Request{Messages: message, Args: w.args, First: true})
		if h.life.Err() != nil || err == nil && len(hits) == 0 {
			return
		}
		if err == nil {
			hit = hits[0]
		}
	}
	if hit.Err != nil {
		if err = (&matchers.Error{Message: message[0], Err: hit.Err}); w.skipErrors {
			s.log.Warn("skipping a message", "error", err)
			return
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w.finish(&Reply{footprint.Detach(message[0]), hit.Payload}, err)
}
