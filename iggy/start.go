package iggy

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// grantLease creates the cursor and the lease for a partition that the reader has just got. heldID is
// the ID of a Single group's lock.
func (r *reader) grantLease(ctx context.Context, store *groupStore, topic topicInfo, id int32, heldID lockID) error {
	p, conn := store.partition(id), store.conn
	c := &cursor{lease: &broker.Lease{Partition: p}, lockID: heldID, generation: r.broker.server.Generation(), verifiedAt: time.Now()}
	start, err := r.startPosition(ctx, store, c, topic)
	if err != nil {
		return err
	}
	if !c.reportGaps {
		if start.Offset, err = r.broker.oldestOffset(ctx, conn, p, topic.Partitions[id]); err != nil {
			return err
		}
	}
	if start, c.prevTime, err = locate(ctx, conn, p, topic.id, start); err != nil {
		return err
	}
	c.next, c.delivered = start.Offset, start.Offset
	// This flushes the messages before the start too, because the caller may save that position.
	if err := r.advanceEnd(ctx, conn, c, max(c.next, topic.Partitions[id].End)); err != nil {
		return err
	}
	// If a crash left the stored offset past the end, the server lowers it, but only in memory. Unless
	// it is stored again, the next restart brings the old value back.
	if c.committed > 0 {
		if err := store.storeOffset(ctx, id, c.next); err != nil {
			return err
		}
		c.committed = c.next
	}
	c.lease.Start = c.next
	c.lease.SetLog(start.Log)
	c.lease.SetNote(c.note)
	r.cursors[p] = c
	r.everLeased.Store(p, nil)
	r.leases.Grant(c.lease)
	return nil
}

// startPosition returns where a new cursor begins: at the group's offset, where the previous lease
// left off, or at the subscription's start. It also loads the group's state into c.
func (r *reader) startPosition(ctx context.Context, store *groupStore, c *cursor, topic topicInfo) (start broker.Position, err error) {
	p := c.lease.Partition
	previous := r.cursors[p]
	if previous != nil && previous.lockID != c.lockID && previous.lease.Log().ID == topic.id {
		previous = nil // another reader has had the partition since
	}
	if previous == nil {
		start, c.reportGaps = r.subscriptionStart(p, topic)
	} else {
		if err := r.verifyCursor(ctx, store.conn, previous); err != nil {
			return start, err
		}
		start, c.reportGaps = r.resumePosition(previous), previous.reportGaps || previous.truncated
	}
	if r.sub.Group == "" {
		return start, nil
	}

	if c.committed, c.lease.Stored, err = store.nextOffset(ctx, p.ID); err != nil {
		return start, err
	}
	if err := store.loadMarks(ctx); err != nil {
		return start, err
	}
	c.note, c.hasStartMark, c.reportGaps = store.noteOf(p.ID), store.hasStartMark(p.ID), c.reportGaps || c.lease.Stored
	// The stored offset wins over the previous lease if it is lower. A higher one wins only if another
	// reader stored it, in a log that hasn't been truncated.
	if c.lease.Stored && (previous == nil || c.committed < start.Offset || !previous.truncated && c.committed != previous.committed) {
		start = broker.Position{Offset: c.committed}
	}
	return start, nil
}

// subscriptionStart returns the start that the subscription asks for, lowered to where the log was
// truncated, if it was.
func (r *reader) subscriptionStart(p broker.Partition, topic topicInfo) (start broker.Position, exact bool) {
	start, exact = r.sub.StartOf(p)
	if truncatedAt, ok := r.lowestReused[p]; ok && (start.Log.ID == "" || start.Log.ID == topic.id) {
		start.Offset = min(start.Offset, truncatedAt)
	}
	return start, exact
}

// resumePosition returns the first position of a revoked lease that the caller hasn't finished.
func (r *reader) resumePosition(previous *cursor) broker.Position {
	r.deliverMu.Lock()
	next := previous.delivered
	r.deliverMu.Unlock()
	if r.sub.Unfinished != nil {
		next = min(next, r.sub.Unfinished(previous.lease))
	}
	if previous.truncated {
		next = min(next, previous.truncatedAt)
	}
	return broker.Position{Offset: next, Log: previous.lease.Log()}
}
