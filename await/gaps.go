package await

import (
	"iter"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// This file handles deleted messages, truncated logs and recreated topics. Its callers hold hub.mu.

// activeWaiters yields the waiters in h.waiters. The loop's body may finish them.
func (h *Hub) activeWaiters() iter.Seq[*Waiter] {
	return func(yield func(*Waiter) bool) {
		for _, w := range h.waiters {
			for w != nil {
				older := w.older
				if !yield(w) {
					return
				}
				w = older
			}
		}
	}
}

// applyLeasesAndGaps applies a fetch's new leases and gaps in the order in which they happened:
// first the gaps of earlier leases, and then each new lease followed by its own gaps.
func (s *scanner) applyLeasesAndGaps(fetched broker.Fetched) {
	handleGaps := func(include func(*broker.Lease) bool) {
		for _, gap := range fetched.Gaps {
			if include(gap.Lease) {
				s.handleGap(gap)
			}
		}
	}
	handleGaps(func(l *broker.Lease) bool { return !slices.Contains(fetched.Granted, l) })
	for _, lease := range fetched.Granted {
		s.hub.addLease(lease)
		handleGaps(func(l *broker.Lease) bool { return l == lease })
	}
}

// handleGap fails the waits that needed an offset in the gap, and moves the positions past it.
func (s *scanner) handleGap(gap broker.Gap) {
	h := s.hub
	slot := h.positions.slot(gap.Lease.Partition)
	next := h.positions.next.live.at(slot)
	if gap.Unread(next) != nil {
		// During a replay the hub has already scanned beyond next, so the gap may affect
		// only the resumed waits. Record the widest range that anyone missed.
		widest := gap.Unread(h.positions.furthest.live.at(slot))
		for w := range h.activeWaiters() {
			if missed := gap.Unread(max(next, w.from.at(slot))); missed != nil {
				widest = widerGap(widest, missed)
				s.failOnGap(w, missed)
			}
		}
		s.recordGap(widest)
	}
	if gap.Lease.Revoked() {
		h.truncate(slot, gap.From)
		return
	}
	h.positions.next.set(slot, gap.To)
	h.positions.extendFurthest(slot, gap.To)
}

// widerGap returns the gap that starts earlier. a may be nil.
func widerGap(a, b *broker.GapError) *broker.GapError {
	if a == nil || b.From < a.From {
		return b
	}
	return a
}

func (s *scanner) failOnGap(w *Waiter, missed *broker.GapError) {
	if !s.acceptGap {
		w.finish(nil, missed)
	}
}

func (s *scanner) recordGap(missed *broker.GapError) {
	if missed != nil {
		s.hub.monitor.RecordGap(s.log, missed, s.acceptGap)
	}
}

// addLease starts reading under a new lease. If that starts before the hub's position, the
// log was truncated or recreated.
func (h *Hub) addLease(lease *broker.Lease) {
	slot := h.positions.slot(lease.Partition)
	h.positions.leases[slot] = lease
	h.setLog(slot, lease.Log())
	if lease.Start < h.positions.next.live.at(slot) {
		h.truncate(slot, lease.Start)
	}
	h.positions.next.set(slot, lease.Start)
	h.positions.extendFurthest(slot, lease.Start)
}

// setLog records which log a partition's offsets belong to. If the topic was recreated, all
// its partitions start again at offset 0.
func (h *Hub) setLog(slot int, log broker.Log) {
	p := &h.positions
	if checkpoint.Remade(p.logs.live.at(slot), log) {
		for other, partition := range p.partitions {
			if partition.Topic == p.partitions[slot].Topic && checkpoint.Remade(p.logs.live.at(other), log) {
				h.truncate(other, 0)
				p.logs.set(other, broker.Log{ID: log.ID})
			}
		}
	}
	// During a replay the lease has an old epoch. Keep the newer one, which the cursors of
	// the waits further on need.
	log.Epoch = max(log.Epoch, p.logs.live.at(slot).Epoch)
	p.logs.set(slot, log)
}

// truncate moves the hub and every waiter back to first, because the log reuses the offsets
// from there on. Otherwise they would skip the new messages as already seen.
func (h *Hub) truncate(slot int, first int64) {
	h.positions.next.set(slot, min(first, h.positions.next.live.at(slot)))
	h.positions.furthest.set(slot, min(first, h.positions.furthest.live.at(slot)))
	for w := range h.activeWaiters() {
		if w.from.at(slot) > first {
			w.from = w.from.with(slot, first)
		}
	}
}
