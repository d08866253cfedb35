package fetch

import (
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// A cursor is the position in one partition.
type cursor struct {
	reader    *Reader
	partition broker.Partition

	// These change under the Reader's lock, while no source has the cursor.
	leader    logs.Leader
	started   bool      // a member's stored position has been read
	missed    time.Time // when the partition was first not found; zero while it exists
	deleted   bool
	newest    broker.Log // the latest that the start or a server has named
	regressed time.Time  // since when servers name an earlier epoch than that
	former    string     // the id of the topic before it was made anew
	source    *source

	// A running source owns the rest.
	lease  *broker.Lease   // nil until the position is located
	at     broker.Position // of what Fetch hasn't taken
	exact  bool            // whether anything deleted below the log's start is a gap
	stored bool
	note   string
	end    int64 // the log's, as last seen
	// replica is read in the leader's place until replicaEnds.
	replica     int32
	replicaEnds time.Time

	// returned is the offset after what Fetch has returned under the lease.
	returned atomic.Int64
}

// node returns the server to fetch from.
func (c *cursor) node() int32 {
	if time.Now().Before(c.replicaEnds) {
		return c.replica
	}
	return c.leader.Node
}

// located reports whether the position is known to lie in the leader's log.
func (c *cursor) located() bool { return c.lease != nil && c.at.Log == c.leader.Log }

// furthest is the position to locate. A log that is cut anywhere below its known end has lost messages.
func (c *cursor) furthest() broker.Position {
	return broker.Position{Offset: max(c.at.Offset, c.end), Log: c.at.Log}
}

// moveTo takes the answer to furthest, and sees that there is a lease.
func (c *cursor) moveTo(found broker.Position) {
	if found.Offset < c.furthest().Offset || checkpoint.Remade(c.at.Log, found.Log) {
		c.lose(found.Offset)
		c.at.Offset = min(c.at.Offset, found.Offset)
	}
	if c.at.Log = found.Log; c.lease != nil {
		c.lease.SetLog(found.Log)
		return
	}
	c.lease = &broker.Lease{Partition: c.partition, Start: c.at.Offset, Stored: c.stored}
	c.lease.SetLog(found.Log)
	c.lease.SetNote(c.note)
	c.returned.Store(c.at.Offset)
	c.reader.leases.Grant(c.lease)
	c.reader.share.setPending(c, false)
}

// lose ends the lease, because the offsets from from on are no longer what they were.
func (c *cursor) lose(from int64) {
	r := c.reader
	if c.lease != nil {
		r.cfg.Logger.Warn("kafka: a partition was deleted, made anew or cut short; what takes its place will be read",
			"partition", c.partition, "offset", from)
		r.share.setPending(c, true)
		r.leases.Lose(broker.Gap{Lease: c.lease, From: from, To: max(c.furthest().Offset, from)}, c.returned.Load())
		c.release()
	}
	c.end, c.stored = 0, false
}

// release forgets a dead lease, and goes back to what the caller still needs of it.
func (c *cursor) release() {
	c.at.Offset, c.note, c.lease, c.stored = c.unfinished(), c.lease.Note(), nil, false
}

func (c *cursor) unfinished() int64 {
	if ask := c.reader.sub.Unfinished; ask != nil {
		return min(c.at.Offset, ask(c.lease))
	}
	return min(c.at.Offset, c.returned.Load())
}
