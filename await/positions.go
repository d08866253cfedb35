package await

import (
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// A perSlot holds a value for each partition, indexed by the partition's slot. Slots past
// its length have the zero value. Many waiters share one, so a snapshot is never changed.
type perSlot[T comparable] []T

func (s perSlot[T]) at(slot int) (value T) {
	if slot < len(s) {
		return s[slot]
	}
	return value
}

// with returns a copy that has value in the slot.
func (s perSlot[T]) with(slot int, value T) perSlot[T] {
	changed := copyOnWrite[T]{live: slices.Clone(s)}
	changed.set(slot, value)
	return changed.live
}

// slotOffsets holds an offset for each partition.
type slotOffsets = perSlot[int64]

// A copyOnWrite is a perSlot that can change. All snapshots between two changes share one
// copy, so registering a wait usually copies nothing.
type copyOnWrite[T comparable] struct{ live, shared perSlot[T] }

func (c *copyOnWrite[T]) set(slot int, value T) {
	if c.live.at(slot) == value {
		return
	}
	c.live = append(c.live, make([]T, max(slot+1-len(c.live), 0))...)
	c.live[slot], c.shared = value, nil
}

func (c *copyOnWrite[T]) snapshot() perSlot[T] {
	if c.shared == nil {
		c.shared = slices.Clone(c.live)
	}
	return c.shared
}

// positions is how far the hub has read each partition. It numbers the partitions as they
// appear, and calls that number a slot, so that a waiter needs a slice and not a map.
// Only the scanner changes it, under Hub.mu.
type positions struct {
	slots      map[broker.Partition]int
	partitions []broker.Partition // by slot
	leases     []*broker.Lease    // by slot: the newest, or nil

	next     copyOnWrite[int64]      // the next offset to scan
	furthest copyOnWrite[int64]      // the furthest fetched, where new waits start; ahead of next during a replay
	logs     copyOnWrite[broker.Log] // the log that these offsets and those of all active waiters belong to
}

// slot returns the partition's slot, and gives it one if it is new.
func (p *positions) slot(partition broker.Partition) int {
	slot, known := p.slots[partition]
	if !known {
		slot = len(p.partitions)
		p.slots[partition], p.partitions, p.leases = slot, append(p.partitions, partition), append(p.leases, nil)
	}
	return slot
}

func (p *positions) extendFurthest(slot int, next int64) {
	p.furthest.set(slot, max(next, p.furthest.live.at(slot)))
}

// maxOf returns, for each partition, the greater of its offsets in a and b, with its log.
func (p *positions) maxOf(a, b slotOffsets, logs perSlot[broker.Log]) broker.Positions {
	positions := make(broker.Positions, len(p.partitions))
	for slot, partition := range p.partitions {
		positions[partition] = broker.Position{Offset: max(a.at(slot), b.at(slot)), Log: logs.at(slot)}
	}
	return positions
}
