// Package lease keeps a reader's leases, which of them are paused, and the events that its next Fetch must
// report: new leases, gaps, errors, and whether it is assigned.
package lease

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A Table connects a backend's background goroutines, which grant and revoke leases, with its Fetch, which
// calls News. It is safe for concurrent use. The zero Table is empty.
type Table struct {
	// Granted is Subscription.Granted. Set it before the first Grant.
	Granted func(*broker.Lease)

	mu       sync.Mutex
	held     map[broker.Partition]*broker.Lease
	paused   Pauses // replaced with each change
	assigned bool
	closed   bool

	news    bool // something has happened since News was last called
	granted []*broker.Lease
	gaps    []broker.Gap
	failure error
	wake    context.CancelFunc // ends the wait of the running Fetch
}

// Grant adds a lease, and revokes an older one on its partition.
func (t *Table) Grant(l *broker.Lease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		l.Revoke()
		return
	}
	if old := t.held[l.Partition]; old != nil {
		old.Revoke()
	}
	if t.held == nil {
		t.held = map[broker.Partition]*broker.Lease{}
	}
	t.held[l.Partition] = l
	t.granted = append(t.granted, l)
	if t.Granted != nil {
		t.Granted(l)
	}
	t.wakeFetch()
}

// Revoke ends and returns the lease on p, if there is one.
func (t *Table) Revoke(p broker.Partition) *broker.Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.held[p]
	if l == nil {
		return nil
	}
	delete(t.held, p)
	l.Revoke()
	t.wakeFetch()
	return l
}

// Held returns the lease on p, or nil.
func (t *Table) Held(p broker.Partition) *broker.Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held[p]
}

// Assigned returns what SetAssigned has set.
func (t *Table) Assigned() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.assigned
}

// SetAssigned sets Fetched.Assigned: whether the reader has been given its partitions.
func (t *Table) SetAssigned(assigned bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.assigned != assigned {
		t.assigned = assigned
		t.wakeFetch()
	}
}

// Report passes a gap to the next Fetch. next is the offset after the last message delivered under the gap's
// lease. If the gap reaches beyond next, that Fetch also returns an error.
func (t *Table) Report(gap broker.Gap, next int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.report(gap, next)
}

// Lose revokes the gap's lease and reports the gap in one step, so that no Fetch sees one without the other.
func (t *Table) Lose(gap broker.Gap, next int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	gap.Lease.Revoke()
	if t.held[gap.Lease.Partition] == gap.Lease {
		delete(t.held, gap.Lease.Partition)
	}
	t.report(gap, next)
}

func (t *Table) report(gap broker.Gap, next int64) {
	t.gaps = append(t.gaps, gap)
	if unread := gap.Unread(next); unread != nil && t.failure == nil {
		t.failure = unread
	}
	t.wakeFetch()
}

// Fail passes an error from the background to the next Fetch.
func (t *Table) Fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failure = err
	t.wakeFetch()
}

// Close revokes every lease, and any that is granted later.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.held {
		l.Revoke()
	}
	t.held, t.closed = nil, true
	t.wakeFetch()
}

func (t *Table) wakeFetch() {
	t.news = true
	if t.wake != nil {
		t.wake()
	}
}

// UntilNews returns a context for Fetch to wait on. It ends with ctx, after wait, or when News has something
// to return.
func (t *Table) UntilNews(ctx context.Context, wait time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wake = cancel
	if t.news || t.closed {
		cancel()
	}
	return ctx, cancel
}

// News returns, once, what has happened since it was last called.
func (t *Table) News() (broker.Fetched, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fetched, failure := broker.Fetched{Granted: t.granted, Assigned: t.assigned, Gaps: t.gaps}, t.failure
	t.news, t.granted, t.gaps, t.failure, t.wake = false, nil, nil, nil, nil
	return fetched, failure
}
