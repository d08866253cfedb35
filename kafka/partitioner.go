package kafka

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/routing"
)

// partitioner is a kgo.Partitioner that picks partitions with package routing, as every backend does.
type partitioner struct{ router *routing.Router }

func (partitioner) ForTopic(string) kgo.TopicPartitioner {
	return partitioner{routing.New(broker.Murmur2.Partition)}
}

// RequiresConsistency lets only keyless messages avoid a partition that is down.
func (partitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Key != nil || r.Context.(*attempt).pinned != nil
}

func (p partitioner) Partition(r *kgo.Record, partitions int) int {
	a := r.Context.(*attempt)
	a.topic.ensurePartitions(partitions)
	id, err := p.router.Pick(a.message, a.route(), int32(partitions))
	if err != nil {
		a.markQueued(0)
		a.queued.routeErr = err
		return -1 // franz-go fails the record, and attempt.failure reports routeErr
	}
	return int(id)
}
