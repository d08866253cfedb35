package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/routing"
)

// partitioner gives franz-go the contract's routing.
type partitioner struct{ router *routing.Router }

func (partitioner) ForTopic(string) kgo.TopicPartitioner {
	return partitioner{routing.New(broker.Murmur2.Partition)}
}

// RequiresConsistency lets only keyless messages avoid a partition that is down.
func (partitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Key != nil || r.Context.(*send).pinned != nil
}

func (p partitioner) Partition(r *kgo.Record, partitions int) int {
	s := r.Context.(*send)
	s.topic.grow(partitions)
	id, err := p.router.Pick(s.message, s.route(), int32(partitions))
	if err != nil {
		s.markHeld(0)
		s.held.routeErr = err
		return -1
	}
	return int(id)
}
