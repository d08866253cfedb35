package transport

import (
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// A Topic is what the server knows of one.
type Topic struct {
	// Created is in microseconds. Iggy 0.8 gives a slightly later time once it has restarted.
	Created    int64
	Partitions []broker.Bounds // by ID
	Sizes      []int64         // of each partition's average message, in bytes
	// Options is nil before Iggy 0.9.
	Options *Options
}

// Options say what a topic does with a message before it acknowledges it.
type Options struct{ Writes, Syncs bool }

func newTopic(created int64, partitions int) Topic {
	return Topic{Created: created, Partitions: make([]broker.Bounds, partitions), Sizes: make([]int64, partitions)}
}

// setPartition works out a partition's ends. Its current offset is 0 both when it is empty and with one message.
func (t *Topic) setPartition(id uint32, current, count, bytes uint64) error {
	if int64(id) >= int64(len(t.Partitions)) {
		return fmt.Errorf("%w: partition %d among %d", errMalformed, id, len(t.Partitions))
	}
	if current > 0 || count > 0 {
		end := int64(current) + 1
		t.Partitions[id] = broker.Bounds{First: max(end-int64(count), 0), End: end}
		t.Sizes[id] = int64(bytes / max(count, 1))
	}
	return nil
}

// Bounds returns one partition's ends.
func (t *Topic) Bounds(p broker.Partition) (broker.Bounds, error) {
	if p.ID < 0 || int(p.ID) >= len(t.Partitions) {
		return broker.Bounds{}, fmt.Errorf("%w: %s", broker.ErrUnknownPartition, p)
	}
	return t.Partitions[p.ID], nil
}

// BoundsOf asks for one partition's ends.
func BoundsOf(ctx context.Context, c Conn, p broker.Partition) (broker.Bounds, error) {
	topic, err := c.Topic(ctx, p.Topic)
	if err != nil {
		return broker.Bounds{}, err
	}
	return topic.Bounds(p)
}

// An endCheck is whether a partition's end was too high, as found in an era.
type endCheck struct {
	era     int64
	bounds  broker.Bounds
	tooHigh bool
}

// topic implements Conn.Topic. If a crash has left a new segment with bytes and no index, Iggy 0.8
// counts that segment's first offset as used, but not as a message. Readers would wait for it, so
// it is left out until a message follows.
func (s *Server) topic(ctx context.Context, c link, name string) (Topic, error) {
	era := s.Era()
	topic, err := c.describe(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	if s.next.Store(topic.Options != nil); topic.Options != nil {
		return topic, nil
	}
	for id, bounds := range topic.Partitions {
		if bounds.First == 0 || bounds.First >= bounds.End {
			continue
		}
		p := broker.Partition{Topic: name, ID: int32(id)}
		known, _ := s.ends.Load(p)
		check, ok := known.(endCheck)
		if !ok || c.era() > check.era {
			check = endCheck{era: max(era, c.era()), bounds: bounds}
			if check.tooHigh, err = s.mender(c, p, bounds).endsTooHigh(ctx); err != nil {
				return Topic{}, err
			}
			s.ends.Store(p, check)
		}
		if check.tooHigh && check.bounds.End == bounds.End {
			topic.Partitions[id].End--
			topic.Partitions[id].First--
		}
	}
	return topic, nil
}

// endsTooHigh reports whether the last offset has no message, and the count of messages agrees.
func (m *mender) endsTooHigh(ctx context.Context) (bool, error) {
	if last, err := m.run(ctx, Query{From: m.bounds.End - 1, Count: 1}); err != nil || last.First != nil {
		return false, err
	}
	oldest, err := m.read(ctx, Query{Count: 1})
	return err == nil && oldest.First != nil && oldest.First.Offset < m.bounds.First, err
}
