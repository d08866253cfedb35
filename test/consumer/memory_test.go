package consumer_test

import (
	"cmp"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/wait"
)

// onFakeClock runs a test of timers on a memoryBroker, where sleeps are exact and take no time.
func onFakeClock(t *testing.T, test func(*testing.T, *fixture, *memoryBroker)) {
	t.Parallel()
	inBubble(t, test)
}

func inBubble(t *testing.T, test func(*testing.T, *fixture, *memoryBroker)) {
	synctest.Test(t, func(t *testing.T) {
		m := &memoryBroker{longPoll: true, partitions: 1, logs: map[broker.Partition][]broker.Message{}, offsets: broker.Offsets{}, changed: make(chan struct{})}
		test(t, &fixture{t, t.Context(), m, "orders", "billing"}, m)
	})
}

// A memoryBroker has no sockets, which synctest can't wait on. Every topic exists, there is one
// group, and a reader reads one topic.
type memoryBroker struct {
	broker.Broker // nil: the tests call no other method
	longPoll      bool
	cantPause     bool // its readers are no Pausers
	partitions    int32
	commitTime    time.Duration // how long a commit takes
	onCommit      func(*broker.Lease, int64)
	fetches       atomic.Int64

	mu      sync.Mutex
	logs    map[broker.Partition][]broker.Message
	offsets broker.Offsets
	member  *memoryReader // the group's latest
	changed chan struct{} // closed and replaced when a fetch may have news
}

func (b *memoryBroker) Caps() broker.Caps { return broker.Caps{LongPoll: b.longPoll} }

func (b *memoryBroker) Produce(m *broker.Message, _ broker.Route, done func(error)) {
	b.change(func() {
		p := broker.Partition{Topic: m.Topic, ID: m.Partition}
		m.Offset = int64(len(b.logs[p]))
		b.logs[p] = append(b.logs[p], *m)
	})
	done(nil)
}

// change runs f under the lock, and wakes the waiting fetches.
func (b *memoryBroker) change(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *memoryBroker) Bounds(_ context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	bounds := map[broker.Partition]broker.Bounds{}
	for id := range b.partitions {
		p := broker.Partition{Topic: topics[0], ID: id}
		bounds[p] = broker.Bounds{End: int64(len(b.logs[p]))}
	}
	return bounds, nil
}

func (b *memoryBroker) Committed(context.Context, string, ...string) (broker.Offsets, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.offsets), nil
}

func (b *memoryBroker) Subscribe(_ context.Context, sub broker.Subscription) (broker.Reader, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &memoryReader{broker: b, sub: sub}
	for _, p := range sub.Partitions {
		r.cursors = append(r.cursors, r.grant(p))
	}
	for id := int32(0); sub.Topics != nil && id < b.partitions; id++ {
		r.cursors = append(r.cursors, r.grant(broker.Partition{Topic: sub.Topics[0], ID: id}))
	}
	if sub.Group != "" {
		b.member = r
	}
	if b.cantPause {
		return struct{ broker.Reader }{r}, nil
	}
	return r, nil
}

// reassign takes a partition from the group's member in an orderly rebalance, and gives it back.
func (b *memoryBroker) reassign(id int32) {
	b.change(func() {
		r := b.member
		old := r.cursors[id].lease
		old.Revoke()
		if next, ok := r.sub.Finished(old); ok {
			b.store(old, next)
		}
		r.cursors[id] = r.grant(old.Partition)
	})
}

func (b *memoryBroker) store(lease *broker.Lease, next int64) {
	if b.onCommit != nil {
		b.onCommit(lease, next)
	}
	b.offsets[lease.Partition] = next
}

// A memoryReader is guarded by its broker's lock.
type memoryReader struct {
	broker  *memoryBroker
	sub     broker.Subscription
	cursors []*memoryCursor
	granted []*broker.Lease // until the next fetch
}

type memoryCursor struct {
	lease  *broker.Lease
	next   int64
	paused bool
}

func (r *memoryReader) grant(p broker.Partition) *memoryCursor {
	lease := &broker.Lease{Partition: p, Start: r.sub.Start[p]}
	if next, stored := r.broker.offsets[p]; stored && r.sub.Group != "" {
		lease.Start, lease.Stored = next, true
	}
	r.granted = append(r.granted, lease)
	return &memoryCursor{lease: lease, next: lease.Start}
}

func (r *memoryReader) Fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	r.broker.fetches.Add(1)
	fetched, changed := r.read()
	if r.broker.longPoll && len(fetched.Granted)+len(fetched.Chunks) == 0 {
		select {
		case <-changed: // the next fetch returns it
		case <-time.After(limit):
		case <-ctx.Done():
		}
	}
	return fetched, ctx.Err()
}

// read returns what is there. As on Kafka, the values of all partitions share one buffer.
func (r *memoryReader) read() (fetched broker.Fetched, changed <-chan struct{}) {
	r.broker.mu.Lock()
	defer r.broker.mu.Unlock()
	fetched, r.granted = broker.Fetched{Assigned: true, Granted: r.granted}, nil
	size := 0
	for _, c := range r.cursors {
		log := r.broker.logs[c.lease.Partition]
		chunk := broker.Chunk{Lease: c.lease, End: int64(len(log))}
		room := cmp.Or(r.sub.MaxBufferedBytes, broker.DefaultMaxBufferedBytes) / 8 / len(r.cursors)
		for ; !c.paused && c.next < chunk.End && room >= 0; c.next++ {
			m := log[c.next]
			chunk.Messages, chunk.Next = append(chunk.Messages, m), c.next+1
			room, size = room-footprint.Of(&m), size+len(m.Value)
		}
		if chunk.Messages != nil {
			fetched.Chunks = append(fetched.Chunks, chunk)
		}
	}
	reply := make([]byte, size)
	for _, chunk := range fetched.Chunks {
		for i := range chunk.Messages {
			m := &chunk.Messages[i]
			n := copy(reply, m.Value)
			m.Value, reply = reply[:n:n], reply[n:]
		}
	}
	return fetched, r.broker.changed
}

func (r *memoryReader) SetPaused(lease *broker.Lease, paused bool) {
	r.broker.change(func() {
		for _, c := range r.cursors {
			if c.lease == lease {
				c.paused = paused
			}
		}
	})
}

func (r *memoryReader) Commit(ctx context.Context, next map[*broker.Lease]int64) (err error) {
	if err := wait.Sleep(ctx, r.broker.commitTime); err != nil {
		return err
	}
	r.broker.mu.Lock()
	defer r.broker.mu.Unlock()
	for lease, offset := range next {
		if lease.Revoked() {
			err = broker.ErrRevoked
		} else {
			r.broker.store(lease, offset)
		}
	}
	return err
}

func (r *memoryReader) Close(context.Context) error {
	r.broker.change(func() {
		for _, c := range r.cursors {
			c.lease.Revoke()
		}
	})
	return nil
}
