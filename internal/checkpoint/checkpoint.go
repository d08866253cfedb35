// Package checkpoint reads, stores and checks positions on any broker. A position is an offset together with
// the log that it belongs to. On a broker that isn't a broker.Locator, positions are bare offsets and notes
// aren't kept.
package checkpoint

import (
	"context"
	"maps"

	"github.com/waybill-go/waybill/broker"
)

// Of returns the checkpoint to commit for these offsets, with the log and the note of each lease.
func Of(next map[*broker.Lease]int64) broker.Checkpoint {
	c := broker.Checkpoint{Positions: broker.Positions{}, Notes: map[broker.Partition]string{}}
	for l, offset := range next {
		c.Positions[l.Partition], c.Notes[l.Partition] = broker.Position{Offset: offset, Log: l.Log()}, l.Note()
	}
	return c
}

// Read returns what the group has stored for the topics.
func Read(ctx context.Context, b broker.Broker, group string, topics ...string) (broker.Checkpoint, error) {
	if locator, ok := broker.As[broker.Locator](b); ok {
		return locator.Checkpoint(ctx, group, topics...)
	}
	offsets, err := b.Committed(ctx, group, topics...)
	c := broker.Checkpoint{Positions: broker.Positions{}}
	for p, offset := range offsets {
		c.Positions[p] = broker.Position{Offset: offset}
	}
	return c, err
}

// Commit stores c for a group, without being a member of it.
func Commit(ctx context.Context, b broker.Broker, group string, c broker.Checkpoint) error {
	if locator, ok := broker.As[broker.Locator](b); ok {
		return locator.CommitCheckpoint(ctx, group, c)
	}
	return b.Commit(ctx, group, c.Positions.Offsets())
}

// Locate returns where the positions lie in the present logs.
func Locate(ctx context.Context, b broker.Broker, positions broker.Positions) (broker.Positions, error) {
	if locator, ok := broker.As[broker.Locator](b); ok && len(positions) > 0 {
		return locator.Locate(ctx, positions)
	}
	return positions, nil
}

// Within turns offsets into positions in the logs that bounds describes. Where bounds has no epoch, it asks
// the broker for one.
func Within(ctx context.Context, b broker.Broker, bounds map[broker.Partition]broker.Bounds, offsets broker.Offsets) (broker.Positions, error) {
	positions, undated := broker.Positions{}, broker.Positions{}
	for p, offset := range offsets {
		positions[p] = (broker.Position{Offset: offset, Log: bounds[p].Log})
		if offset > 0 && bounds[p].Log.Epoch == 0 {
			undated[p] = positions[p]
		}
	}
	dated, err := Locate(ctx, b, undated)
	maps.Copy(positions, dated)
	return positions, err
}

// Remade reports whether the topic was deleted and created again between two logs: both have an id, and the
// ids differ.
func Remade(a, b broker.Log) bool { return a.ID != b.ID && a.ID != "" && b.ID != "" }

// StartAt makes sub begin at the positions, and any other partition at offset 0.
func StartAt(sub *broker.Subscription, positions broker.Positions) {
	sub.Start, sub.Logs = positions.Offsets(), make(map[broker.Partition]broker.Log, len(positions))
	for p, at := range positions {
		sub.Logs[p] = at.Log
	}
}
