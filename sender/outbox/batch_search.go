package outbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
)

// wasPublished looks for a batch's outbox ids, as a read-committed reader. A batch is
// published whole or not at all, so one partition can prove either.
func wasPublished(ctx context.Context, b broker.Broker, ids map[string][]string, places batchPlaces) (bool, error) {
	topics := slices.Sorted(maps.Keys(ids))
	if len(topics) == 0 {
		return false, fmt.Errorf("%w: its rows have left the table", ErrNoProof)
	}
	bounds, err := b.Bounds(ctx, topics...)
	if err != nil {
		return false, err
	}
	// Finding it there wouldn't do either: a mirror may copy messages that were rolled back.
	if cluster := b.Caps().Cluster; places.Cluster != "" && cluster != places.Cluster {
		return false, fmt.Errorf("%w: it was written to cluster %q, and this broker is of %q", ErrNoProof, places.Cluster, cluster)
	}
	s := batchSearch{broker: b, bounds: bounds, missing: map[string]bool{}, first: broker.Offsets{}, start: broker.Offsets{}}
	for _, topic := range topics {
		for _, id := range ids[topic] {
			s.missing[id] = true
		}
		s.plan(ctx, topic, places.Topics[topic])
	}
	total := len(s.missing)
	if err := s.read(ctx); err != nil {
		return false, err
	}
	switch found := total - len(s.missing); {
	case s.published():
		return true, nil
	case found > 0: // those may be copies from another attempt, such as one before the database was restored
		return false, fmt.Errorf("%w: only %d of its %d messages are there", ErrNoProof, found, total)
	case s.replaced != nil:
		return false, fmt.Errorf("%w: %w", ErrNoProof, s.replaced)
	case s.complete:
		return false, nil
	}
	return false, fmt.Errorf("%w: none of its messages is there, but %w", ErrNoProof, s.obstacle)
}

// A batchSearch is one call of wasPublished.
type batchSearch struct {
	broker  broker.Broker
	bounds  map[broker.Partition]broker.Bounds
	missing map[string]bool // the ids that haven't been found
	first   broker.Offsets  // where the batch's first messages were put, in logs that still exist
	start   broker.Offsets  // the partitions to read, and from where

	complete bool  // some partition would still have its part of a published batch
	obstacle error // why one might not
	inPlace  bool  // a message is where this very attempt put it
	replaced error // another message is there
}

func (s *batchSearch) published() bool { return s.inPlace || len(s.missing) == 0 }

// plan finds what to read of a topic, and whether finding nothing there would prove anything.
func (s *batchSearch) plan(ctx context.Context, topic string, places topicPlaces) {
	hide := func(format string, args ...any) { s.obstacle = cmp.Or(s.obstacle, fmt.Errorf(format, args...)) }
	now, exists := s.bounds[broker.Partition{Topic: topic}]
	switch {
	case !exists:
		hide("this broker has no topic %q", topic)
		return
	case checkpoint.Remade(broker.Log{ID: places.ID}, now.Log):
		hide("topic %q has been deleted and created again", topic)
		return
	case places.ID == "" || now.Log.ID == "":
		hide("the batch's record doesn't show that this is the cluster and the topic %q that it was written to", topic)
		for p, bounds := range s.bounds {
			if p.Topic == topic {
				s.start[p] = bounds.First
			}
		}
		return
	}
	compaction := ruleOutCompaction(ctx, s.broker, topic)
	for _, id := range slices.Sorted(maps.Keys(places.First)) {
		p, offset := broker.Partition{Topic: topic, ID: id}, places.First[id]
		bounds := s.bounds[p]
		s.first[p], s.start[p] = offset, max(offset, bounds.First)
		switch {
		case compaction != nil:
			hide("%w", compaction)
		case offset < bounds.First:
			hide("retention or a deletion has removed offset %d of %s, where it began", offset, p)
		case offset >= bounds.End+bounds.Held:
			hide("%s has been truncated below offset %d, where it began", p, offset)
		case offset >= bounds.End:
			hide("an open transaction holds back %s: try again when that has ended", p)
		default:
			s.complete = true
		}
	}
}

func ruleOutCompaction(ctx context.Context, b broker.Broker, topic string) error {
	switch compacts, err := discovery.Compacts(ctx, b, topic); {
	case err != nil:
		return fmt.Errorf("the broker doesn't say whether it compacts topic %q: %w", topic, err)
	case compacts:
		return fmt.Errorf("topic %q is compacted", topic)
	}
	return nil
}

// read reads to the partitions' ends, or until the batch is known to be published.
func (s *batchSearch) read(ctx context.Context) error {
	maps.DeleteFunc(s.start, func(p broker.Partition, offset int64) bool { return offset >= s.bounds[p].End })
	if len(s.start) == 0 {
		return nil
	}
	unread := maps.Clone(s.start)
	reader, err := s.broker.Subscribe(ctx, broker.Subscription{Partitions: slices.Collect(maps.Keys(s.start)), Start: s.start})
	if err != nil {
		return err
	}
	defer cleanUp(ctx, reader.Close)
	for progress := time.Now(); len(unread) > 0 && !s.published(); {
		fetched, err := reader.Fetch(ctx, time.Second)
		if err != nil {
			return err
		}
		if len(fetched.Gaps) > 0 {
			return fmt.Errorf("%w: %s has changed during the search", ErrNoProof, fetched.Gaps[0].Lease.Partition)
		}
		for _, chunk := range fetched.Chunks {
			progress = time.Now()
			s.check(chunk)
			if p := chunk.Lease.Partition; chunk.Next >= s.bounds[p].End {
				delete(unread, p)
			}
		}
		if time.Since(progress) > operationTimeout {
			return fmt.Errorf("%w: nothing could be read for %v", broker.ErrUnavailable, operationTimeout)
		}
	}
	return nil
}

func (s *batchSearch) check(chunk broker.Chunk) {
	first, known := s.first[chunk.Lease.Partition]
	for i := range chunk.Messages {
		m := &chunk.Messages[i]
		id, _ := m.Header(IDHeader)
		ours, atFirst := len(id) > 0 && s.missing[string(id)], known && m.Offset == first
		switch {
		case ours:
			delete(s.missing, string(id))
			s.inPlace = s.inPlace || atFirst
		case atFirst:
			s.replaced = fmt.Errorf("the log has been truncated: %s, where it began, is another message", m.Place())
		}
	}
}
