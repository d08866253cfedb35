package await

import (
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
)

// activateResumed activates the waits that came with a cursor, and seeks back to the oldest
// of those cursors. Reading from there to the end of the log is called a replay.
func (s *scanner) activateResumed() error {
	h := s.hub
	h.mu.Lock()
	// Take only the waits that are here now. A later cursor could lie past the bounds that
	// are read below, and would look as if its log had been lost.
	waiters := slices.Collect(maps.Keys(h.resuming))
	var cursors []broker.Positions
	for _, w := range waiters {
		cursors = append(cursors, w.fixedCursor)
	}
	if len(waiters) == 0 {
		h.mu.Unlock()
		return nil
	}
	// Locate the hub's own position too: the log may have changed without the reader noticing yet.
	own := h.positions.maxOf(h.positions.furthest.live, nil, h.positions.logs.live)
	h.mu.Unlock()
	bounds, err := discovery.Bounds(h.lifetime, s.broker, s.sub)
	if err != nil {
		return err
	}
	found, err := s.locate(bounds, append(cursors, own))
	if err != nil {
		return err
	}

	h.mu.Lock()
	before := h.positions.next.snapshot()
	s.raiseStarts(before)
	for p, ends := range bounds {
		slot, at := h.positions.slot(p), found.lookup(p, own[p], ends)
		h.setLog(slot, at.Log)
		if at.Offset < own[p].Offset {
			h.truncate(slot, at.Offset)
		}
	}
	missed := map[broker.Partition]*broker.GapError{}
	for _, w := range waiters {
		if !w.finished {
			s.activate(w, bounds, found, missed)
		}
	}
	for _, gap := range missed {
		s.recordGap(gap)
	}
	s.replayEnds = broker.Offsets{}
	for p, ends := range bounds {
		if max(h.positions.next.live.at(h.positions.slot(p)), ends.First) < ends.End {
			s.replayEnds[p] = ends.End
		}
	}
	moved := !slices.Equal(before, h.positions.next.live)
	h.mu.Unlock()
	if moved {
		s.closeFetcher() // the next step subscribes at the new positions
	}
	return nil
}

// raiseStarts moves each active wait's start up to what has been scanned. It then ignores
// the replay, and its cursor doesn't move back.
func (s *scanner) raiseStarts(scanned slotOffsets) {
	for w := range s.hub.activeWaiters() {
		from := scanned
		for slot, offset := range w.from {
			if offset > scanned.at(slot) {
				from = from.with(slot, offset)
			}
		}
		w.from = from
	}
}

// activate starts one resumed wait, or fails it if messages after its cursor have been deleted.
func (s *scanner) activate(w *Waiter, bounds map[broker.Partition]broker.Bounds, found locations, missed map[broker.Partition]*broker.GapError) {
	p := &s.hub.positions
	from := make(slotOffsets, len(p.partitions))
	for slot, partition := range p.partitions {
		ends, exists := bounds[partition]
		if !exists {
			continue
		}
		at := found.lookup(partition, w.fixedCursor[partition], ends)
		if 0 < ends.Log.Epoch && ends.Log.Epoch < at.Log.Epoch {
			// The server was restored from a backup. Start over: a repeat is safer than a skip.
			at = broker.Position{Offset: ends.First, Log: ends.Log}
		}
		if at.Offset < ends.First {
			gap := &broker.GapError{Partition: partition, From: at.Offset, To: ends.First}
			missed[partition] = widerGap(missed[partition], gap)
			s.failOnGap(w, gap)
		}
		from[slot] = max(at.Offset, ends.First)
		s.hub.setLog(slot, at.Log)
	}
	if w.finished {
		return
	}
	for slot, partition := range p.partitions {
		if _, exists := bounds[partition]; exists {
			p.next.set(slot, min(from[slot], p.next.live.at(slot)))
		}
	}
	delete(s.hub.resuming, w)
	w.from, w.fixedCursor = from, nil
	w.addToHub()
}

// A logVersion is a partition's topic id and epoch, as some cursor recorded them.
type logVersion struct {
	partition broker.Partition
	log       broker.Log
}

// locations has, for each logVersion, where the furthest of its positions lies in today's log.
type locations map[logVersion]broker.Position

// locate asks the broker where the cursors lie now. Many cursors share a few log versions, so
// it asks only about the furthest position of each.
func (s *scanner) locate(bounds map[broker.Partition]broker.Bounds, cursors []broker.Positions) (locations, error) {
	furthest := locations{}
	for _, cursor := range cursors {
		for p, at := range cursor {
			if _, exists := bounds[p]; exists && at.Offset > furthest[logVersion{p, at.Log}].Offset {
				furthest[logVersion{p, at.Log}] = at
			}
		}
	}
	// A request holds one position for each partition, so each further version needs another.
	var requests []broker.Positions
	versions := map[broker.Partition]int{}
	for v, at := range furthest {
		if versions[v.partition] == len(requests) {
			requests = append(requests, broker.Positions{})
		}
		requests[versions[v.partition]][v.partition] = at
		versions[v.partition]++
	}
	for _, request := range requests {
		answers, err := checkpoint.Locate(s.hub.lifetime, s.broker, request)
		if err != nil {
			return nil, err
		}
		for p, at := range answers {
			furthest[logVersion{p, request[p].Log}] = at
		}
	}
	return furthest, nil
}

// lookup returns where a cursor's position lies in the log that has these bounds.
func (l locations) lookup(p broker.Partition, at broker.Position, ends broker.Bounds) broker.Position {
	now, asked := l[logVersion{p, at.Log}]
	now.Offset = min(now.Offset, at.Offset)
	switch {
	case !asked, checkpoint.Remade(now.Log, ends.Log):
		return broker.Position{Log: ends.Log}
	case now.Offset > ends.End+ends.Held: // it has no log id, and can only be from a log that was lost
		return broker.Position{Offset: ends.First, Log: ends.Log}
	}
	return now
}
