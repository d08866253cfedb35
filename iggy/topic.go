package iggy

import (
	"context"
	"slices"
	"strconv"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// topicMark is followed by the topic's ID.
const topicMark = "waybill-topic-v1."

// A topicInfo is a topic whose bounds name their log. The zero one is a topic that doesn't exist.
type topicInfo struct {
	transport.Topic
	id string
}

func (t topicInfo) has(p broker.Partition) bool { return p.ID >= 0 && int(p.ID) < len(t.Partitions) }

// A knownID holds for as long as the server gives the same time of creation.
type knownID struct {
	created int64
	id      string
}

// describe looks a topic up, in one request once its ID is known.
//
// The ID is the time of creation. Iggy 0.8 reports another one after a restart,
// so there the first to see the topic keeps the time in a mark.
func (b *Broker) describe(ctx context.Context, conn transport.Conn, name string) (topicInfo, error) {
	topic, err := conn.Topic(ctx, name)
	if err != nil {
		return topicInfo{}, err
	}
	id := strconv.FormatInt(topic.Created, 10)
	if topic.Options == nil {
		cached, _ := b.ids.Load(name)
		known, ok := cached.(knownID)
		if !ok || known.created != topic.Created {
			known.created = topic.Created
			if known.id, err = markedID(ctx, conn, name, topic.Created); err != nil {
				return topicInfo{}, err
			}
			if known.id == "" {
				return b.describe(ctx, conn, name)
			}
			b.ids.Store(name, known)
		}
		id = known.id
	}
	for i := range topic.Partitions {
		topic.Partitions[i].Log.ID = id
	}
	return topicInfo{topic, id}, nil
}

// markedID reads the topic's mark, or makes it. The ID is empty if the topic was made anew meanwhile.
func markedID(ctx context.Context, conn transport.Conn, name string, created int64) (string, error) {
	groups, err := conn.Groups(ctx, name)
	if err != nil {
		return "", err
	}
	id, marked := strconv.FormatInt(created, 10), withPrefix(groups, topicMark)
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

// oldestOffset returns ends.First. That comes from two counters, which a send can move
// apart. Were it too high, a reader would skip messages, so a new value is checked with the log.
func (b *Broker) oldestOffset(ctx context.Context, conn transport.Conn, p broker.Partition, ends broker.Bounds) (int64, error) {
	if known, _ := b.oldest.Load(p); ends.First == 0 || known == ends.First {
		return ends.First, nil
	}
	m, err := peek(ctx, conn, p, 0)
	if err != nil {
		return 0, err
	}
	if m != nil {
		ends.First = min(m.Offset, ends.End)
	}
	b.oldest.Store(p, ends.First)
	return ends.First, nil
}
