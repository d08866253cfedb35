package fetch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// How long trouble lasts before it is an outage. A cut connection is made
// again at once, and a server that answers "not yet" takes a little longer.
const (
	unansweredGrace = 200 * time.Millisecond
	answeredGrace   = 5 * time.Second
)

// health has the running failure of each of a reader's loops, so that Fetch
// can't take it for an empty topic.
type health struct {
	leases *lease.Table

	mu       sync.Mutex
	troubles map[any]trouble // by loop
}

type trouble struct {
	latest error
	since  time.Time
}

// note records how a loop's last step went, unless it was cut short.
func (h *health) note(ctx context.Context, loop any, err error) {
	if err != nil && ctx.Err() != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.troubles, loop)
		return
	}
	t, running := h.troubles[loop]
	if !running {
		t.since = time.Now()
	}
	if h.troubles == nil {
		h.troubles = map[any]trouble{}
	}
	h.troubles[loop] = trouble{err, t.since}
	if !errors.Is(err, broker.ErrUnavailable) {
		h.leases.Fail(err) // this won't pass, so it doesn't wait for a quiet moment
	}
}

func (h *health) err() (outage error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.troubles {
		switch lasted := time.Since(t.since); {
		case !errors.Is(t.latest, broker.ErrUnavailable):
			return t.latest
		case lasted > answeredGrace, lasted > unansweredGrace && !logs.Answered(t.latest):
			outage = t.latest
		}
	}
	return outage
}
