package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
)

// A Start is a place to start reading, for Config.From. It applies to each
// partition, or to Config.Partition alone.
type Start interface {
	resolve(ctx context.Context, b broker.Broker, bounds extents) (broker.Offsets, error)
}

// FromFirst starts at the oldest message kept.
func FromFirst() Start { return FromOffset(0) }

// FromOffset starts at an offset, or at the nearer end of a partition that doesn't have it.
func FromOffset(offset int64) Start {
	return fromBounds(func(broker.Bounds) int64 { return offset })
}

// FromTime starts at the first message at or after t.
func FromTime(t time.Time) Start { return fromTime(t) }

type fromBounds func(broker.Bounds) int64

func (f fromBounds) resolve(_ context.Context, _ broker.Broker, bounds extents) (broker.Offsets, error) {
	starts := broker.Offsets{}
	for p, b := range bounds {
		starts[p] = min(max(f(b), b.First), b.End)
	}
	return starts, nil
}

type fromTime time.Time

func (f fromTime) resolve(ctx context.Context, b broker.Broker, bounds extents) (broker.Offsets, error) {
	return b.OffsetsAt(ctx, time.Time(f), bounds.topics()...)
}

// checkPartition refuses a partition that its topic doesn't have. A missing topic may yet be created.
func (c *Consumer) checkPartition(ctx context.Context) error {
	for _, p := range c.sub.Partitions {
		all, err := c.broker.Bounds(ctx, p.Topic)
		if err != nil {
			return err
		}
		if _, exists := all[p]; !exists && len(all) > 0 {
			return fmt.Errorf("%w: %d, as topic %q has %d", broker.ErrUnknownPartition, p.ID, p.Topic, len(all))
		}
	}
	return nil
}

// resolveStart turns the settings into numbers, so that nothing sent after Open is skipped.
// unsaved is true if they are the group's first position, and it couldn't be stored from outside.
func (c *Consumer) resolveStart(ctx context.Context, bounds extents) (starts broker.Offsets, unsaved bool, err error) {
	if c.cfg.From != nil {
		starts, err = c.cfg.From.resolve(ctx, c.broker, bounds)
		return starts, false, err
	}
	// A member is told its stored offsets when it joins.
	if c.cfg.Group != "" && (c.sub.Group == "" || c.cfg.Reset == Latest) {
		// A group with any position has started before, so a partition without one is newer than that.
		if stored, err := c.stored(ctx, bounds); err != nil || len(stored) > 0 {
			return stored, false, err
		}
	}
	if c.cfg.Reset == Earliest {
		return nil, false, nil
	}
	if starts, err = FromLast(0).resolve(ctx, c.broker, bounds); err != nil || c.cfg.Commit == None {
		return starts, false, err
	}
	if len(starts) == 0 {
		return starts, true, nil // a server stores no offset for a topic that it doesn't have
	}
	if err = c.broker.Commit(ctx, c.cfg.Group, starts); errors.Is(err, broker.ErrGroupActive) {
		return starts, true, nil
	}
	return starts, false, err
}

// saveStart is the last try to store the start, for a consumer that has left its
// group without ever having had a partition.
func (c *Consumer) saveStart(ctx context.Context) error {
	bounds, err := discovery.Bounds(ctx, c.broker, c.sub)
	if err != nil || len(bounds) == 0 {
		return cmp.Or(err, broker.ErrUnknownTopic)
	}
	if stored, err := c.stored(ctx, bounds); err != nil || len(stored) > 0 {
		return err
	}
	starts := broker.Offsets{}
	for p, b := range bounds {
		starts[p] = max(c.sub.Start[p], b.First)
	}
	return c.broker.Commit(ctx, c.cfg.Group, starts)
}

// stored returns the group's offsets on the partitions that the consumer covers.
func (c *Consumer) stored(ctx context.Context, bounds extents) (broker.Offsets, error) {
	stored, err := c.broker.Committed(ctx, c.cfg.Group, bounds.topics()...)
	maps.DeleteFunc(stored, func(p broker.Partition, _ int64) bool { return !discovery.Covers(c.sub, p) })
	return stored, err
}
