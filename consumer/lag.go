package consumer

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// A PartitionLag is how far a group is behind on one partition.
type PartitionLag struct {
	Partition broker.Partition
	// Committed is the group's next offset, or nil if it has stored none.
	Committed *int64
	End       int64
	// Lag is the number of offsets still to read, including those without a message,
	// such as transaction markers.
	Lag int64
	// Held is the part of Lag that lies past End, behind an open transaction.
	Held int64
	// Gone is the number of offsets that were deleted unread. They aren't part of Lag.
	Gone int64
}

// Lag returns the lag of cfg.Group on each partition that cfg covers, in order.
// It doesn't join the group.
func Lag(ctx context.Context, b broker.Broker, cfg Config) ([]PartitionLag, error) {
	bounds, stored, err := readGroupOffsets(ctx, b, cfg)
	if err != nil {
		return nil, fmt.Errorf("lag: %w", err)
	}
	lags := make([]PartitionLag, 0, len(bounds))
	for _, p := range slices.SortedFunc(maps.Keys(bounds), broker.Partition.Compare) {
		lag := lagAt(p, bounds[p], bounds[p].First)
		if next, ok := stored[p]; ok {
			lag = lagAt(p, bounds[p], next)
			lag.Committed = &next
		}
		lags = append(lags, lag)
	}
	return lags, nil
}

// Lag returns how far this consumer is behind on the partitions that it has.
// It counts from the first unfinished message, whatever is committed, and leaves Committed nil.
func (c *Consumer) Lag(ctx context.Context) ([]PartitionLag, error) {
	owned := c.committer.live()
	partitions := partitionBounds{}
	for _, ps := range owned {
		partitions[ps.lease.Partition] = broker.Bounds{}
	}
	// Read the positions before the bounds, or one could move past the end in between.
	nexts := make([]int64, len(owned))
	for i, ps := range owned {
		unfinished, _ := ps.unfinished()
		nexts[i] = unfinished.from
	}
	bounds, err := c.broker.Bounds(ctx, partitions.topics()...)
	if err != nil {
		return nil, fmt.Errorf("lag: %w", err)
	}
	lags := make([]PartitionLag, len(owned))
	for i, ps := range owned {
		ends := bounds[ps.lease.Partition]
		if checkpoint.Remade(ps.lease.Log(), ends.Log) {
			nexts[i] = 0
		}
		lags[i] = lagAt(ps.lease.Partition, ends, nexts[i])
	}
	slices.SortFunc(lags, func(a, b PartitionLag) int { return a.Partition.Compare(b.Partition) })
	return lags, nil
}

// lagAt returns the lag of a reader whose next offset is next.
func lagAt(p broker.Partition, ends broker.Bounds, next int64) PartitionLag {
	written := ends.End + ends.Held
	if next > written {
		next = ends.First // the position is from a log that was lost, and reading starts over
	}
	lag := written - max(next, ends.First)
	return PartitionLag{Partition: p, End: ends.End, Lag: lag, Held: min(ends.Held, lag), Gone: max(ends.First-next, 0)}
}
