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

// commitTimeout limits a commit that the consumer makes on its own.
const commitTimeout = 10 * time.Second

// A committer commits each partition up to its first unfinished message. The timer,
// Close and the Commit methods all go through it, one at a time, so an older commit
// never lands after a newer one. It also keeps the list of assigned partitions.
type committer struct {
	send       func(context.Context, map[*broker.Lease]offsetCommit) error
	committing wait.Mutex // held for the whole of a commit

	mu sync.Mutex
	// current has the state of each partition's newest lease, even if that is revoked.
	current map[broker.Partition]*partitionState
	// previous has that of the last earlier lease that a fetch reported. A gap may
	// still arrive for it, and handleGap must know how far it was read.
	previous map[broker.Partition]*partitionState
}

func newCommitter(send func(context.Context, map[*broker.Lease]offsetCommit) error) *committer {
	return &committer{
		send: send, committing: wait.NewMutex(),
		current: map[broker.Partition]*partitionState{}, previous: map[broker.Partition]*partitionState{},
	}
}

// add makes ps its partition's current state, unless its lease is already known or has been replaced.
func (c *committer) add(ps *partitionState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.current[ps.lease.Partition]
	if last != nil && (last.lease == ps.lease || ps.revoked()) {
		return
	}
	c.current[ps.lease.Partition] = ps
	if last != nil && last.seenByFetch.Load() {
		c.previous[ps.lease.Partition] = last
	}
}

// lookup returns the state of a current or previous lease, or nil.
func (c *committer) lookup(lease *broker.Lease) *partitionState {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ps := range [...]*partitionState{c.current[lease.Partition], c.previous[lease.Partition]} {
		if ps != nil && ps.lease == lease {
			return ps
		}
	}
	return nil
}

// all returns the current state of every partition that has ever been assigned.
func (c *committer) all() []*partitionState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.current))
}

// live returns the state of the partitions that are assigned now.
func (c *committer) live() []*partitionState {
	return slices.DeleteFunc(c.all(), (*partitionState).revoked)
}

// finished is the Subscription.Finished hook.
func (c *committer) finished(lease *broker.Lease) (next int64, ok bool) {
	if ps := c.lookup(lease); ps != nil {
		return ps.finalCommit()
	}
	return 0, false
}

// unfinished is the Subscription.Unfinished hook.
func (c *committer) unfinished(lease *broker.Lease) int64 {
	if ps := c.lookup(lease); ps != nil {
		return ps.resumeOffset()
	}
	return lease.Start
}

// hasUncommittedWork reports whether finished messages are waiting for a commit.
func (c *committer) hasUncommittedWork() bool {
	return slices.ContainsFunc(c.live(), func(ps *partitionState) bool {
		commit, ok := ps.pendingCommit()
		return ok && commit.moved
	})
}

// commit sends the pending commit of every assigned partition. A lease that is revoked
// meanwhile is no error here; callers that care ask partitionState.revokedBefore.
func (c *committer) commit(ctx context.Context) error {
	return c.committing.Do(ctx, func() error { return c.commitLocked(ctx) })
}

// commitLocked is commit for a caller that holds c.committing.
func (c *committer) commitLocked(ctx context.Context) error {
	owned, next, moved := c.live(), map[*broker.Lease]offsetCommit{}, false
	for _, ps := range owned {
		if commit, ok := ps.pendingCommit(); ok {
			next[ps.lease], moved = commit, moved || commit.moved
		}
	}
	if len(next) == 0 {
		return nil
	}
	err := c.send(ctx, next)
	if errors.Is(err, broker.ErrGroupActive) && !moved {
		err = nil // this was only a keep-alive, and the group's members see to that
	}
	failed := err != nil && !errors.Is(err, broker.ErrRevoked)
	for _, ps := range owned {
		switch commit, sent := next[ps.lease]; {
		case sent && failed:
			// The request may still reach the broker, and undo a later transaction's offsets.
			// So Poll starts no transactional batch until a commit has succeeded.
			ps.forceCommit()
		case sent && (err == nil || !ps.revoked()):
			ps.markCommitted(commit)
		}
	}
	if failed {
		return err
	}
	return nil
}

// commitEvery is the commit timer. It runs until ctx ends.
func (c *committer) commitEvery(ctx context.Context, interval time.Duration, fail func(error)) {
	for wait.Sleep(ctx, min(interval, keepAliveInterval)) == nil {
		attempt, cancel := context.WithTimeout(ctx, commitTimeout)
		err := c.commit(attempt)
		cancel()
		if err != nil && ctx.Err() == nil {
			fail(err)
		}
	}
}

// isTransient reports whether trying again may cure err.
func isTransient(err error) bool {
	return errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}
