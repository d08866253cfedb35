package consumer_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// onFakeClock runs a test of timers on a memoryBroker, where sleeps are exact and take no time.
func onFakeClock(t *testing.T, test func(*testing.T, *fixture, *memoryBroker)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := &memoryBroker{longPoll: true, logs: map[string][]broker.Message{}, offsets: broker.Offsets{}, produced: make(chan struct{})}
		test(t, &fixture{t, t.Context(), m, "orders", "billing"}, m)
	})
}

// A memoryBroker has no sockets, which synctest can't wait on. Every topic exists and has
// one partition, there is one group, and a reader reads one topic.
type memoryBroker struct {
	broker.Broker // nil: the tests call no other method
	longPoll      bool
	commitTime    time.Duration // how long a commit takes
	fetches       atomic.Int64

	mu       sync.Mutex
	logs     map[string][]broker.Message
	offsets  broker.Offsets
	produced chan struct{} // closed and replaced for each message
}

func (b *memoryBroker) Caps() broker.Caps { return broker.Caps{LongPoll: b.longPoll} }

func (b *memoryBroker) Produce(m *broker.Message, _ broker.Route, done func(error)) {
	b.mu.Lock()
	m.Offset = int64(len(b.logs[m.Topic]))
	b.logs[m.Topic] = append(b.logs[m.Topic], *m)
	close(b.produced)
	b.produced = make(chan struct{})
	b.mu.Unlock()
	done(nil)
}

// log returns the topic's messages, and a channel that is closed when there may be more.
func (b *memoryBroker) log(topic string) ([]broker.Message, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.logs[topic], b.produced
}

func (b *memoryBroker) Bounds(_ context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	log, _ := b.log(topics[0])
	return map[broker.Partition]broker.Bounds{{Topic: topics[0]}: {End: int64(len(log))}}, nil
}

func (b *memoryBroker) Committed(context.Context, string, ...string) (broker.Offsets, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.offsets), nil
}

func (b *memoryBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	lease := &broker.Lease{Partition: broker.Partition{Topic: sub.Topics[0]}}
	offsets, err := b.Committed(ctx, sub.Group)
	lease.Start, lease.Stored = offsets[lease.Partition]
	return &memoryReader{b, lease, []*broker.Lease{lease}, lease.Start}, err
}

type memoryReader struct {
	broker  *memoryBroker
	lease   *broker.Lease
	granted []*broker.Lease // until the first fetch
	next    int64
}

func (r *memoryReader) Fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	r.broker.fetches.Add(1)
	fetched := broker.Fetched{Assigned: true, Granted: r.granted}
	r.granted = nil
	log, produced := r.broker.log(r.lease.Partition.Topic)
	if end := int64(len(log)); r.next < end {
		fetched.Chunks = []broker.Chunk{{Lease: r.lease, Messages: slices.Clone(log[r.next:]), Next: end, End: end}}
		r.next = end
	} else if r.broker.longPoll && fetched.Granted == nil {
		select {
		case <-produced: // the next fetch returns it
		case <-time.After(limit):
		case <-ctx.Done():
		}
	}
	return fetched, ctx.Err()
}

func (r *memoryReader) Commit(ctx context.Context, next map[*broker.Lease]int64) error {
	if err := wait.Sleep(ctx, r.broker.commitTime); err != nil {
		return err
	}
	r.broker.mu.Lock()
	defer r.broker.mu.Unlock()
	r.broker.offsets[r.lease.Partition] = next[r.lease]
	return nil
}

func (r *memoryReader) Close(context.Context) error {
	r.lease.Revoke()
	return nil
}
