package fetch

import (
	"context"
	"slices"
	"sync"
	"time"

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
	r.cursors[p] = c
	r.share.setPending(c, true)
	return c
}

// revokeTimeout bounds the look at the topics when partitions are given up.
const revokeTimeout = time.Second

// Revoke takes partitions from a member's share, and returns their leases, which are dead.
func (r *Reader) Revoke(partitions []broker.Partition) (revoked []*broker.Lease) {
	r.mu.Lock()
	var unread []*cursor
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
			unread = append(unread, c)
		}
	}
	if len(r.cursors) == 0 {
		r.share.settle(false) // also if the share was empty
	}
	r.route()
	r.mu.Unlock()
	r.reportDeleted(unread)
	return revoked
}

// reportDeleted covers a group that takes a deleted topic back before a refresh
// has missed it. No next owner will read what is left of it.
func (r *Reader) reportDeleted(unread []*cursor) {
	if len(unread) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(r.life, revokeTimeout)
	defer cancel()
	layout, err := logs.Describe(ctx, r.cfg.Transport, topicsOf(slices.Values(unread)))
	for _, c := range unread {
		if leader, exists := layout[c.partition]; err == nil && (!exists || checkpoint.Remade(c.at.Log, leader.Log)) {
			r.leases.Report(broker.Gap{Lease: c.lease, To: c.end}, c.returned.Load())
		}
	}
}
