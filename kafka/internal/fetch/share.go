package fetch

import (
	"context"
	"maps"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// A share tells the lease table when the reader has all its partitions.
type share struct {
	leases *lease.Table

	mu      sync.Mutex
	settled bool             // the group has dealt
	pending map[*cursor]bool // ours, and still without a lease
}

func (s *share) settle(settled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settled = settled
	s.leases.SetAssigned(s.settled && len(s.pending) == 0)
}

func (s *share) setPending(c *cursor, pending bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending = map[*cursor]bool{}
	}
	if s.pending[c] = true; !pending {
		delete(s.pending, c)
	}
	s.leases.SetAssigned(s.settled && len(s.pending) == 0)
}

// Settle says whether the group has dealt this member its share.
func (r *Reader) Settle(settled bool) { r.share.settle(settled) }

// Assign adds partitions to a member's share, and returns its size. Their leases
// follow, once it is known where they start.
func (r *Reader) Assign(partitions []broker.Partition) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range partitions {
		if r.cursors[p] == nil && r.life.Err() == nil {
			r.add(p).started = false
			r.refreshSoon()
		}
	}
	return len(r.cursors)
}

func (r *Reader) add(p broker.Partition) *cursor {
	c := &cursor{reader: r, partition: p, leader: logs.Leader{Node: logs.NoLeader}, started: true}
	c.at, c.exact = r.sub.StartOf(p)
	r.cursors[p], c.newest = c, c.at.Log
	r.share.setPending(c, true)
	return c
}

// Revoke takes partitions from a member's share, and returns their leases, which are dead.
func (r *Reader) Revoke(partitions []broker.Partition) (revoked []*broker.Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range partitions {
		c := r.cursors[p]
		if c == nil {
			continue
		}
		r.haltSourceOf(c)
		if delete(r.cursors, p); len(r.cursors) == 0 {
			r.share.settle(false)
		}
		r.share.setPending(c, false)
		if l := r.leases.Revoke(p); l != nil {
			revoked = append(revoked, l)
		}
		if c.lease != nil && c.unfinished() < c.end {
			r.parted[p] = c
			r.refreshSoon()
		}
	}
	if len(r.cursors) == 0 {
		r.share.settle(false) // also if the share was empty
	}
	r.route()
	return revoked
}

// checkParted reports what has been lost of partitions that were revoked with
// messages unread. A deletion or an outage can be why they were revoked, and no next
// owner would know of those messages. Each is looked at once.
func (r *Reader) checkParted(ctx context.Context, layout logs.Layout, parted map[broker.Partition]*cursor) error {
	furthest, existing := broker.Positions{}, logs.Layout{}
	for p, c := range parted {
		if leader, exists := layout[p]; exists {
			furthest[p], existing[p] = c.furthest(), leader
		}
	}
	found, err := logs.Locate(ctx, r.cfg.Transport, layout, furthest)
	maps.DeleteFunc(existing, func(p broker.Partition, _ logs.Leader) bool { return found[p].Offset == furthest[p].Offset })
	stored, failure := logs.Stored(ctx, r.cfg.Transport, r.sub.Group, existing)
	if failure != nil {
		return failure
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, c := range parted {
		at, located := found[p]
		if _, exists := layout[p]; exists && !located {
			continue
		}
		if r.parted[p] == c {
			delete(r.parted, p)
		}
		gap := broker.Gap{Lease: c.lease, From: at.Offset, To: c.furthest().Offset}
		// Another member may have read on before the log was cut.
		if done := stored.Positions[p]; !checkpoint.Remade(done.Log, c.at.Log) && done.Log.Epoch < at.Log.Epoch {
			gap.From = max(gap.From, done.Offset)
		}
		if gap.From < gap.To {
			r.leases.Report(gap, c.returned.Load())
		}
	}
	return err
}
