package await

import (
	"iter"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// This file follows logs that lose messages. Its callers hold hub.mu.

// running yields the waiters that are under a key. The loop may finish them.
func (h *Hub) running() iter.Seq[*Waiter] {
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

// takeNews applies a fetch's leases and gaps. Each gap follows its own lease, and comes before the next.
func (s *scanner) takeNews(fetched broker.Fetched) {
	meetGaps := func(of func(*broker.Lease) bool) {
		for _, gap := range fetched.Gaps {
			if of(gap.Lease) {
				s.meet(gap)
			}
		}
	}
	meetGaps(func(l *broker.Lease) bool { return !slices.Contains(fetched.Granted, l) })
	for _, lease := range fetched.Granted {
		s.hub.adopt(lease)
		meetGaps(func(l *broker.Lease) bool { return l == lease })
	}
}

// meet ends the waits that hadn't seen all of a gap, and moves the positions to what follows it.
func (s *scanner) meet(gap broker.Gap) {
	h := s.hub
	slot := h.positions.slot(gap.Lease.Partition)
	next := h.positions.next.live.at(slot)
	if gap.Unread(next) != nil {
		// While the hub reads again, it has seen more than next, and only some waits haven't.
		widest := gap.Unread(h.positions.reached.live.at(slot))
		for w := range h.running() {
			if missed := gap.Unread(max(next, w.from.at(slot))); missed != nil {
				widest = wider(widest, missed)
				s.refuse(w, missed)
			}
		}
		s.report(widest)
	}
	if gap.Lease.Revoked() {
		h.cut(slot, gap.From)
		return
	}
	h.positions.next.set(slot, gap.To)
	h.positions.reach(slot, gap.To)
}

func wider(a, b *broker.GapError) *broker.GapError {
	if a == nil || b.From < a.From {
		return b
	}
	return a
}

func (s *scanner) refuse(w *Waiter, missed *broker.GapError) {
	if !s.acceptGap {
		w.finish(nil, missed)
	}
}

func (s *scanner) report(missed *broker.GapError) {
	if missed != nil {
		s.hub.monitor.RecordGap(s.log, missed, s.acceptGap)
	}
}

// adopt takes a new lease. One that starts before the hub's position is of a log that gives out offsets again.
func (h *Hub) adopt(lease *broker.Lease) {
	slot := h.positions.slot(lease.Partition)
	h.positions.leases[slot] = lease
	if h.follow(slot, lease.Log()); lease.Start < h.positions.next.live.at(slot) {
		h.cut(slot, lease.Start)
	}
	h.positions.next.set(slot, lease.Start)
	h.positions.reach(slot, lease.Start)
}

// follow notes a slot's log. If that is another topic's, all the topic's slots start again.
func (h *Hub) follow(slot int, log broker.Log) {
	p := &h.positions
	if checkpoint.Remade(p.logs.live.at(slot), log) {
		for other, partition := range p.partitions {
			if partition.Topic == p.partitions[slot].Topic && checkpoint.Remade(p.logs.live.at(other), log) {
				h.cut(other, 0)
				p.logs.set(other, broker.Log{ID: log.ID})
			}
		}
	}
	// While the hub reads again, its lease knows less than the waits that stand further on.
	log.Epoch = max(log.Epoch, p.logs.live.at(slot).Epoch)
	p.logs.set(slot, log)
}

// cut handles a partition whose offsets from first on are given out again, so that no waiter takes new messages for old ones.
func (h *Hub) cut(slot int, first int64) {
	h.positions.next.set(slot, min(first, h.positions.next.live.at(slot)))
	h.positions.reached.set(slot, min(first, h.positions.reached.live.at(slot)))
	for w := range h.running() {
		if w.from.at(slot) > first {
			w.from = w.from.with(slot, first)
		}
	}
}
