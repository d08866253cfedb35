package await

import (
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
)

// takeUpResumed lets the waits that came with a cursor join the others, and
// moves the reader back to the oldest of their cursors.
func (s *scanner) takeUpResumed() error {
	h := s.hub
	h.mu.Lock()
	// Only these: a cursor that comes later may be newer than the ends asked for below.
	waiters := slices.Collect(maps.Keys(h.resuming))
	var cursors []broker.Positions
	for _, w := range waiters {
		cursors = append(cursors, w.saved)
	}
	if len(waiters) == 0 {
		h.mu.Unlock()
		return nil
	}
	// The log may have changed under the hub too, and its reader not have told yet.
	own := h.positions.of(h.positions.reached.live, nil, h.positions.logs.live)
	h.mu.Unlock()
	bounds, err := discovery.Bounds(h.life, s.broker, s.sub)
	if err != nil {
		return err
	}
	found, err := s.locate(bounds, append(cursors, own))
	if err != nil {
		return err
	}

	h.mu.Lock()
	before := h.positions.next.snapshot()
	s.keepJudged(before)
	for p, ends := range bounds {
		slot, at := h.positions.slot(p), found.locate(p, own[p], ends)
		if h.follow(slot, at.Log); at.Offset < own[p].Offset {
			h.cut(slot, at.Offset)
		}
	}
	missed := map[broker.Partition]*broker.GapError{}
	for _, w := range waiters {
		if !w.finished {
			s.takeUp(w, bounds, found, missed)
		}
	}
	for _, gap := range missed {
		s.report(gap)
	}
	s.pass = broker.Offsets{}
	for p, ends := range bounds {
		if max(h.positions.next.live.at(h.positions.slot(p)), ends.First) < ends.End {
			s.pass[p] = ends.End
		}
	}
	moved := !slices.Equal(before, h.positions.next.live)
	h.mu.Unlock()
	if moved {
		s.close()
	}
	return nil
}

// keepJudged starts each running wait at judged, so that reading again neither repeats nor loses anything for it.
func (s *scanner) keepJudged(judged marks) {
	for w := range s.hub.running() {
		from := judged
		for slot, offset := range w.from {
			if offset > judged.at(slot) {
				from = from.with(slot, offset)
			}
		}
		w.from = from
	}
}

// takeUp starts one resumed wait, or ends it if messages behind its cursor are gone.
func (s *scanner) takeUp(w *Waiter, bounds map[broker.Partition]broker.Bounds, found located, missed map[broker.Partition]*broker.GapError) {
	p := &s.hub.positions
	from := make(marks, len(p.partitions))
	for slot, partition := range p.partitions {
		ends, exists := bounds[partition]
		if !exists {
			continue
		}
		at := found.locate(partition, w.saved[partition], ends)
		if 0 < ends.Log.Epoch && ends.Log.Epoch < at.Log.Epoch {
			at = broker.Position{Offset: ends.First, Log: ends.Log} // the server was restored from a backup: repeat, never skip
		}
		if at.Offset < ends.First {
			gap := &broker.GapError{Partition: partition, From: at.Offset, To: ends.First}
			missed[partition] = wider(missed[partition], gap)
			s.refuse(w, gap)
		}
		from[slot] = max(at.Offset, ends.First)
		s.hub.follow(slot, at.Log)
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
	w.from, w.saved = from, nil
	w.link()
}

// A version is a partition's log as some cursor knew it.
type version struct {
	partition broker.Partition
	log       broker.Log
}

// located has, for each version, where the furthest of its positions lies now.
type located map[version]broker.Position

// locate asks once for each version, as many cursors share few.
func (s *scanner) locate(bounds map[broker.Partition]broker.Bounds, cursors []broker.Positions) (located, error) {
	furthest := located{}
	for _, cursor := range cursors {
		for p, at := range cursor {
			if _, exists := bounds[p]; exists && at.Offset > furthest[version{p, at.Log}].Offset {
				furthest[version{p, at.Log}] = at
			}
		}
	}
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
		answers, err := checkpoint.Locate(s.hub.life, s.broker, request)
		if err != nil {
			return nil, err
		}
		for p, at := range answers {
			furthest[version{p, request[p].Log}] = at
		}
	}
	return furthest, nil
}

// locate returns where a position lies in the log that has these ends.
func (l located) locate(p broker.Partition, at broker.Position, ends broker.Bounds) broker.Position {
	now, asked := l[version{p, at.Log}]
	switch now.Offset = min(now.Offset, at.Offset); {
	case !asked, checkpoint.Remade(now.Log, ends.Log):
		return broker.Position{Log: ends.Log}
	case now.Offset > ends.End+ends.Held: // it is from a log that has been lost, and names none
		return broker.Position{Offset: ends.First, Log: ends.Log}
	}
	return now
}
