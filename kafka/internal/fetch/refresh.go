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
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// deletedAfter is how long a partition must be missing. A server can lag behind the others.
const deletedAfter = time.Second

func (r *Reader) keepRefreshing() {
	// hurried counts the refreshes that came soon after another, and slows them down.
	hurried, last := 0, time.Time{}
	for {
		select {
		case <-r.life.Done():
			return
		case <-time.After(r.cfg.RefreshInterval):
		case <-r.doubt:
		}
		if hurried++; time.Since(last) > time.Second {
			hurried = 0
		} else if hurried > 1 {
			r.pause(r.life, hurried-2)
		}
		err := cmp.Or(r.refresh(r.life), r.leaderless())
		if r.health.note(r.life, r, err); err != nil {
			r.refreshSoon()
		}
		last = time.Now()
	}
}

// leaderless names a partition that can't be read for lack of a leader. It has no source to say so.
func (r *Reader) leaderless() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for p, c := range r.cursors {
		if c.leader.Node == logs.NoLeader && c.missed.IsZero() && c.leader.Log != (broker.Log{}) {
			return fmt.Errorf("read %s: %w", p, logs.Code(kerr.LeaderNotAvailable.Code))
		}
	}
	return nil
}

// refresh brings the cursors and the sources in line with the cluster.
func (r *Reader) refresh(ctx context.Context) (err error) {
	r.mu.Lock()
	asked, parted := maps.Clone(r.cursors), maps.Clone(r.parted)
	r.mu.Unlock()
	topics := append(logs.TopicsOf(asked), logs.TopicsOf(parted)...)
	if r.sub.Group == "" {
		if topics, err = discovery.Topics(ctx, r.cfg.Broker, r.sub); err != nil {
			return err
		}
	}
	layout, err := logs.Describe(ctx, r.cfg.Transport, topics)
	if err != nil {
		return err
	}
	unchecked := r.checkParted(ctx, layout, parted)
	return logs.Worse(unchecked, r.start(ctx, r.follow(layout, asked), asked))
}

// start reads a member's stored positions.
func (r *Reader) start(ctx context.Context, unstarted logs.Layout, asked map[broker.Partition]*cursor) error {
	if len(unstarted) == 0 {
		return nil
	}
	stored, err := logs.Stored(ctx, r.cfg.Transport, r.sub.Group, unstarted)
	if err != nil {
		return fmt.Errorf("read offsets of group %q: %w", r.sub.Group, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for p := range unstarted {
		// One that was revoked meanwhile has left r.cursors, and so is never read.
		c := asked[p]
		if at, ok := stored.Positions[p]; ok {
			c.at, c.newest, c.exact, c.stored, c.note = at, at.Log, true, true, stored.Notes[p]
		}
		c.started = true
	}
	r.route()
	return nil
}

// follow applies a layout to the cursors that it was asked for, and returns those that lack their stored position.
func (r *Reader) follow(layout logs.Layout, asked map[broker.Partition]*cursor) (unstarted logs.Layout) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sub.Group == "" {
		for p := range layout {
			if asked[p] == nil && discovery.Covers(r.sub, p) {
				asked[p] = r.add(p)
			}
		}
	}
	unstarted = logs.Layout{}
	for p, c := range asked {
		switch leader, exists := layout[p]; {
		case r.cursors[p] != c:
		case !exists:
			// If the topic is there under another id, it has been made anew with fewer partitions.
			shrunk := checkpoint.Remade(c.leader.Log, layout[broker.Partition{Topic: p.Topic}].Log)
			if r.miss(c, shrunk); shrunk && len(r.sub.Partitions) > 0 {
				r.leases.Fail(fmt.Errorf("read %s: %w, as the topic was made anew", p, broker.ErrUnknownPartition))
			}
		default:
			// A gap must come before the next lease.
			if r.lead(c, leader); !c.started && r.parted[p] == nil {
				unstarted[p] = leader
			}
		}
	}
	r.route()
	return unstarted
}

// lead tells a cursor of its leader, unless that is older news than it has.
func (r *Reader) lead(c *cursor, leader logs.Leader) {
	now := c.leader.Log
	if id := leader.Log.ID; id != "" && id == c.former || r.regressed(c, leader.Log) {
		return
	}
	// A commit that doesn't find the topic revokes the lease.
	held := r.leases.Held(c.partition)
	revoked := held != nil && held.Revoked()
	if leader == c.leader && !revoked {
		return
	}
	r.haltSourceOf(c)
	if checkpoint.Remade(now, leader.Log) {
		c.former = now.ID
		c.lose(0)
	} else if revoked {
		r.leases.Revoke(c.partition)
		c.release()
	}
	c.leader, c.replicaEnds, c.missed, c.deleted = leader, time.Time{}, time.Time{}, false
	r.share.setPending(c, c.lease == nil)
}

// regressedAfter is for how many refresh intervals a server may be out of date.
const regressedAfter = 10

// regressed reports whether the log is of an earlier epoch than is known. If that lasts, the
// cluster has been restored from a backup, and nothing tells from where its log differs.
func (r *Reader) regressed(c *cursor, log broker.Log) bool {
	if log.ID == "" || log.ID != c.newest.ID || log.Epoch >= c.newest.Epoch {
		c.newest, c.regressed = log, time.Time{}
		return false
	}
	if c.regressed.IsZero() {
		c.regressed = time.Now()
	} else if time.Since(c.regressed) > regressedAfter*r.cfg.RefreshInterval {
		r.Halt(fmt.Errorf("read %s: the position is of leader epoch %d, and the cluster stays at %d, as after a restore from a backup: "+
			"open a new reader, and if that fails too, reset the group's offset", c.partition, logs.Epoch(c.newest), logs.Epoch(log)))
	}
	return true
}

// miss stops reading a partition that isn't there, and in time takes it for deleted.
// The cursor stays, to tell whether it is the same topic that comes back.
func (r *Reader) miss(c *cursor, certain bool) {
	if c.deleted {
		return
	}
	if c.missed.IsZero() {
		r.haltSourceOf(c)
		c.missed, c.leader.Node = time.Now(), logs.NoLeader
	}
	if !certain && time.Since(c.missed) < deletedAfter {
		r.share.setPending(c, true)
		r.refreshSoon()
		return
	}
	c.lose(0)
	if c.deleted = true; c.at.Log.ID == "" {
		c.at = broker.Position{} // without an id, only this shows that the next topic is another
	}
	r.share.setPending(c, false)
}
