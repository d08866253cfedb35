package iggy

import (
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// Committed implements broker.Broker.
func (b *Broker) Committed(ctx context.Context, group string, topics ...string) (broker.Offsets, error) {
	offsets := broker.Offsets{}
	err := b.eachGroupStore(ctx, group, topics, func(store *groupStore, topic topicInfo) error {
		return store.eachOffset(ctx, topic, func(p broker.Partition, next int64) error {
			offsets[p] = next
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return offsets, nil
}

// Checkpoint implements broker.Locator. Deleting or purging a topic erases its stored offsets, so a
// stored offset always belongs to the present log.
func (b *Broker) Checkpoint(ctx context.Context, group string, topics ...string) (broker.Checkpoint, error) {
	checkpoint := broker.Checkpoint{Positions: broker.Positions{}, Notes: map[broker.Partition]string{}}
	err := b.eachGroupStore(ctx, group, topics, func(store *groupStore, topic topicInfo) error {
		err := store.eachOffset(ctx, topic, func(p broker.Partition, next int64) error {
			position, _, err := locate(ctx, store.conn, p, topic.id, broker.Position{Offset: next})
			if err == nil {
				checkpoint.Positions[p] = position
			}
			return err
		})
		if err != nil {
			return err
		}
		err = store.loadMarks(ctx)
		for id := range int32(len(topic.Partitions)) {
			if note := store.noteOf(id); note != "" {
				checkpoint.Notes[store.partition(id)] = note
			}
		}
		return err
	})
	if err != nil {
		return broker.Checkpoint{}, err
	}
	return checkpoint, nil
}

// eachGroupStore calls visit with the group's store on each of the topics that exists.
func (b *Broker) eachGroupStore(ctx context.Context, group string, topics []string, visit func(*groupStore, topicInfo) error) error {
	consumer, err := b.consumerFor(group)
	if err != nil {
		return err
	}
	err = b.eachTopic(ctx, topics, func(conn transport.Conn, name string, topic topicInfo) error {
		return visit(newGroupStore(conn, consumer, name), topic)
	})
	if err != nil {
		return fmt.Errorf("read offsets of group %q: %w", group, err)
	}
	return nil
}

// eachOffset calls visit for each partition that has a stored offset.
func (g *groupStore) eachOffset(ctx context.Context, topic topicInfo, visit func(broker.Partition, int64) error) error {
	for id, bounds := range topic.Partitions {
		p := g.partition(int32(id))
		next, stored, err := g.nextOffset(ctx, p.ID)
		if next > bounds.End && err == nil {
			// Either it was committed just now, or a crash has emptied the partition.
			bounds, err = transport.BoundsOf(ctx, g.conn, p)
		}
		if stored && err == nil {
			err = visit(p, min(next, bounds.End))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Commit implements broker.Broker. It leaves the notes as they are.
func (b *Broker) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	positions := make(broker.Positions, len(offsets))
	for p, offset := range offsets {
		positions[p] = broker.Position{Offset: offset}
	}
	return b.CommitCheckpoint(ctx, group, broker.Checkpoint{Positions: positions})
}

// CommitCheckpoint implements broker.Locator. It stores the positions whose log still exists, and
// fails with ErrRevoked if there are others. A partition without an entry in Notes keeps its note. If
// a Single group's reader has died, it waits for that reader's session timeout.
func (b *Broker) CommitCheckpoint(ctx context.Context, group string, checkpoint broker.Checkpoint) error {
	consumer, err := b.consumerFor(group)
	if err != nil {
		return err
	}
	if err := b.commitFromOutside(ctx, consumer, checkpoint); err != nil {
		return fmt.Errorf("commit for group %q: %w", group, err)
	}
	return nil
}
