package fetch

import (
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// A cursor is the reader's position in one partition, with the lease under which its messages are delivered.
type cursor struct {
	reader    *Reader
	partition broker.Partition

	// These are changed under Reader.mu. Those that a worker reads change only while no worker has the cursor.
	leader       rpc.Leader
	started      bool      // the start is known; for a group's member, that is once the committed offset is read
	missingSince time.Time // when metadata first lacked the partition; zero while it exists
	deleted      bool
	unconfirmed  bool       // the topic was recreated, and the group has yet to say that it is this member's
	newest       broker.Log // the highest epoch seen, in the start position or in metadata
	staleSince   time.Time  // since when metadata has shown an epoch below newest
	previousID   string     // the topic's id before it was recreated
	worker       *worker

	// A running worker owns the rest.
	lease      *broker.Lease   // nil until the position is located
	position   broker.Position // of the next message to deliver
	reportGaps bool            // whether it is a gap if the log starts after the position
	stored     bool            // whether the position is the group's committed one
	note       string          // for the next lease
	end        int64           // the log's last stable offset, as last seen
	// replica is a follower to fetch from in the leader's place, until replicaUntil.
	replica      int32
	replicaUntil time.Time

	// returned is the offset after what Fetch has returned under the lease.
	returned atomic.Int64
}

// node returns the server to fetch from.
func (c *cursor) node() int32 {
	if time.Now().Before(c.replicaUntil) {
		return c.replica
	}
	return c.leader.Node
}

// located reports whether the position is known to lie in the leader's log.
func (c *cursor) located() bool { return c.lease != nil && c.position.Log == c.leader.Log }

// furthest returns the position to check after a change of leader. It is the log's known end and not the
// cursor's own offset, because truncation anywhere below that end has lost messages.
func (c *cursor) furthest() broker.Position {
	return broker.Position{Offset: max(c.position.Offset, c.end), Log: c.position.Log}
}

// moveTo applies the result of locating c.furthest(). It reports a gap if the log was truncated or recreated,
// and grants a lease if the cursor has none.
func (c *cursor) moveTo(found broker.Position) {
	if found.Offset < c.furthest().Offset || checkpoint.Remade(c.position.Log, found.Log) {
		c.reportLoss(found.Offset)
		c.position.Offset = min(c.position.Offset, found.Offset)
	}
	c.position.Log = found.Log
	if c.lease != nil {
		c.lease.SetLog(found.Log)
		return
	}
	c.lease = &broker.Lease{Partition: c.partition, Start: c.position.Offset, Stored: c.stored}
	c.lease.SetLog(found.Log)
	c.lease.SetNote(c.note)
	c.returned.Store(c.position.Offset)
	c.reader.leases.Grant(c.lease)
	c.reader.assignment.setPending(c, false)
}

// reportLoss revokes the lease and reports a gap, because the messages from the offset from on are gone.
func (c *cursor) reportLoss(from int64) {
	r := c.reader
	if c.lease != nil {
		r.cfg.Logger.Warn("kafka: a partition was deleted, recreated or truncated; what takes its place will be read",
			"partition", c.partition, "offset", from)
		r.assignment.setPending(c, true)
		r.leases.Lose(broker.Gap{Lease: c.lease, From: from, To: max(c.furthest().Offset, from)}, c.returned.Load())
		c.dropLease()
	}
	c.end, c.stored = 0, false
}

// dropLease forgets a revoked lease, and moves back to the first message that the caller hasn't finished.
func (c *cursor) dropLease() {
	c.position.Offset, c.note, c.lease, c.stored = c.firstUnfinished(), c.lease.Note(), nil, false
}

// firstUnfinished returns the offset of the first message that the caller hasn't finished.
func (c *cursor) firstUnfinished() int64 {
	if ask := c.reader.sub.Unfinished; ask != nil {
		return min(c.position.Offset, ask(c.lease))
	}
	return min(c.position.Offset, c.returned.Load())
}
