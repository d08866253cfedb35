package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// commitTimeout bounds a commit that no caller's context does.
const commitTimeout = 10 * time.Second

// A committer stores each partition's finished prefix. Every commit goes
// through it, one at a time, so none can move an offset back.
type committer struct {
	store func(context.Context, map[*broker.Lease]store) error
	busy  wait.Mutex

	mu     sync.Mutex
	tracks map[broker.Partition]*track // the newest of each partition, dead or alive
	// replaced has the one before that the consumer has read under, which a gap may yet name.
	replaced map[broker.Partition]*track
}

func newCommitter(store func(context.Context, map[*broker.Lease]store) error) *committer {
	return &committer{store: store, busy: wait.NewMutex(), tracks: map[broker.Partition]*track{}, replaced: map[broker.Partition]*track{}}
}

// add takes a new lease's track, unless the lease has one or has been replaced.
func (c *committer) add(t *track) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.tracks[t.lease.Partition]
	if last != nil && (last.lease == t.lease || t.lease.Revoked()) {
		return
	}
	c.tracks[t.lease.Partition] = t
	if last != nil && last.adopted.Load() {
		c.replaced[t.lease.Partition] = last
	}
}

func (c *committer) trackOf(lease *broker.Lease) *track {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range [...]*track{c.tracks[lease.Partition], c.replaced[lease.Partition]} {
		if t != nil && t.lease == lease {
			return t
		}
	}
	return nil
}

func (c *committer) all() []*track {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.tracks))
}

// live returns the tracks whose leases last.
func (c *committer) live() []*track {
	return slices.DeleteFunc(c.all(), func(t *track) bool { return t.lease.Revoked() })
}

// finished is the Subscription.Finished hook.
func (c *committer) finished(lease *broker.Lease) (next int64, ok bool) {
	if t := c.trackOf(lease); t != nil {
		return t.handOver()
	}
	return 0, false
}

// unfinished is the Subscription.Unfinished hook.
func (c *committer) unfinished(lease *broker.Lease) int64 {
	if t := c.trackOf(lease); t != nil {
		return t.resume()
	}
	return lease.Start
}

// moved reports whether finished work is waiting for a commit.
func (c *committer) moved() bool {
	return slices.ContainsFunc(c.live(), func(t *track) bool {
		s, ok := t.uncommitted()
		return ok && s.moved
	})
}

// commit stores what is due under the live leases. One that dies meanwhile is
// no error here: whoever cares about it asks track.lost.
func (c *committer) commit(ctx context.Context) error {
	return c.busy.Do(ctx, func() error { return c.commitAlone(ctx) })
}

// commitAlone is commit for a caller that holds busy.
func (c *committer) commitAlone(ctx context.Context) error {
	tracks, next, moved := c.live(), map[*broker.Lease]store{}, false
	for _, t := range tracks {
		if s, ok := t.uncommitted(); ok {
			next[t.lease], moved = s, moved || s.moved
		}
	}
	if len(next) == 0 {
		return nil
	}
	err := c.store(ctx, next)
	if errors.Is(err, broker.ErrGroupActive) && !moved {
		err = nil // its members keep its positions alive
	}
	failed := err != nil && !errors.Is(err, broker.ErrRevoked)
	for _, t := range tracks {
		switch s, sent := next[t.lease]; {
		case sent && failed:
			t.setUnstored() // it may yet arrive, so no transaction may go before the next
		case sent && (err == nil || !t.lease.Revoked()):
			t.setStored(s)
		}
	}
	if failed {
		return err
	}
	return nil
}

// keepCommitting commits on a timer until ctx ends.
func (c *committer) keepCommitting(ctx context.Context, interval time.Duration, fail func(error)) {
	for wait.Sleep(ctx, min(interval, refreshInterval)) == nil {
		attempt, cancel := context.WithTimeout(ctx, commitTimeout)
		err := c.commit(attempt)
		cancel()
		if err != nil && ctx.Err() == nil {
			fail(err)
		}
	}
}

func transient(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}
