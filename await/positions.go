package await

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// slots holds a value for each partition that the hub has numbered. One that was
// numbered later has the zero value. Waiters share them, so they never change.
type slots[T comparable] []T

func (s slots[T]) at(slot int) (value T) {
	if slot < len(s) {
		return s[slot]
	}
	return value
}

// with returns a copy that has value in the slot.
func (s slots[T]) with(slot int, value T) slots[T] {
	changed := copyOnWrite[T]{live: slices.Clone(s)}
	changed.set(slot, value)
	return changed.live
}

// marks are offsets.
type marks = slots[int64]

// A copyOnWrite hands out one shared copy of its slots until they change again.
type copyOnWrite[T comparable] struct{ live, shared slots[T] }

func (c *copyOnWrite[T]) set(slot int, value T) {
	if c.live.at(slot) == value {
		return
	}
	c.live = append(c.live, make([]T, max(slot+1-len(c.live), 0))...)
	c.live[slot], c.shared = value, nil
}

func (c *copyOnWrite[T]) snapshot() slots[T] {
	if c.shared == nil {
		c.shared = slices.Clone(c.live)
	}
	return c.shared
}

// positions is where the hub's reader stands.
type positions struct {
	slots      map[broker.Partition]int
	partitions []broker.Partition
	leases     []*broker.Lease // the newest of each, or nil

	next    copyOnWrite[int64]      // what the reader judges next
	reached copyOnWrite[int64]      // the furthest it has fetched: far beyond next while it reads again for a resumed wait
	logs    copyOnWrite[broker.Log] // of these offsets, and of every running wait's
}

func (p *positions) slot(partition broker.Partition) int {
	slot, known := p.slots[partition]
	if !known {
		slot = len(p.partitions)
		p.slots[partition], p.partitions, p.leases = slot, append(p.partitions, partition), append(p.leases, nil)
	}
	return slot
}

func (p *positions) reach(slot int, next int64) {
	p.reached.set(slot, max(next, p.reached.live.at(slot)))
}

// of returns, for each partition, the greater of its two marks.
func (p *positions) of(a, b marks, logs slots[broker.Log]) broker.Positions {
	positions := make(broker.Positions, len(p.partitions))
	for slot, partition := range p.partitions {
		positions[partition] = broker.Position{Offset: max(a.at(slot), b.at(slot)), Log: logs.at(slot)}
	}
	return positions
}
