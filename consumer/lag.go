package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
)

// A PartitionLag is how far a group is behind on one partition.
type PartitionLag struct {
	Partition broker.Partition
	// Committed is the group's next offset, or nil if it has stored none.
	Committed *int64
	End       int64
	// Lag is the number of offsets still to read. Holes count too.
	Lag int64
	// Held is the part of Lag that lies past End, behind an open transaction.
	Held int64
	// Gone is the number of offsets that were deleted unread. They aren't part of Lag.
	Gone int64
}

// Lag returns the lag of cfg.Group on each partition that cfg covers, in order.
// It doesn't join the group.
func Lag(ctx context.Context, b broker.Broker, cfg Config) ([]PartitionLag, error) {
	bounds, stored, err := positions(ctx, b, cfg)
	if err != nil {
		return nil, fmt.Errorf("lag: %w", err)
	}
	lags := make([]PartitionLag, 0, len(bounds))
	for _, p := range slices.SortedFunc(maps.Keys(bounds), broker.Partition.Compare) {
		lag := lagAt(p, bounds[p], stored[p])
		if next, ok := stored[p]; ok {
			lag.Committed = &next
		}
		lags = append(lags, lag)
	}
	return lags, nil
}

// Lag returns how far this consumer is behind on the partitions that it has.
// It counts from the first unfinished message, whatever is committed, and leaves Committed nil.
func (c *Consumer) Lag(ctx context.Context) ([]PartitionLag, error) {
	tracks := c.committer.live()
	held := extents{}
	for _, t := range tracks {
		held[t.lease.Partition] = broker.Bounds{}
	}
	bounds, err := c.broker.Bounds(ctx, held.topics()...)
	if err != nil {
		return nil, fmt.Errorf("lag: %w", err)
	}
	lags := make([]PartitionLag, len(tracks))
	for i, t := range tracks {
		unfinished, _ := t.unfinished()
		lags[i] = lagAt(t.lease.Partition, bounds[t.lease.Partition], unfinished.from)
	}
	slices.SortFunc(lags, func(a, b PartitionLag) int { return a.Partition.Compare(b.Partition) })
	return lags, nil
}

func lagAt(p broker.Partition, ends broker.Bounds, next int64) PartitionLag {
	return PartitionLag{Partition: p, End: ends.End, Lag: max(ends.End-max(next, ends.First), 0)}
}

// positions returns the ends of cfg's partitions, and its group's offsets.
func positions(ctx context.Context, b broker.Broker, cfg Config) (extents, broker.Offsets, error) {
	if cfg.Group == "" {
		return nil, nil, errors.New("no group")
	}
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, nil, err
	}
	sub, err := cfg.subscription()
	if err != nil {
		return nil, nil, err
	}
	found, err := discovery.Bounds(ctx, b, sub)
	if err != nil {
		return nil, nil, err
	}
	bounds := extents(found)
	if missing := discovery.Missing(sub, bounds); len(missing) > 0 {
		return nil, nil, fmt.Errorf("%w: %q", broker.ErrUnknownTopic, missing)
	}
	stored, err := b.Committed(ctx, cfg.Group, bounds.topics()...)
	return bounds, stored, err
}
