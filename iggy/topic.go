package iggy

import (
	"context"
	"slices"
	"strconv"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// topicMark begins the name of the mark that holds a topic's ID.
const topicMark = "waybill-topic-v1."

// A topicInfo is the server's description of a topic, with the ID that tells it from other topics that
// have had its name. The zero topicInfo stands for a topic that doesn't exist.
type topicInfo struct {
	transport.Topic
	id string
}

func (t topicInfo) has(p broker.Partition) bool { return p.ID >= 0 && int(p.ID) < len(t.Partitions) }

// A cachedID is a topic's ID. It is valid while the server reports the same creation time.
type cachedID struct {
	created int64
	id      string
}

// describeTopic looks a topic up. That takes one request once its ID is cached.
//
// The ID is the creation time. Iggy 0.8 reports a different time after a restart, so there the first
// client to see the topic saves the time in a mark.
func (b *Broker) describeTopic(ctx context.Context, conn transport.Conn, name string) (topicInfo, error) {
	topic, err := conn.Topic(ctx, name)
	if err != nil {
		return topicInfo{}, err
	}
	id := strconv.FormatInt(topic.Created, 10)
	if topic.Options == nil {
		cached, _ := b.topicIDs.Load(name)
		known, ok := cached.(cachedID)
		if !ok || known.created != topic.Created {
			known.created = topic.Created
			if known.id, err = idFromMark(ctx, conn, name, topic.Created); err != nil {
				return topicInfo{}, err
			}
			if known.id == "" {
				return b.describeTopic(ctx, conn, name)
			}
			b.topicIDs.Store(name, known)
		}
		id = known.id
	}
	for i := range topic.Partitions {
		topic.Partitions[i].Log.ID = id
	}
	return topicInfo{topic, id}, nil
}

// idFromMark reads the topic's ID from its mark, and adds the mark if there is none. The lowest of
// several counts. It returns "" if the topic was deleted and recreated meanwhile.
func idFromMark(ctx context.Context, conn transport.Conn, name string, created int64) (string, error) {
	groups, err := conn.Groups(ctx, name)
	if err != nil {
		return "", err
	}
	id, marked := strconv.FormatInt(created, 10), cutPrefixes(groups, topicMark)
	switch {
	case len(marked) == 0:
		if err := conn.CreateGroup(ctx, name, topicMark+id); err != nil {
			return "", err
		}
	case slices.Min(marked) == id:
		return id, nil
	default:
		id = slices.Min(marked)
	}
	topic, err := conn.Topic(ctx, name)
	switch {
	case err != nil:
		return "", err
	case topic.Created == created:
		return id, nil
	case len(marked) == 0:
		return "", conn.DeleteGroup(ctx, name, topicMark+id)
	}
	return "", nil
}

// oldestOffset returns the oldest offset that a partition still has.
//
// bounds.First is computed from two of the server's counters, which a concurrent send updates one
// after the other. If it were too high, a reader would skip messages, so each new value is checked
// against the log.
func (b *Broker) oldestOffset(ctx context.Context, conn transport.Conn, p broker.Partition, bounds broker.Bounds) (int64, error) {
	if known, _ := b.oldestOffsets.Load(p); bounds.First == 0 || known == bounds.First {
		return bounds.First, nil
	}
	m, err := peek(ctx, conn, p, 0)
	if err != nil {
		return 0, err
	}
	if m != nil {
		bounds.First = min(m.Offset, bounds.End)
	}
	b.oldestOffsets.Store(p, bounds.First)
	return bounds.First, nil
}
