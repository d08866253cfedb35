package fetch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// deletedAfter is how long a partition must be missing to count as deleted. One server's metadata can lag
// behind the others'.
const deletedAfter = time.Second

// refreshLoop refreshes at each interval, and sooner when asked, until the Reader stops.
func (r *Reader) refreshLoop() {
	// rapid counts the refreshes in a row that came within a second of the last. They back off.
	rapid, last := 0, time.Time{}
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(r.cfg.RefreshInterval):
		case <-r.refreshNow:
		}
		rapid++
		if time.Since(last) > time.Second {
			rapid = 0
		} else if rapid > 1 {
			r.backOff(r.ctx, rapid-2)
		}
		err := cmp.Or(r.refresh(r.ctx), r.leaderless())
		r.health.record(r.ctx, r, err)
		if err != nil {
			r.refreshSoon()
		}
		last = time.Now()
	}
}

// leaderless returns an error if a partition has no leader. Such a partition has no worker that could report
// it.
func (r *Reader) leaderless() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, c := range r.cursors {
		if c.leader.Node == rpc.NoLeader && c.missingSince.IsZero() && c.leader.Log != (broker.Log{}) {
			return fmt.Errorf("read %s: %w", p, rpc.CodeError(kerr.LeaderNotAvailable.Code))
		}
	}
	return nil
}

// refresh loads metadata, and updates the cursors and the workers to match.
func (r *Reader) refresh(ctx context.Context) (err error) {
	r.mu.Lock()
	asked, revoked := maps.Clone(r.cursors), maps.Clone(r.revoked)
	r.mu.Unlock()
	topics := append(rpc.TopicsOf(asked), rpc.TopicsOf(revoked)...)
	if r.sub.Group == "" {
		if topics, err = discovery.Topics(ctx, r.cfg.Broker, r.sub); err != nil {
			return err
		}
	}
	leaders, err := rpc.Describe(ctx, r.cfg.Transport, topics)
	if err != nil {
		return err
	}
	unchecked := r.checkRevoked(ctx, leaders, revoked)
	unstarted, unconfirmed := r.applyMetadata(leaders, asked)
	err = rpc.WorseError(unchecked, r.loadCommitted(ctx, unstarted, asked))
	return rpc.WorseError(err, r.confirmRecreated(ctx, unconfirmed, asked))
}

// loadCommitted starts newly assigned partitions at the group's committed offsets.
func (r *Reader) loadCommitted(ctx context.Context, unstarted rpc.Leaders, asked map[broker.Partition]*cursor) error {
	if len(unstarted) == 0 {
		return nil
	}
	stored, err := rpc.GroupOffsets(ctx, r.cfg.Transport, r.sub.Group, unstarted)
	if err != nil {
		return fmt.Errorf("read offsets of group %q: %w", r.sub.Group, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range unstarted {
		// A cursor that was revoked meanwhile is no longer in r.cursors, so starting it does no harm.
		c := asked[p]
		if at, ok := stored.Positions[p]; ok {
			c.position, c.newest, c.reportGaps, c.stored, c.note = at, at.Log, true, true, stored.Notes[p]
		}
		c.started = true
	}
	r.updateWorkers()
	return nil
}

// applyMetadata updates the cursors that existed when the metadata was requested. It returns the partitions
// whose committed offsets have yet to be read, and those for confirmRecreated.
func (r *Reader) applyMetadata(leaders rpc.Leaders, asked map[broker.Partition]*cursor) (unstarted, unconfirmed rpc.Leaders) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sub.Group == "" {
		for p := range leaders {
			if asked[p] == nil && discovery.Covers(r.sub, p) {
				asked[p] = r.addCursor(p)
			}
		}
	}
	unstarted, unconfirmed = rpc.Leaders{}, rpc.Leaders{}
	for p, c := range asked {
		switch leader, exists := leaders[p]; {
		case r.cursors[p] != c:
		case !exists:
			// If partition 0 exists under another id, the topic was recreated with fewer partitions.
			recreated := checkpoint.Remade(c.leader.Log, leaders[broker.Partition{Topic: p.Topic}].Log)
			r.markMissing(c, recreated)
			if recreated && len(r.sub.Partitions) > 0 {
				r.leases.Fail(fmt.Errorf("read %s: %w, as the topic was recreated", p, broker.ErrUnknownPartition))
			}
		default:
			// A partition that we had before waits for checkRevoked, so that its gap is reported before its
			// next lease.
			r.setLeader(c, leader)
			if c.unconfirmed {
				unconfirmed[p] = leader
			} else if !c.started && r.revoked[p] == nil {
				unstarted[p] = leader
			}
		}
	}
	r.updateWorkers()
	return unstarted, unconfirmed
}

// setLeader gives a cursor its leader, unless that metadata is older than what the cursor has seen.
func (r *Reader) setLeader(c *cursor, leader rpc.Leader) {
	now := c.leader.Log
	if id := leader.Log.ID; id != "" && id == c.previousID || r.epochWentBack(c, leader.Log) {
		return
	}
	// A commit that doesn't find the topic revokes the lease.
	held := r.leases.Held(c.partition)
	revoked := held != nil && held.Revoked()
	if leader == c.leader && !revoked {
		return
	}
	r.stopWorkerOf(c)
	if checkpoint.Remade(now, leader.Log) {
		c.previousID = now.ID
		c.reportLoss(0)
	} else if revoked {
		r.leases.Revoke(c.partition)
		c.dropLease()
	}
	if r.sub.Group != "" && (checkpoint.Remade(now, leader.Log) || now.ID == "" && !c.missingSince.IsZero()) {
		c.unconfirmed = true
	}
	c.leader, c.replicaUntil, c.missingSince, c.deleted = leader, time.Time{}, time.Time{}, false
	r.assignment.setPending(c, c.lease == nil)
}

// staleIntervals is for how many refresh intervals a server's metadata may be out of date.
const staleIntervals = 10

// epochWentBack reports whether the log's epoch is below one that the cursor has seen. That is mostly stale
// metadata. If it lasts, the cluster was restored from a backup and nothing tells where its log differs, so
// the Reader stops.
func (r *Reader) epochWentBack(c *cursor, log broker.Log) bool {
	if log.ID == "" || log.ID != c.newest.ID || log.Epoch >= c.newest.Epoch {
		c.newest, c.staleSince = log, time.Time{}
		return false
	}
	if c.staleSince.IsZero() {
		c.staleSince = time.Now()
	} else if time.Since(c.staleSince) > staleIntervals*r.cfg.RefreshInterval {
		r.Stop(fmt.Errorf("read %s: the position is of leader epoch %d, and the cluster stays at %d, as after a restore from a backup: "+
			"open a new reader, and if that fails too, reset the group's offset", c.partition, rpc.Epoch(c.newest), rpc.Epoch(log)))
	}
	return true
}

// markMissing stops reading a partition that metadata lacks. It counts as deleted after deletedAfter, or at
// once if that is certain. The cursor is kept, to tell whether the topic that comes back is the same one.
func (r *Reader) markMissing(c *cursor, certain bool) {
	if c.deleted {
		return
	}
	if c.missingSince.IsZero() {
		r.stopWorkerOf(c)
		c.missingSince, c.leader.Node = time.Now(), rpc.NoLeader
	}
	if !certain && time.Since(c.missingSince) < deletedAfter {
		r.assignment.setPending(c, true)
		r.refreshSoon()
		return
	}
	c.reportLoss(0)
	c.deleted = true
	if c.position.Log.ID == "" {
		c.position = broker.Position{} // with no id to compare, whatever comes back must count as a new topic
	}
	r.assignment.setPending(c, false)
}
