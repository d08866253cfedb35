package await

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// judgePause gathers the waits that become overdue, so that they share one look at the log.
	judgePause = 20 * time.Millisecond
	// endsTrust is how long ends are waited for before they are checked: they can be deleted too.
	endsTrust = time.Second
)

// A signal wakes one goroutine, and never blocks.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// passDeadline queues a running wait for its time-out. A resuming one follows when it is linked.
func (w *Waiter) passDeadline() {
	h := w.hub
	if _, resuming := h.resuming[w]; !resuming && !w.finished {
		h.overdue = append(h.overdue, w)
		h.newlyOverdue.send()
	}
	w.overdue = true
}

// judgeDeadlines times waits out once the scanner has read all that was written by
// their deadlines. It returns why it can't go on.
func (h *Hub) judgeDeadlines(b broker.Broker, sub broker.Subscription) error {
	for {
		if _, err := wait.For(h.life, h.newlyOverdue); err != nil {
			return err
		}
		h.mu.Lock()
		overdue := h.overdue
		h.overdue = nil
		h.mu.Unlock()

		var ends map[broker.Partition]broker.Bounds
		for passed := false; !passed; {
			now, err := discovery.Bounds(h.life, b, sub)
			switch {
			case err == nil:
				ends = earlier(ends, now)
				passed = h.awaitEnds(ends, now, overdue, timeOut(discovery.Missing(sub, now)))
			case !errors.Is(err, broker.ErrUnavailable):
				return err
			default:
				h.monitor.RecordError(err)
			}
			if err := wait.Sleep(h.life, judgePause); err != nil {
				return err
			}
		}
	}
}

// timeOut names the topics that don't exist, so that a misspelt one can't pass for a quiet one.
func timeOut(missing []string) error {
	if len(missing) == 0 {
		return context.DeadlineExceeded
	}
	return fmt.Errorf("%w: %w: %q", context.DeadlineExceeded, broker.ErrUnknownTopic, missing)
}

// earlier keeps, of the partitions that still exist, the ends that were seen first.
func earlier(first, now map[broker.Partition]broker.Bounds) map[broker.Partition]broker.Bounds {
	if first == nil {
		return maps.Clone(now)
	}
	for p, old := range first {
		if ends, exists := now[p]; !exists {
			delete(first, p)
		} else if ends.Log != old.Log || ends.End+ends.Held < old.End+old.Held {
			first[p] = ends
		}
	}
	return first
}

// awaitEnds times the waits out if the scanner reaches the ends soon.
func (h *Hub) awaitEnds(ends, now map[broker.Partition]broker.Bounds, overdue []*Waiter, timeOut error) bool {
	ctx, cancel := context.WithTimeout(h.life, endsTrust)
	defer cancel()
	for first := true; ; first = false {
		h.mu.Lock()
		passed := h.positions.passed(ends) && !h.positions.readsDeleted(now)
		if passed {
			for _, w := range overdue {
				w.finish(nil, w.explain(timeOut))
			}
		} else if first {
			h.interrupt() // a reader without a long poll may be asleep
		}
		h.mu.Unlock()
		if passed {
			return true
		}
		if _, err := wait.For(ctx, h.scanned); err != nil {
			return false
		}
	}
}

// readsDeleted reports whether the reader has yet to notice that a partition is gone, and to tell what was unread.
func (p *positions) readsDeleted(existing map[broker.Partition]broker.Bounds) bool {
	return slices.ContainsFunc(p.leases, func(l *broker.Lease) bool {
		if l == nil || l.Revoked() || l.Log() == (broker.Log{}) {
			return false
		}
		_, exists := existing[l.Partition]
		return !exists
	})
}

// passed reports whether all that lies before the ends has been judged, open transactions included.
func (p *positions) passed(ends map[broker.Partition]broker.Bounds) bool {
	for partition, end := range ends {
		written := end.End + end.Held
		if written == 0 || end.Log == (broker.Log{}) && end.First == written {
			continue // a backend that doesn't name its logs reports no gap
		}
		slot, known := p.slots[partition]
		if !known || p.next.live.at(slot) < written || p.leases[slot] == nil || p.leases[slot].Revoked() {
			return false
		}
		if log := p.leases[slot].Log(); checkpoint.Remade(log, end.Log) || log.Epoch < end.Log.Epoch {
			return false
		}
	}
	return true
}
