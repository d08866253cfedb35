package iggy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// maxPartitions is the server's limit for a new topic.
const maxPartitions = 1000

// CreateTopic implements broker.TopicCreator. It creates the stream too, if that
// is missing. The default is one partition. On Iggy 0.9 the topic is durable,
// unless Config.Durability is Memory.
func (b *Broker) CreateTopic(ctx context.Context, topic broker.Topic) (err error) {
	switch {
	case topic.Replicas != 0 && topic.Replicas != 1:
		err = fmt.Errorf("%d replicas: %w", topic.Replicas, errors.ErrUnsupported)
	case topic.Partitions < 0 || topic.Partitions > maxPartitions:
		err = fmt.Errorf("%d partitions, want 1 to %d", topic.Partitions, maxPartitions)
	default:
		err = b.pool.Do(ctx, func(conn transport.Conn) error { return b.createIfMissing(ctx, conn, topic) })
	}
	if err != nil {
		return fmt.Errorf("create topic %q: %w", topic.Name, err)
	}
	return nil
}

// createIfMissing creates the topic, and the stream only if that turns out to be missing. Each of
// those steps needs a wider right than the one before.
func (b *Broker) createIfMissing(ctx context.Context, conn transport.Conn, topic broker.Topic) error {
	if _, err := conn.Topic(ctx, topic.Name); !errors.Is(err, broker.ErrUnknownTopic) {
		return err
	}
	partitions, durable := uint32(max(topic.Partitions, 1)), b.cfg.Durability != Memory
	if err := conn.CreateTopic(ctx, topic.Name, partitions, durable); !errors.Is(err, broker.ErrUnknownTopic) {
		return err
	}
	if err := conn.CreateStream(ctx); err != nil {
		return fmt.Errorf("create stream %q: %w", b.cfg.Stream, err)
	}
	return conn.CreateTopic(ctx, topic.Name, partitions, durable)
}

// Topics implements broker.TopicLister.
func (b *Broker) Topics(ctx context.Context) (names []string, err error) {
	err = b.pool.Do(ctx, func(conn transport.Conn) error {
		names, err = conn.Topics(ctx)
		return err
	})
	if err != nil && !errors.Is(err, broker.ErrUnknownTopic) { // a stream that doesn't exist yet has no topics
		return nil, fmt.Errorf("list topics: %w", err)
	}
	slices.Sort(names)
	return names, nil
}

// eachTopic calls visit for each of the named topics that exists.
func (b *Broker) eachTopic(ctx context.Context, names []string, visit func(transport.Conn, string, topicInfo) error) error {
	return b.pool.Do(ctx, func(conn transport.Conn) error {
		for _, name := range names {
			topic, err := b.describeTopic(ctx, conn, name)
			if err == nil {
				err = visit(conn, name, topic)
			}
			if err != nil && !errors.Is(err, broker.ErrUnknownTopic) {
				return fmt.Errorf("look up %q: %w", name, err)
			}
		}
		return nil
	})
}

// eachPartition calls visit for each partition of the named topics that exist.
func (b *Broker) eachPartition(
	ctx context.Context, topics []string, visit func(transport.Conn, broker.Partition, broker.Bounds) error,
) error {
	return b.eachTopic(ctx, topics, func(conn transport.Conn, name string, topic topicInfo) error {
		for id, bounds := range topic.Partitions {
			if err := visit(conn, broker.Partition{Topic: name, ID: int32(id)}, bounds); err != nil {
				return err
			}
		}
		return nil
	})
}

// topicsOf returns the topics of a map's keys, sorted and without repeats.
func topicsOf[V any](byPartition map[broker.Partition]V) (topics []string) {
	for p := range byPartition {
		topics = append(topics, p.Topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Bounds implements broker.Broker. It leaves out each log's epoch, which would take a request for each
// partition.
func (b *Broker) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	all := map[broker.Partition]broker.Bounds{}
	err := b.eachPartition(ctx, topics, func(conn transport.Conn, p broker.Partition, bounds broker.Bounds) (err error) {
		bounds.First, err = b.oldestOffset(ctx, conn, p, bounds)
		all[p] = bounds
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// OffsetsAt implements broker.Broker.
func (b *Broker) OffsetsAt(ctx context.Context, t time.Time, topics ...string) (broker.Offsets, error) {
	offsets, micros := broker.Offsets{}, t.Add(time.Microsecond-1).UnixMicro()
	err := b.eachPartition(ctx, topics, func(conn transport.Conn, p broker.Partition, bounds broker.Bounds) (err error) {
		offsets[p], err = searchByTime(ctx, conn, p, bounds.End, micros)
		return err
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}
