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
	// Key is the part of a message that is compared with Wait.Key. Default ByKey.
	Key Key
	// Registry, if set, gives messages their schemas, as in consumer.Config.
	Registry broker.Registry `json:"-"`

	// AcceptGap lets waits go on if messages that they hadn't seen are deleted. By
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

// A Hub reads its topics from their end, and gives each message to the waiters with that
// message's key. A service usually opens one for each reply topic. It is safe for concurrent use.
type Hub struct {
	lifetime context.Context // its cause is why the hub stopped
	stop     context.CancelCauseFunc
	stopped  chan struct{}
	monitor  fetcher.Monitor

	// These wake expireOverdue: a deadline has passed, or the scanner has finished a fetch.
	newlyOverdue, scanned signal

	mu             sync.Mutex
	waiters        map[string]*Waiter   // the active waiters: for each key a linked list, newest first
	activeCount    int                  // how many those are
	resuming       map[*Waiter]struct{} // registered with a cursor, and not yet activated by the scanner
	overdue        []*Waiter            // past their deadlines, and not yet taken by expireOverdue
	interruptFetch context.CancelFunc   // cuts the scanner's current fetch short
	positions      positions
	outage         error // why the scanner can't read at the moment
	lastKeyErr     error // from the last message whose key couldn't be read
	keyErrCount    int
}

// Open returns once the hub knows where each partition ends, so it sees every
// message sent after that. The topics needn't exist yet. ctx bounds only the opening.
func Open(ctx context.Context, b broker.Broker, cfg Config) (*Hub, error) {
	h := &Hub{
		stopped: make(chan struct{}), waiters: map[string]*Waiter{}, resuming: map[*Waiter]struct{}{},
		positions: positions{slots: map[broker.Partition]int{}}, interruptFetch: func() {},
		newlyOverdue: make(signal, 1), scanned: make(signal, 1),
	}
	s, err := newScanner(ctx, h, b, cfg)
	if err != nil {
		return nil, fmt.Errorf("await: %w", err)
	}
	h.lifetime, h.stop = context.WithCancelCause(context.Background())
	var expiry sync.WaitGroup
	sub := s.sub
	expiry.Go(func() { h.stop(h.expireOverdue(b, sub)) })
	go func() {
		defer close(h.stopped)
		defer expiry.Wait()
		h.stop(s.run())
		h.failAll(context.Cause(h.lifetime))
		s.closeFetcher()
	}()
	return h, nil
}

// Waiting returns the number of waiters that have no result yet.
func (h *Hub) Waiting() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.activeCount + len(h.resuming)
}

// Done is closed when the hub has stopped for good, after Close or a failure such
// as a missing permission. Health has the reason.
func (h *Hub) Done() <-chan struct{} { return h.stopped }

// Health says how reading is going.
func (h *Hub) Health() broker.Health { return h.monitor.Health() }

// Close ends every wait with broker.ErrClosed. Their cursors stay valid. It is idempotent.
func (h *Hub) Close(ctx context.Context) error {
	h.stop(fmt.Errorf("hub %w", broker.ErrClosed))
	h.failAll(context.Cause(h.lifetime))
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
	for w := range h.activeWaiters() {
		w.finish(nil, err)
	}
}
