// Package routing picks a message's partition, in the same way for every backend.
package routing

import (
	"fmt"
	"math/rand/v2"

	"github.com/waybill-go/waybill/broker"
)

// stickyBytes is how many bytes of messages without a key go to one partition before the next takes over. That
// keeps batches large.
const stickyBytes = 64 << 10

// A Router routes the messages of one topic. Calls must not overlap.
type Router struct {
	hash   func(key []byte, partitions int32) int32
	sticky uint32 // modulo the partition count, where messages without a key go
	filled int    // the bytes sent there so far
}

// New returns a Router whose default for keys is hash.
func New(hash func(key []byte, partitions int32) int32) *Router {
	return &Router{hash: hash, sticky: rand.Uint32()}
}

// Pick returns the partition of m in a topic that has the given number of them.
func (r *Router) Pick(m *broker.Message, route broker.Route, partitions int32) (int32, error) {
	var id int32
	switch {
	case partitions == 0:
	case route.Partition != nil:
		id = *route.Partition
	case m.Key != nil && route.Hash != "":
		id = route.Hash.Partition(m.Key, partitions)
	case m.Key != nil:
		id = r.hash(m.Key, partitions)
	default:
		if r.filled >= stickyBytes {
			r.sticky, r.filled = r.sticky+1, 0
		}
		r.filled += 1 + m.Size()
		id = int32(r.sticky % uint32(partitions))
	}
	if id < 0 || id >= partitions {
		return 0, fmt.Errorf("%w: %d, as topic %q has %d", broker.ErrUnknownPartition, id, m.Topic, partitions)
	}
	return id, nil
}
