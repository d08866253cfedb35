package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
)

// Advance commits offsets for a group without joining it, and returns the group's
// offsets on those partitions. It only moves forward: an earlier offset changes nothing.
// While the group has members, the error is broker.ErrGroupActive.
func Advance(ctx context.Context, b broker.Broker, group string, next broker.Offsets) (broker.Offsets, error) {
	if len(next) == 0 {
		return broker.Offsets{}, nil
	}
	cfg := Config{Group: group}
	for p := range next {
		cfg.Topics = append(cfg.Topics, p.Topic)
	}
	bounds, stored, err := readGroupOffsets(ctx, b, cfg)
	if err != nil {
		return nil, fmt.Errorf("commit: %w", err)
	}
	moved := broker.Offsets{}
	for p, offset := range next {
		switch ends, exists := bounds[p]; {
		case !exists:
			return nil, fmt.Errorf("commit %s: %w", p, broker.ErrUnknownPartition)
		case offset > ends.End:
			return nil, fmt.Errorf("commit %s: offset %d is past the end, %d", p, offset, ends.End)
		}
		moved[p] = max(offset, stored[p])
	}
	if err := b.Commit(ctx, group, moved); err != nil {
		return nil, err
	}
	return moved, nil
}

// readGroupOffsets returns the bounds of cfg's partitions, and its group's committed offsets.
func readGroupOffsets(ctx context.Context, b broker.Broker, cfg Config) (partitionBounds, broker.Offsets, error) {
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
	// Read the offsets before the bounds, or a commit in between could lie past the end.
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
