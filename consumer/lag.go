package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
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
	tracks := c.committer.live()
	held := extents{}
	for _, t := range tracks {
		held[t.lease.Partition] = broker.Bounds{}
	}
	// The positions come first, so that none lies past its end.
	nexts := make([]int64, len(tracks))
	for i, t := range tracks {
		unfinished, _ := t.unfinished()
		nexts[i] = unfinished.from
	}
	bounds, err := c.broker.Bounds(ctx, held.topics()...)
	if err != nil {
		return nil, fmt.Errorf("lag: %w", err)
	}
	lags := make([]PartitionLag, len(tracks))
	for i, t := range tracks {
		ends := bounds[t.lease.Partition]
		if checkpoint.Remade(t.lease.Log(), ends.Log) {
			nexts[i] = 0
		}
		lags[i] = lagAt(t.lease.Partition, ends, nexts[i])
	}
	slices.SortFunc(lags, func(a, b PartitionLag) int { return a.Partition.Compare(b.Partition) })
	return lags, nil
}

func lagAt(p broker.Partition, ends broker.Bounds, next int64) PartitionLag {
	written := ends.End + ends.Held
	if next > written {
		next = ends.First // the position is from a log that was lost, and reading starts over
	}
	lag := written - max(next, ends.First)
	return PartitionLag{Partition: p, End: ends.End, Lag: lag, Held: min(ends.Held, lag), Gone: max(ends.First-next, 0)}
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
	topics, err := discovery.Topics(ctx, b, sub)
	if err != nil {
		return nil, nil, err
	}
	// The offsets come first, so that none lies past its end.
	stored, err := b.Committed(ctx, cfg.Group, topics...)
	if err != nil {
		return nil, nil, err
	}
	bounds, err := discovery.Bounds(ctx, b, sub)
	if missing := discovery.Missing(sub, bounds); err == nil && len(missing) > 0 {
		err = fmt.Errorf("%w: %q", broker.ErrUnknownTopic, missing)
	}
	return bounds, stored, err
}
