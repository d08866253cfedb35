package consumer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// An endlessBroker makes up messages of 200 bytes for 6 partitions, as fast as they are fetched.
type endlessBroker struct {
	broker.Broker // nil: no other method is called
	keys          [][]byte
}

func (endlessBroker) Caps() broker.Caps { return broker.Caps{LongPoll: true} }

func (endlessBroker) Bounds(context.Context, ...string) (map[broker.Partition]broker.Bounds, error) {
	return map[broker.Partition]broker.Bounds{{Topic: "orders"}: {}}, nil
}

func (b endlessBroker) Subscribe(context.Context, broker.Subscription) (broker.Reader, error) {
	return &endlessReader{keys: b.keys}, nil
}

type endlessReader struct {
	broker.Reader // nil
	keys          [][]byte
	leases        []*broker.Lease
	next          int64
}

func (*endlessReader) Close(context.Context) error { return nil }

func (r *endlessReader) Fetch(context.Context, time.Duration) (fetched broker.Fetched, _ error) {
	const partitions, perChunk = 6, 4000
	for id := int32(len(r.leases)); id < partitions; id++ {
		r.leases = append(r.leases, &broker.Lease{Partition: broker.Partition{Topic: "orders", ID: id}})
		fetched.Granted = r.leases
	}
	value := make([]byte, 200)
	for id, lease := range r.leases {
		messages := make([]broker.Message, perChunk)
		for i := range messages {
			m := &messages[i]
			m.Key, m.Value, m.Offset = r.keys[rand.N(len(r.keys)/partitions)*partitions+id], value, r.next+int64(i)
		}
		fetched.Chunks = append(fetched.Chunks, broker.Chunk{Lease: lease, Messages: messages, Next: r.next + perChunk})
	}
	r.next += perChunk
	return fetched, nil
}

// BenchmarkRealtime measures what it costs to get a message to an empty handler.
func BenchmarkRealtime(b *testing.B) {
	for _, c := range []struct {
		order             consumer.Order
		keys, concurrency int
	}{{consumer.PerPartition, 10_000, 6}, {consumer.PerKey, 10_000, 8}, {consumer.PerKey, 10_000, 256}, {consumer.PerKey, 1_000_000, 8}} {
		source := endlessBroker{}
		for i := range c.keys {
			source.keys = append(source.keys, fmt.Append(nil, "order-", i))
		}
		b.Run(fmt.Sprintf("%s/keys=%d/handlers=%d", c.order, c.keys, c.concurrency), func(b *testing.B) {
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			reader, err := consumer.Open(ctx, source, consumer.Config{Topics: []string{"orders"}})
			if err != nil {
				b.Fatal(err)
			}
			var handled atomic.Int64
			err = reader.Realtime(ctx, consumer.Trigger{Order: c.order, Concurrency: c.concurrency}, func(context.Context, consumer.Delivery) error {
				if handled.Add(1) == int64(b.N) {
					cancel()
				}
				return nil
			})
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
