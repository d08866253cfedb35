package durable

import (
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Health says how reading is going, as a consumer's does. It also has an error while deadlines
// can't be followed. Before Run it has no assignment.
func (w *Waits) Health() broker.Health {
	r := w.runner.Load()
	if r == nil {
		return broker.Health{}
	}
	h := r.consumer.Health()
	r.timer.describe(&h)
	for _, value := range r.troubles.Range {
		if t := value.(trouble); !h.LastErrorAt.After(h.LastPoll) && time.Since(t.at) < troubleLasts {
			h.LastError, h.LastErrorAt = t.err, time.Now()
		}
	}
	return h
}

// A trouble is the last failure of a background step.
type trouble struct {
	err error
	at  time.Time
}

// troubleLasts ends a trouble whose step is no longer tried, as the timer's when nothing is due.
const troubleLasts = 2 * operationTimeout

func (r *runner) noteResult(why string, err error) {
	if err == nil {
		r.troubles.Delete(why)
		return
	}
	r.troubles.Store(why, trouble{fmt.Errorf("%s: %w", why, err), time.Now()})
}

// reportUnknown says once that a kind is missing.
func (r *runner) reportUnknown(kind string) {
	if _, reported := r.unknown.LoadOrStore(kind, true); !reported {
		r.cfg.Logger.Warn("keeping the messages of keys with a wait whose kind this replica lacks; if none has it, cancel those waits", "table", r.cfg.Table, "kind", kind)
	}
}
