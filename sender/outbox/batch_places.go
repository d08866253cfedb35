package outbox

import (
	"context"

	"github.com/waybill-go/waybill/broker"
)

// batchPlaces says where the broker put a batch's messages before the commit. A batch that
// isn't found proves nothing without it, since any cluster can have a topic of that name.
// It is empty for a batch of version 1.
type batchPlaces struct {
	Cluster string                 `json:"cluster"`
	Topics  map[string]topicPlaces `json:"topics"`
}

type topicPlaces struct {
	// ID is that of broker.Log, or empty if it is unknown.
	ID string `json:"id"`
	// First has the offset of the batch's first message in each partition.
	First map[int32]int64 `json:"first"`
}

// placesOf returns where the rows have just been produced. It asks for each topic's id once a
// term. An id that is missing or out of date only leaves the decision to an operator.
func (p *exactlyOnce) placesOf(ctx context.Context, rows []*row) batchPlaces {
	caps := p.target.Broker.Caps()
	places := batchPlaces{caps.Cluster, map[string]topicPlaces{}}
	for _, r := range rows {
		m := &r.message
		topic, ok := places.Topics[m.Topic]
		if !ok {
			topic = topicPlaces{p.topicID(ctx, m.Topic), map[int32]int64{}}
			places.Topics[m.Topic] = topic
		}
		if m.Offset == broker.UnknownOffset {
			return batchPlaces{Cluster: caps.Cluster}
		}
		if _, seen := topic.First[m.Partition]; !seen {
			topic.First[m.Partition] = m.Offset
		}
	}
	return places
}

func (p *exactlyOnce) topicID(ctx context.Context, topic string) string {
	id, known := p.topicIDs[topic]
	if known {
		return id
	}
	bounds, err := p.target.Broker.Bounds(ctx, topic)
	if err != nil {
		return ""
	}
	if p.topicIDs == nil {
		p.topicIDs = map[string]string{}
	}
	p.topicIDs[topic] = bounds[broker.Partition{Topic: topic}].Log.ID
	return p.topicIDs[topic]
}
