package transport

import (
	"context"
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// A Topic is the server's description of a topic.
type Topic struct {
	// Created is the creation time in microseconds. Iggy 0.8 gives a slightly later time after a
	// restart.
	Created      int64
	Partitions   []broker.Bounds // indexed by partition ID
	AverageSizes []int64         // each partition's average message size, in bytes
	// Options is nil before Iggy 0.9.
	Options *Options
}

// Options say whether a topic writes a message to disk, and whether it calls fsync, before it
// acknowledges the message.
type Options struct{ Writes, Syncs bool }

func newTopic(created int64, partitions int) Topic {
	return Topic{Created: created, Partitions: make([]broker.Bounds, partitions), AverageSizes: make([]int64, partitions)}
}

// setPartition computes a partition's bounds from its counters. The current offset is 0 both with no
// message and with one, so the count decides.
func (t *Topic) setPartition(id uint32, current, count, bytes uint64) error {
	if int64(id) >= int64(len(t.Partitions)) {
		return fmt.Errorf("%w: partition %d among %d", errMalformed, id, len(t.Partitions))
	}
	if current > 0 || count > 0 {
		end := int64(current) + 1
		t.Partitions[id] = broker.Bounds{First: max(end-int64(count), 0), End: end}
		t.AverageSizes[id] = int64(bytes / max(count, 1))
	}
	return nil
}

// Bounds returns one partition's bounds.
func (t *Topic) Bounds(p broker.Partition) (broker.Bounds, error) {
	if p.ID < 0 || int(p.ID) >= len(t.Partitions) {
		return broker.Bounds{}, fmt.Errorf("%w: %s", broker.ErrUnknownPartition, p)
	}
	return t.Partitions[p.ID], nil
}

// BoundsOf asks the server for one partition's bounds.
func BoundsOf(ctx context.Context, c Conn, p broker.Partition) (broker.Bounds, error) {
	topic, err := c.Topic(ctx, p.Topic)
	if err != nil {
		return broker.Bounds{}, err
	}
	return topic.Bounds(p)
}

// An endCheck is a cached result of endsTooHigh. It holds until the server may have restarted.
type endCheck struct {
	generation int64
	bounds     broker.Bounds
	tooHigh    bool
}

// topicWithRecovery implements Conn.Topic for both transports.
//
// If a crash has left a new segment with bytes but no index entry, Iggy 0.8 counts that segment's
// first offset as used, although it has no message. Readers would wait for that message for ever, so
// the offset is left out of the bounds until a real message follows.
func (s *Server) topicWithRecovery(ctx context.Context, c rawConn, name string) (Topic, error) {
	generation := s.Generation()
	topic, err := c.rawTopic(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	s.isV09.Store(topic.Options != nil)
	if topic.Options != nil {
		return topic, nil
	}
	for id, bounds := range topic.Partitions {
		if bounds.First == 0 || bounds.First >= bounds.End {
			continue
		}
		p := broker.Partition{Topic: name, ID: int32(id)}
		known, _ := s.endChecks.Load(p)
		check, ok := known.(endCheck)
		if !ok || c.generation() > check.generation {
			check = endCheck{generation: max(generation, c.generation()), bounds: bounds}
			if check.tooHigh, err = s.newRecoveryReader(c, p, bounds).endsTooHigh(ctx); err != nil {
				return Topic{}, err
			}
			s.endChecks.Store(p, check)
		}
		if check.tooHigh && check.bounds.End == bounds.End {
			topic.Partitions[id].End--
			topic.Partitions[id].First--
		}
	}
	return topic, nil
}

// endsTooHigh reports whether the last offset has no message, and the partition's message count
// confirms that.
func (r *recoveryReader) endsTooHigh(ctx context.Context) (bool, error) {
	if last, err := r.readContiguous(ctx, Query{From: r.bounds.End - 1, Count: 1}); err != nil || last.First != nil {
		return false, err
	}
	oldest, err := r.readOrHole(ctx, Query{Count: 1})
	return err == nil && oldest.First != nil && oldest.First.Offset < r.bounds.First, err
}
