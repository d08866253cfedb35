package fetch

import (
	"context"
	"maps"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// An assignment works out Fetched.Assigned: the reader knows its partitions, and has a lease on each.
type assignment struct {
	leases *lease.Table

	mu      sync.Mutex
	final   bool             // no rebalance is still to bring the reader its partitions
	pending map[*cursor]bool // assigned partitions that have no lease yet
}

func (a *assignment) setFinal(final bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.final = final
	a.leases.SetAssigned(a.final && len(a.pending) == 0)
}

func (a *assignment) setPending(c *cursor, pending bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pending == nil {
		a.pending = map[*cursor]bool{}
	}
	if pending {
		a.pending[c] = true
	} else {
		delete(a.pending, c)
	}
	a.leases.SetAssigned(a.final && len(a.pending) == 0)
}

// SetAssignmentFinal says whether the group has given this member its partitions, which may be none.
func (r *Reader) SetAssignmentFinal(final bool) { r.assignment.setFinal(final) }

// AssignmentFinal returns what SetAssignmentFinal last set, or false if all partitions were revoked since.
func (r *Reader) AssignmentFinal() bool {
	r.assignment.mu.Lock()
	defer r.assignment.mu.Unlock()
	return r.assignment.final
}

// Has reports whether a partition was assigned, and hasn't been revoked since.
func (r *Reader) Has(p broker.Partition) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cursors[p] != nil
}

// Assign adds partitions to a group's member, and returns how many it now has. Their leases are granted later,
// once their committed offsets are read.
func (r *Reader) Assign(partitions []broker.Partition) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range partitions {
		if r.cursors[p] == nil && r.ctx.Err() == nil {
			r.addCursor(p).started = false
			r.refreshSoon()
		}
	}
	return len(r.cursors)
}

func (r *Reader) addCursor(p broker.Partition) *cursor {
	c := &cursor{reader: r, partition: p, leader: rpc.Leader{Node: rpc.NoLeader}, started: true}
	c.position, c.reportGaps = r.sub.StartOf(p)
	r.cursors[p], c.newest = c, c.position.Log
	r.assignment.setPending(c, true)
	return c
}

// Revoke takes partitions from a group's member. It revokes their leases and returns them.
func (r *Reader) Revoke(partitions []broker.Partition) (revoked []*broker.Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range partitions {
		c := r.cursors[p]
		if c == nil {
			continue
		}
		r.stopWorkerOf(c)
		delete(r.cursors, p)
		if len(r.cursors) == 0 {
			r.assignment.setFinal(false) // before setPending, which could otherwise report "assigned" for a moment
		}
		r.assignment.setPending(c, false)
		if l := r.leases.Revoke(p); l != nil {
			revoked = append(revoked, l)
		}
		if c.lease != nil && c.firstUnfinished() < c.end {
			r.revoked[p] = c
			r.refreshSoon()
		}
	}
	if len(r.cursors) == 0 {
		r.assignment.setFinal(false) // also if it had no partition before
	}
	r.updateWorkers()
	return revoked
}

// checkRevoked reports gaps in partitions that were revoked with messages unread. A deletion or an outage may
// be why they were revoked, and the next owner can't know that those messages existed. Each partition is
// checked once.
func (r *Reader) checkRevoked(ctx context.Context, leaders rpc.Leaders, revoked map[broker.Partition]*cursor) error {
	furthest, existing := broker.Positions{}, rpc.Leaders{}
	for p, c := range revoked {
		if leader, exists := leaders[p]; exists {
			furthest[p], existing[p] = c.furthest(), leader
		}
	}
	found, err := rpc.Locate(ctx, r.cfg.Transport, leaders, furthest)
	maps.DeleteFunc(existing, func(p broker.Partition, _ rpc.Leader) bool { return found[p].Offset == furthest[p].Offset })
	stored, failure := rpc.GroupOffsets(ctx, r.cfg.Transport, r.sub.Group, existing)
	if failure != nil {
		return failure
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, c := range revoked {
		at, located := found[p]
		if _, exists := leaders[p]; exists && !located {
			continue
		}
		if r.revoked[p] == c {
			delete(r.revoked, p)
		}
		gap := broker.Gap{Lease: c.lease, From: at.Offset, To: c.furthest().Offset}
		// Another member may have read further before the log was truncated.
		if done := stored.Positions[p]; !checkpoint.Remade(done.Log, c.position.Log) && done.Log.Epoch < at.Log.Epoch {
			gap.From = max(gap.From, done.Offset)
		}
		if gap.From < gap.To {
			r.leases.Report(gap, c.returned.Load())
		}
	}
	return err
}

// confirmRecreated lets a member go on to topics that have taken the place of its own. A classic group assigns by name, so
// they are its own too. A group of the type consumer assigns by id, and may have given them to others, whose
// commits this member's wouldn't even fence.
func (r *Reader) confirmRecreated(ctx context.Context, unconfirmed rpc.Leaders, asked map[broker.Partition]*cursor) error {
	if len(unconfirmed) == 0 {
		return nil
	}
	held, byID, err := rpc.HeldByID(ctx, r.cfg.Transport, r.cfg.Member(), unconfirmed)
	if err != nil {
		return err
	}
	if byID && r.cfg.HeartbeatNow != nil {
		r.cfg.HeartbeatNow()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range unconfirmed {
		c := asked[p]
		c.unconfirmed = byID && !held[p]
		c.started = c.started && !byID // another member may have committed meanwhile
		if c.unconfirmed || !c.started {
			r.refreshSoon()
		}
	}
	r.updateWorkers()
	return nil
}
