package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A Start is a place to start reading, for Config.From. It applies to each
// partition, or to Config.Partition alone.
type Start interface {
	resolve(ctx context.Context, b broker.Broker, bounds partitionBounds) (broker.Offsets, error)
}

// FromFirst starts at the oldest message kept.
func FromFirst() Start { return fromBounds(func(b broker.Bounds) int64 { return b.First }) }

// FromOffset starts at an offset, or at the end of a partition that is shorter.
// If it has been deleted, that is a gap. 0 stands for the oldest message kept.
func FromOffset(offset int64) Start {
	if offset <= 0 {
		return FromFirst()
	}
	return fromBounds(func(b broker.Bounds) int64 { return min(offset, b.End) })
}

// FromTime starts at the first message at or after t.
func FromTime(t time.Time) Start { return fromTime(t) }

var fromEnd = fromBounds(func(b broker.Bounds) int64 { return b.End })

// fromBounds is a Start that follows from a partition's bounds alone.
type fromBounds func(broker.Bounds) int64

func (f fromBounds) resolve(_ context.Context, _ broker.Broker, bounds partitionBounds) (broker.Offsets, error) {
	starts := broker.Offsets{}
	for p, b := range bounds {
		starts[p] = f(b)
	}
	return starts, nil
}

type fromTime time.Time

func (f fromTime) resolve(ctx context.Context, b broker.Broker, bounds partitionBounds) (broker.Offsets, error) {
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
