package fetch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// How long failures must last to count as an outage. A broken connection is normally restored at once, while a
// server that answers with a retriable error, as during an election, takes a little longer.
const (
	unansweredGrace = 200 * time.Millisecond
	answeredGrace   = 5 * time.Second
)

// health tracks which of a reader's background loops are failing, so that Fetch reports an outage and doesn't
// return as if the topic were empty.
type health struct {
	leases *lease.Table

	mu      sync.Mutex
	failing map[any]failureStreak // by loop
}

type failureStreak struct {
	latest error
	since  time.Time
}

// record stores the result of a loop's latest step. A failure after ctx has ended is ignored.
func (h *health) record(ctx context.Context, loop any, err error) {
	if err != nil && ctx.Err() != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.failing, loop)
		return
	}
	streak, running := h.failing[loop]
	if !running {
		streak.since = time.Now()
	}
	if h.failing == nil {
		h.failing = map[any]failureStreak{}
	}
	h.failing[loop] = failureStreak{err, streak.since}
	if !errors.Is(err, broker.ErrUnavailable) {
		h.leases.Fail(err) // a permanent error is reported at once, even while messages flow
	}
}

// err returns a permanent error, or else an outage that has outlasted its grace, or else nil.
func (h *health) err() (outage error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, streak := range h.failing {
		switch lasted := time.Since(streak.since); {
		case !errors.Is(streak.latest, broker.ErrUnavailable):
			return streak.latest
		case lasted > answeredGrace, lasted > unansweredGrace && !rpc.FromServer(streak.latest):
			outage = streak.latest
		}
	}
	return outage
}
