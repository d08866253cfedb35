// Package discovery finds the partitions that a subscription covers, and what the broker says of a topic.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// Check returns an error for a subscription that broker.Subscription doesn't allow.
func Check(sub broker.Subscription) error {
	kinds := min(len(sub.Topics), 1) + min(len(sub.Partitions), 1)
	if sub.Pattern != nil {
		kinds++
	}
	switch {
	case kinds != 1:
		return errors.New("subscribe: name topics, a pattern or partitions, and only one of them")
	case sub.Group != "" && len(sub.Partitions) > 0:
		return errors.New("subscribe: a group member can't choose its partitions")
	case slices.Contains(sub.Topics, ""):
		return errors.New("subscribe: a topic name is empty")
	}
	return nil
}

// Topics returns the topics that sub names, or those that its pattern matches now.
func Topics(ctx context.Context, b broker.Broker, sub broker.Subscription) ([]string, error) {
	if sub.Pattern == nil {
		return named(sub), nil
	}
	lister, ok := broker.As[broker.TopicLister](b)
	if !ok {
		return nil, fmt.Errorf("topic pattern: %w", errors.ErrUnsupported)
	}
	topics, err := lister.Topics(ctx)
	return slices.DeleteFunc(topics, func(topic string) bool { return !sub.Pattern.MatchString(topic) }), err
}

func named(sub broker.Subscription) []string {
	topics := slices.Clone(sub.Topics)
	for _, p := range sub.Partitions {
		topics = append(topics, p.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Missing returns the topics that sub names and that have no partition in bounds.
func Missing(sub broker.Subscription, bounds map[broker.Partition]broker.Bounds) []string {
	existing := map[string]bool{}
	for p := range bounds {
		existing[p.Topic] = true
	}
	return slices.DeleteFunc(named(sub), func(topic string) bool { return existing[topic] })
}

// Bounds returns the first and end offsets of each partition that sub covers now.
func Bounds(ctx context.Context, b broker.Broker, sub broker.Subscription) (map[broker.Partition]broker.Bounds, error) {
	topics, err := Topics(ctx, b, sub)
	if err != nil {
		return nil, err
	}
	bounds, err := b.Bounds(ctx, topics...)
	maps.DeleteFunc(bounds, func(p broker.Partition, _ broker.Bounds) bool { return !Covers(sub, p) })
	return bounds, err
}

// Covers reports whether sub reads p, given that it reads p's topic.
func Covers(sub broker.Subscription, p broker.Partition) bool {
	return len(sub.Partitions) == 0 || slices.Contains(sub.Partitions, p)
}

// Require returns the bounds of a topic's partitions, or broker.ErrUnknownTopic if it doesn't exist.
func Require(ctx context.Context, b broker.Broker, topic string) (map[broker.Partition]broker.Bounds, error) {
	bounds, err := b.Bounds(ctx, topic)
	if err == nil && len(bounds) == 0 {
		err = fmt.Errorf("%w: %q", broker.ErrUnknownTopic, topic)
	}
	return bounds, err
}

// Compacts reports whether b compacts the topic. The error is errors.ErrUnsupported if b can't tell.
func Compacts(ctx context.Context, b broker.Broker, topic string) (bool, error) {
	type compactor interface {
		Compacts(ctx context.Context, topic string) (bool, error)
	}
	if c, ok := broker.As[compactor](b); ok {
		return c.Compacts(ctx, topic)
	}
	return false, errors.ErrUnsupported
}
