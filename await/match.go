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
	h.setLog(slot, chunk.Lease.Log())
	// A wait that registers from now on starts after this chunk, which was written before its request.
	h.positions.extendFurthest(slot, chunk.Next)
	idle := h.activeCount == 0
	h.mu.Unlock()

	for rest := chunk.Messages; len(rest) > 0 && !idle; {
		n := min(len(rest), lookupBatchSize)
		for _, i := range s.findAwaited(rest[:n]) {
			for _, w := range s.waitersFor(s.keys[i], slot, rest[i].Offset) {
				s.tryMatch(rest[i:i+1], w)
			}
			clear(s.candidates)
		}
		clear(s.keys[:n])
		rest = rest[n:]
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	// Closing the hub cancels the matchers, so cursors must not move past this chunk then.
	if h.lifetime.Err() == nil {
		h.positions.next.set(slot, chunk.Next)
	}
}

// findAwaited fills s.keys, and returns the indexes of the messages whose key has waiters.
// That costs one key extraction and one map look-up for each message.
func (s *scanner) findAwaited(messages []broker.Message) []int {
	for i := range messages {
		var err error
		if s.keys[i], err = s.extract(&s.scratch[i], &messages[i]); err != nil {
			s.recordKeyError(keyError{&matchers.Error{Message: footprint.Detach(messages[i]), Err: err}})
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

// recordKeyError reports a message whose key can't be read, which could be any wait's reply.
// Failing all waits would let one bad message stop a service. So the waits go on, and those
// that end without a reply name the message in their error.
func (s *scanner) recordKeyError(err error) {
	s.log.Warn("can't read a message's key", "error", err)
	s.hub.monitor.RecordError(err)
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.lastKeyErr = err
	s.hub.keyErrCount++
}

// waitersFor returns the waiters with that key that started at or before offset. It is called
// anew for each message, so that waits that an earlier message has ended cost nothing.
func (s *scanner) waitersFor(key []byte, slot int, offset int64) []*Waiter {
	s.candidates = s.candidates[:0]
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	for w := s.hub.waiters[string(key)]; w != nil; w = w.older {
		if offset >= w.from.at(slot) {
			s.candidates = append(s.candidates, w)
		}
	}
	return s.candidates
}

// tryMatch runs w's matcher on one message, and ends the wait on a match or a failure. The
// message comes as a slice of one, which saves allocating the matcher's request.
func (s *scanner) tryMatch(message []broker.Message, w *Waiter) {
	select {
	case <-w.done:
		return
	default:
	}
	h := s.hub
	// Ignore a reply that was written too late. Until the deadline has passed here too, its
	// timestamp doesn't matter, since the sender's clock may be ahead.
	if !w.deadline.IsZero() && message[0].Time.After(w.deadline) && time.Now().After(w.deadline) {
		h.mu.Lock()
		defer h.mu.Unlock()
		w.fixedCursor = w.cursor() // so that a wait resumed with a later deadline finds it
		return
	}
	var (
		hit matchers.Hit
		err error
	)
	if w.matcher != nil {
		var hits []matchers.Hit
		hits, err = w.matcher.Match(h.lifetime, matchers.Request{Messages: message, Args: w.args, First: true})
		if h.lifetime.Err() != nil || err == nil && len(hits) == 0 {
			return
		}
		if err == nil {
			hit = hits[0]
		}
	}
	if hit.Err != nil {
		err = &matchers.Error{Message: message[0], Err: hit.Err}
		if w.skipErrors {
			s.log.Warn("skipping a message", "error", err)
			return
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w.finish(&Reply{footprint.Detach(message[0]), hit.Payload}, err)
}
