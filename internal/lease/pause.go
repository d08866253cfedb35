package lease

import (
	"context"
	"maps"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Pauses has the leases that were paused at one moment. It never changes, so all the chunks that are checked
// against it get the same answer.
type Pauses map[*broker.Lease]*pause

type pause struct {
	since  time.Time
	ctx    context.Context // ends when the lease is resumed
	resume context.CancelFunc
}

// SetPaused implements broker.Pauser. It ignores a lease that the Table doesn't hold.
func (t *Table) SetPaused(l *broker.Lease, paused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.paused[l]
	if paused == (before != nil) || paused && t.held[l.Partition] != l {
		return
	}
	next := Pauses{}
	maps.Copy(next, t.paused)
	maps.DeleteFunc(next, func(other *broker.Lease, _ *pause) bool { return other == l || other.Revoked() })
	if paused {
		p := &pause{since: time.Now()}
		p.ctx, p.resume = context.WithCancel(context.Background())
		next[l] = p
	} else {
		before.resume()
	}
	t.paused = next
}

// Paused returns the leases that are paused now. Some may have been revoked since they were paused.
func (t *Table) Paused() Pauses {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.paused
}

// AllPaused is Paused if the Table has leases and all of them are paused. Otherwise it is empty.
func (t *Table) AllPaused() Pauses {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.held {
		if !t.paused.Has(l) {
			return nil
		}
	}
	return t.paused.Only(func(l *broker.Lease) bool { return t.held[l.Partition] == l })
}

// Has reports whether l is one of the leases.
func (ps Pauses) Has(l *broker.Lease) bool { return ps[l] != nil }

// Only returns those of the leases for which keep is true.
func (ps Pauses) Only(keep func(*broker.Lease) bool) Pauses {
	kept := maps.Clone(ps)
	maps.DeleteFunc(kept, func(l *broker.Lease, _ *pause) bool { return !keep(l) })
	return kept
}

// AnyYounger reports whether one of the pauses began less than age ago.
func (ps Pauses) AnyYounger(age time.Duration) bool {
	for _, p := range ps {
		if time.Since(p.since) < age {
			return true
		}
	}
	return false
}

// AnyResumed reports whether one of the leases has been resumed since.
func (ps Pauses) AnyResumed() bool {
	for _, p := range ps {
		if p.ctx.Err() != nil {
			return true
		}
	}
	return false
}

// UntilResumed returns a context that ends with ctx, or once one of the leases is resumed.
func (ps Pauses) UntilResumed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stops := make([]func() bool, 0, len(ps))
	for _, p := range ps {
		stops = append(stops, context.AfterFunc(p.ctx, cancel))
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}
