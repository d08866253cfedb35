package consumer

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
)

const (
	// slowHandler is how long a first attempt may run before Health calls it stuck.
	slowHandler = 5 * time.Second
	// maxStuck is how many entries Health.Stuck has at most.
	maxStuck = 100
)

// triggerHealth is a trigger's part of Health.
type triggerHealth struct {
	handled, retried, setAside atomic.Int64
	// describe adds what only the running trigger knows.
	describe atomic.Pointer[func(*broker.Health)]
}

func (t *triggerHealth) describeWith(describe func(*broker.Health)) { t.describe.Store(&describe) }

// watch lists a message in Health.Stuck if it has failed, or once it has run for long.
func (t *triggerHealth) watch(stuck broker.Stuck) {
	t.describeWith(func(h *broker.Health) {
		if stuck.Err != nil || time.Since(stuck.Since) >= slowHandler {
			h.Stuck = append(h.Stuck, stuck)
		}
	})
}

// Health says how reading is going. It changes only while something reads.
func (c *Consumer) Health() broker.Health {
	h, t := c.monitor.Health(), &c.health
	h.Handled, h.Retried, h.SetAside = t.handled.Load(), t.retried.Load(), t.setAside.Load()
	if describe := t.describe.Load(); describe != nil {
		(*describe)(&h)
	}
	slices.SortFunc(h.Paused, broker.Partition.Compare)
	h.Paused = slices.Compact(h.Paused)
	slices.SortFunc(h.Stuck, func(a, b broker.Stuck) int {
		return cmp.Or(a.Since.Compare(b.Since), a.Partition.Compare(b.Partition), cmp.Compare(a.Offset, b.Offset))
	})
	h.StuckCount = len(h.Stuck)
	h.Stuck = slices.Clone(h.Stuck[:min(len(h.Stuck), maxStuck)])
	for i := range h.Stuck {
		h.Stuck[i].Key = bytes.Clone(h.Stuck[i].Key) // or it would keep its fetch in memory
	}
	return h
}

// stuckAt returns the entry of Health.Stuck for a message whose first attempt is running.
func stuckAt(m *broker.Message, since time.Time) broker.Stuck {
	return broker.Stuck{Partition: broker.Partition{Topic: m.Topic, ID: m.Partition}, Offset: m.Offset, Key: m.Key, Since: since, Attempts: 1}
}

// describe adds the scheduler's part to h.
func (s *scheduler) describe(h *broker.Health) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, w := range s.workers {
		h.Handled += w.handled.Load()
		m, t := w.current.Load(), w.turn
		if t.queue == nil || m == nil || now.Sub(t.began) < slowHandler || t.queue.failure != nil && !t.queue.failure.over() {
			continue
		}
		stuck := stuckAt(m, t.began)
		stuck.Waiting = max(t.queue.len()-1, 0)
		h.Stuck = append(h.Stuck, stuck)
	}
	for q, f := range s.failing {
		if c := f.run.content.Load(); c != nil && !f.over() {
			stuck := stuckAt(&c.messages[c.index(f.bit)], f.since)
			stuck.Attempts, stuck.Err, stuck.Waiting = f.attempts, f.err, max(q.len()-1, 0)
			h.Stuck = append(h.Stuck, stuck)
		}
	}
}
