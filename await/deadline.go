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
	// deadlineBatchDelay is the pause between requests for the end offsets. The waits that
	// become overdue meanwhile share the next request.
	deadlineBatchDelay = 20 * time.Millisecond
	// endsRefreshInterval is how long to wait for the scanner before asking for the ends
	// again. If a topic was deleted or truncated, it would never reach the old ones.
	endsRefreshInterval = time.Second
)

// A signal wakes one goroutine. It needs a buffer of one, and send never blocks.
type signal chan struct{}

func (s signal) send() { wait.Signal(s) }

// markOverdue queues a wait whose deadline has passed for expireOverdue. One that is still
// resuming is queued later, by addToHub. The caller holds hub.mu.
func (w *Waiter) markOverdue() {
	h := w.hub
	if _, resuming := h.resuming[w]; !resuming && !w.finished {
		h.overdue = append(h.overdue, w)
		h.newlyOverdue.send()
	}
	w.overdue = true
}

// expireOverdue runs on its own goroutine until the hub stops. When waits become overdue, it
// asks for the end offsets, and times the waits out once the scanner has reached those.
// So a reply that was written in time is always found, however far behind the scanner is.
func (h *Hub) expireOverdue(b broker.Broker, sub broker.Subscription) error {
	for {
		if _, err := wait.For(h.lifetime, h.newlyOverdue); err != nil {
			return err
		}
		h.mu.Lock()
		overdue := h.overdue
		h.overdue = nil
		h.mu.Unlock()

		var ends map[broker.Partition]broker.Bounds
		for expired := false; !expired; {
			current, err := discovery.Bounds(h.lifetime, b, sub)
			switch {
			case err == nil:
				ends = keepFirstEnds(ends, current)
				expired = h.expireAtEnds(ends, current, overdue, timeoutError(discovery.Missing(sub, current)))
			case !errors.Is(err, broker.ErrUnavailable):
				return err
			default:
				h.monitor.RecordError(err)
			}
			if err := wait.Sleep(h.lifetime, deadlineBatchDelay); err != nil {
				return err
			}
		}
	}
}

// timeoutError names the topics that don't exist, so that a misspelt one doesn't look like a quiet one.
func timeoutError(missing []string) error {
	if len(missing) == 0 {
		return context.DeadlineExceeded
	}
	return fmt.Errorf("%w: %w: %q", context.DeadlineExceeded, broker.ErrUnknownTopic, missing)
}

// keepFirstEnds keeps the ends that were seen first, so that new messages don't put off a
// time-out. It drops partitions that are gone, and takes the current end of a log that has changed.
func keepFirstEnds(first, current map[broker.Partition]broker.Bounds) map[broker.Partition]broker.Bounds {
	if first == nil {
		return maps.Clone(current)
	}
	for p, old := range first {
		if ends, exists := current[p]; !exists {
			delete(first, p)
		} else if ends.Log != old.Log || ends.End+ends.Held < old.End+old.Held {
			first[p] = ends
		}
	}
	return first
}

// expireAtEnds times the waits out if the scanner reaches the ends within
// endsRefreshInterval, and reports whether it did.
func (h *Hub) expireAtEnds(ends, current map[broker.Partition]broker.Bounds, overdue []*Waiter, timeoutErr error) bool {
	ctx, cancel := context.WithTimeout(h.lifetime, endsRefreshInterval)
	defer cancel()
	for first := true; ; first = false {
		h.mu.Lock()
		reached := h.positions.scannedTo(ends) && !h.positions.readsDeletedPartition(current)
		if reached {
			for _, w := range overdue {
				w.finish(nil, w.addKeyError(timeoutErr))
			}
		} else if first {
			h.interruptFetch() // a reader without a long poll may be asleep
		}
		h.mu.Unlock()
		if reached {
			return true
		}
		if _, err := wait.For(ctx, h.scanned); err != nil {
			return false
		}
	}
}

// readsDeletedPartition reports whether the reader has yet to notice that a partition is gone.
// It may then report a gap, which a wait must get in place of a time-out.
func (p *positions) readsDeletedPartition(existing map[broker.Partition]broker.Bounds) bool {
	return slices.ContainsFunc(p.leases, func(l *broker.Lease) bool {
		if l == nil || l.Revoked() || l.Log() == (broker.Log{}) {
			return false
		}
		_, exists := existing[l.Partition]
		return !exists
	})
}

// scannedTo reports whether every message before the ends has been scanned, including
// those that an open transaction holds back.
func (p *positions) scannedTo(ends map[broker.Partition]broker.Bounds) bool {
	for partition, end := range ends {
		written := end.End + end.Held
		if written == 0 || end.Log == (broker.Log{}) && end.First == written {
			continue // it is empty, and a backend without log ids reports no gap that would move us on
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
