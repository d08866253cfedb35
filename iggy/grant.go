package iggy

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// grant mints a lease on a partition.
func (r *reader) grant(ctx context.Context, book *ledger, topic topicInfo, id int32, term holder) error {
	p, conn := book.partition(id), book.conn
	c := &cursor{lease: &broker.Lease{Partition: p}, term: term, era: r.broker.server.Era(), checked: time.Now()}
	start, err := r.startOf(ctx, book, c, topic)
	if err != nil {
		return err
	}
	if !c.exact {
		if start.Offset, err = r.broker.oldestOffset(ctx, conn, p, topic.Partitions[id]); err != nil {
			return err
		}
	}
	if start, c.stamp, err = locate(ctx, conn, p, topic.id, start); err != nil {
		return err
	}
	c.next, c.delivered = start.Offset, start.Offset
	// That flushes the start too, which the caller may save, as a hub's cursors do.
	if err := r.reach(ctx, conn, c, max(c.next, topic.Partitions[id].End)); err != nil {
		return err
	}
	// The server lowers an offset that a crash left past the end, but only in
	// memory: unless it is stored again, the next restart brings it back.
	if c.stored > 0 {
		if err := book.set(ctx, id, c.next); err != nil {
			return err
		}
		c.stored = c.next
	}
	c.lease.Start = c.next
	c.lease.SetLog(start.Log)
	c.lease.SetNote(c.note)
	r.cursors[p] = c
	r.granted.Store(p, nil)
	r.leases.Grant(c.lease)
	return nil
}

// startOf returns where c is to begin, and tells c what the group has stored.
func (r *reader) startOf(ctx context.Context, book *ledger, c *cursor, topic topicInfo) (start broker.Position, err error) {
	p := c.lease.Partition
	former := r.cursors[p]
	if former != nil && former.term != c.term && former.lease.Log().ID == topic.id {
		former = nil // another reader has had the partition since
	}
	if former == nil {
		start, c.exact = r.origin(p, topic)
	} else {
		if err := r.verify(ctx, book.conn, former); err != nil {
			return start, err
		}
		start, c.exact = r.resumption(former), former.exact || former.lost
	}
	if r.sub.Group == "" {
		return start, nil
	}

	if c.stored, c.lease.Stored, err = book.get(ctx, p.ID); err != nil {
		return start, err
	}
	if err := book.list(ctx); err != nil {
		return start, err
	}
	c.note, c.marked, c.exact = book.noteOf(p.ID), book.started(p.ID), c.exact || c.lease.Stored
	// An offset past what this reader needs counts only if another one stored it, in the same log.
	if c.lease.Stored && (former == nil || c.stored < start.Offset || !former.lost && c.stored != former.stored) {
		start = broker.Position{Offset: c.stored}
	}
	return start, nil
}

// origin is the subscription's start, as far as its log has lasted.
func (r *reader) origin(p broker.Partition, topic topicInfo) (start broker.Position, exact bool) {
	start, exact = r.sub.StartOf(p)
	if kept, ok := r.rewound[p]; ok && (start.Log.ID == "" || start.Log.ID == topic.id) {
		start.Offset = min(start.Offset, kept)
	}
	return start, exact
}

// resumption is the first position that the caller still needs of a dead lease.
func (r *reader) resumption(former *cursor) broker.Position {
	r.handoff.Lock()
	next := former.delivered
	r.handoff.Unlock()
	if r.sub.Unfinished != nil {
		next = min(next, r.sub.Unfinished(former.lease))
	}
	if former.lost {
		next = min(next, former.kept)
	}
	return broker.Position{Offset: next, Log: former.lease.Log()}
}
