// Package await serves any number of waits from one reader.
//
// A Hub takes a key from each message, and only the waiters under that key run
// their matcher. It joins no group and commits nothing, so every replica of a
// service sees every reply. A wait that must survive a restart saves its Cursor.
package await

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/wait"
)

// Config is the settings of a Hub. One of Topics and Pattern is required.
type Config struct {
	Topics []string
	// Pattern is a regular expression that matches whole topic names.
	Pattern string
	// Key is the part of a message that names its waiters. Default ByKey.
	Key Key

	// AcceptGap lets waits go on when messages that they hadn't seen are gone. By
	// default those waits end with broker.ErrGap. Health shows the gap either way.
	AcceptGap bool

	// MaxBufferedBytes bounds the reader's memory, as in consumer.Config. Default 64 MiB.
	MaxBufferedBytes int
	// PollTimeout and MaxIdleSleep pace the reader at the end of the log, as in
	// consumer.Config. Defaults 1 s and 5 s.
	PollTimeout, MaxIdleSleep time.Duration

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// A Hub is safe for concurrent use.
type Hub struct {
	life    context.Context // its cause is why the hub stopped
	stop    context.CancelCauseFunc
	stopped chan struct{}
	monitor fetcher.Monitor

	newlyOverdue, scanned signal

	mu        sync.Mutex
	waiters   map[string]*Waiter // the newest of each key's list
	count     int
	resuming  map[*Waiter]struct{} // registered with a cursor, and not yet taken up by the scanner
	interrupt context.CancelFunc   // ends the scanner's fetch
	positions positions
	outage    error
	overdue   []*Waiter // past their deadlines, and not yet being judged
	// unreadable is the last message whose key couldn't be told, and unreadables their number.
	unreadable  error
	unreadables int
}

// Open returns once the hub knows where each partition ends, so it sees every
// message sent after that. The topics needn't exist yet. ctx bounds only the opening.
func Open(ctx context.Context, b broker.Broker, cfg Config) (*Hub, error) {
	h := &Hub{
		stopped: make(chan struct{}), waiters: map[string]*Waiter{}, resuming: map[*Waiter]struct{}{},
		positions: positions{slots: map[broker.Partition]int{}}, interrupt: func() {},
		newlyOverdue: make(signal, 1), scanned: make(signal, 1),
	}
	s, err := newScanner(ctx, h, b, cfg)
	if err != nil {
		return nil, fmt.Errorf("await: %w", err)
	}
	h.life, h.stop = context.WithCancelCause(context.Background())
	var judge sync.WaitGroup
	sub := s.sub
	judge.Go(func() { h.stop(h.judgeDeadlines(b, sub)) })
	go func() {
		defer close(h.stopped)
		defer judge.Wait()
		h.stop(s.run())
		h.failAll(context.Cause(h.life))
		s.close()
	}()
	return h, nil
}

// Waiting returns the number of waiters that have no result yet.
func (h *Hub) Waiting() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.count + len(h.resuming)
}

// Done is closed when the hub has stopped for good, after Close or a failure such
// as a missing right. Health has the reason.
func (h *Hub) Done() <-chan struct{} { return h.stopped }

// Health says how reading is going.
func (h *Hub) Health() broker.Health { return h.monitor.Health() }

// Close ends every wait with broker.ErrClosed. Their cursors stay valid. It is idempotent.
func (h *Hub) Close(ctx context.Context) error {
	h.stop(fmt.Errorf("hub %w", broker.ErrClosed))
	h.failAll(context.Cause(h.life))
	if _, err := wait.For(ctx, h.stopped); err != nil {
		return fmt.Errorf("await: close: %w", err)
	}
	return nil
}

func (h *Hub) failAll(err error) {
	h.monitor.RecordStop(err)
	h.mu.Lock()
	defer h.mu.Unlock()
	for w := range h.resuming {
		w.finish(nil, err)
	}
	for w := range h.running() {
		w.finish(nil, err)
	}
}
