// Package batcher implements Produce for the backends that build their own requests: kafkago and iggy. It
// needs no timer. A request carries what piled up while the last one was in flight, so a lone message leaves
// at once.
//
// A partition has one batch in flight at a time, and sends the next only after the last one's callbacks. So no
// message overtakes another, and none is stored after an earlier one of its key has failed unnoticed.
//
// topic.go routes a message to its partition's queue. node.go builds requests from the queues of one server,
// and results.go handles the outcome of each batch.
package batcher

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/keyorder"
	"github.com/waybill-go/waybill/internal/wait"
)

// Config has a backend's functions and limits. Every field is required unless it says otherwise. The functions
// are called from several goroutines, and must return when their context ends.
type Config struct {
	// Lookup returns, for each partition of the topic, the node that takes its
	// messages. ErrUnavailable is retried, and any other error fails the
	// messages that wait for the answer.
	Lookup func(ctx context.Context, topic string) (nodes []int, err error)
	// Send makes one attempt to store batches of different partitions on one
	// node. For each it sets Err, or the Offset of its messages if it knows them.
	// It may shorten a batch's Messages to those that it tried, and keeps none of the slices.
	Send func(ctx context.Context, node int, batches []Batch)
	// Hash is the backend's own way to place a key.
	Hash func(key []byte, partitions int32) int32
	// Size is the most that a message adds to a request.
	Size func(*broker.Message) int

	// MaxMessageBytes is the Size above which a message is refused.
	MaxMessageBytes int
	// MaxBatchBytes and MaxRequestBytes limit the sum of the sizes. A message
	// above them travels alone.
	MaxBatchBytes, MaxRequestBytes int
	// BatchOverhead is what a batch adds to a request, beside its messages and its
	// topic's name. It may be 0.
	BatchOverhead int
	// MaxBatches is how many partitions one request can carry.
	MaxBatches int
	// MaxInFlight is how many requests one node gets at a time.
	MaxInFlight int

	// DeliveryTimeout is when a queued message is given up. A request lasts
	// until that of its newest message.
	DeliveryTimeout time.Duration
	// RefreshInterval is how often a topic in use is looked up again.
	RefreshInterval time.Duration
	// MinBackoff is the least pause before another try. It may be 0.
	MinBackoff time.Duration
}

// A Batch is consecutive messages of one partition.
type Batch struct {
	Partition broker.Partition
	// Messages have their Partition and Time set, and the Offset UnknownOffset.
	Messages []*broker.Message
	// Err must wrap ErrOutcomeUnknown unless the batch certainly wasn't stored.
	// ErrUnavailable without it is retried.
	Err error
	// Refused may be set together with Err. It has the server's reason for each message, by its index, that
	// the server names as invalid. The other messages are sent again.
	Refused map[int]error
}

// A Batcher queues a backend's messages and sends them in batches. It is safe for concurrent use.
type Batcher struct {
	cfg     Config
	start   time.Time
	ctx     context.Context // ends when Close stops waiting
	stop    context.CancelFunc
	workers sync.WaitGroup

	mu         sync.Mutex
	lastNumber uint64 // of the newest message
	topics     map[string]*topic
	nodes      map[int]*nodeQueue
	pending    int // messages whose callback hasn't returned
	closed     bool
	drained    chan struct{} // closed once closed is set and pending is 0
}

// An item is a queued message.
type item struct {
	keyorder.Entry
	done     func(error)
	size     int
	queuedAt time.Duration // since the Batcher's start, which is smaller than a time.Time
}

func (b *Batcher) deadline(it *item) time.Time {
	return b.start.Add(it.queuedAt).Add(b.cfg.DeliveryTimeout)
}

var errClosed = fmt.Errorf("broker %w", broker.ErrClosed)

// New returns a Batcher, which starts goroutines only as it needs them.
func New(cfg Config) *Batcher {
	b := &Batcher{cfg: cfg, start: time.Now(), topics: map[string]*topic{}, nodes: map[int]*nodeQueue{}, drained: make(chan struct{})}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// Produce is broker.Broker's Produce.
func (b *Batcher) Produce(m *broker.Message, route broker.Route, done func(error)) {
	now := time.Now()
	it := item{keyorder.NewEntry(m, route), done, b.cfg.Size(m), now.Sub(b.start)}
	if it.size > b.cfg.MaxMessageBytes {
		done(fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, it.size, b.cfg.MaxMessageBytes))
		return
	}
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		done(errClosed)
		return
	}
	if m.Time.IsZero() {
		m.Time = now
	}
	b.pending++
	b.lastNumber++
	it.Number = b.lastNumber
	b.routeOrWait(it, route, now)
	b.mu.Unlock()
}

// Close waits for the queued messages until ctx ends, and fails the rest. It
// returns after the last callback.
func (b *Batcher) Close(ctx context.Context) error {
	b.mu.Lock()
	first := !b.closed
	b.closed = true
	if first && b.pending == 0 {
		close(b.drained)
	}
	b.mu.Unlock()

	_, err := wait.For(ctx, b.drained)
	b.mu.Lock()
	left := b.pending
	b.stop()
	for _, nq := range b.nodes {
		nq.work.Broadcast()
	}
	b.mu.Unlock()
	b.workers.Wait()
	if first && left > 0 {
		return fmt.Errorf("closed with %d messages unconfirmed: %w", left, err)
	}
	return nil
}

// unlocked runs f without the lock, which the caller holds.
func (b *Batcher) unlocked(f func()) {
	b.mu.Unlock()
	defer b.mu.Lock()
	f()
}

// finish runs the items' callbacks. It lets go of the lock meanwhile, as they may call Produce.
func (b *Batcher) finish(items []item, err error) {
	b.finishEach(items, func(int) error { return err })
}

func (b *Batcher) finishEach(items []item, result func(index int) error) {
	if len(items) == 0 {
		return
	}
	b.unlocked(func() {
		for i := range items {
			items[i].done(result(i))
		}
	})
	b.pending -= len(items)
	if b.closed && b.pending == 0 {
		close(b.drained)
	}
}

// backOff waits before another try, but not beyond the deadline or Close. The caller holds the lock.
func (b *Batcher) backOff(tries int, deadline time.Time) {
	backoff := max(min(5*time.Millisecond<<min(tries, 8), time.Second), b.cfg.MinBackoff)
	b.unlocked(func() { _ = wait.Sleep(b.ctx, min(backoff, time.Until(deadline))) })
}

// giveUpReason returns the error for an item that must not be tried again, or nil. last is the failure of its
// last try.
func (b *Batcher) giveUpReason(it item, last error) error {
	switch {
	case b.ctx.Err() != nil:
		return errClosed
	case time.Now().Before(b.deadline(&it)):
		return nil
	case !errors.Is(last, broker.ErrUnavailable):
		last = broker.ErrUnavailable
	}
	return fmt.Errorf("not delivered in %v: %w", b.cfg.DeliveryTimeout, last)
}
