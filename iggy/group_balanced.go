package iggy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/wait"
)

// heartbeatInterval is how often a member pings the server and checks its assignment.
const heartbeatInterval = 500 * time.Millisecond

// A membership is the connection with which a reader in a Balanced group has joined Iggy's consumer
// groups, one on each topic. The server ends the memberships when the connection closes.
type membership struct {
	conn   *transport.TCP
	joined map[string]string // topic name to the ID that it had at the join
}

// runAsMember runs a task on the member's own connection, which it dials if need be.
func (r *reader) runAsMember(ctx context.Context, work task) error {
	if r.member.conn == nil {
		conn, err := transport.DialTCP(ctx, r.broker.server)
		if err != nil {
			return err
		}
		r.member = membership{conn, map[string]string{}}
	}
	err := work(ctx, r.member.conn)
	if r.member.conn.Broken() {
		r.disconnectMember()
	}
	return err
}

// disconnectMember closes the member's connection and revokes all leases. The server reassigns the
// partitions at once.
func (r *reader) disconnectMember() {
	if r.member.conn == nil {
		return
	}
	r.member.conn.Close()
	r.member = membership{}
	for p := range r.cursors {
		r.leases.Revoke(p)
	}
	r.leases.SetAssigned(false)
}

func (r *reader) leaveGroups(ctx context.Context) (err error) {
	for topic := range r.member.joined {
		err = errors.Join(err, r.member.conn.Leave(ctx, topic, r.sub.Group))
	}
	return err
}

// heartbeatLoop pings the server and hands over reassigned partitions, whether or not Fetch is being
// called.
func (r *reader) heartbeatLoop() {
	for wait.Sleep(r.openCtx, heartbeatInterval) == nil {
		// The next Fetch reports a failure that lasts.
		_ = r.run(func(ctx context.Context, conn transport.Conn) error {
			if _, err := r.refreshBounds(ctx, conn); err != nil {
				return err
			}
			return r.member.conn.Ping(ctx)
		})
	}
}

// memberAssignment returns the member's partitions of a topic. It first joins the group, unless it has
// joined it on the topic with this ID.
func (r *reader) memberAssignment(ctx context.Context, topic, id string) (a assignment, err error) {
	if r.member.joined[topic] != id {
		if err := r.member.conn.Join(ctx, topic, r.sub.Group); err != nil {
			return a, err
		}
		r.member.joined[topic] = id
	}
	ends, pending, err := r.ownedPartitions(ctx, topic)
	for p := range ends {
		a.partitions = append(a.partitions, p.ID)
	}
	a.pending = pending
	return a, err
}

// ownedPartitions returns the end offsets of the member's partitions, where an empty partition also
// has the end 1. pending is true if the member has no partition yet, but is due one.
func (r *reader) ownedPartitions(ctx context.Context, topic string) (ends broker.Offsets, pending bool, err error) {
	conn, group := r.member.conn, r.sub.Group
	ends, err = r.listOwnedUntilStable(ctx, topic)
	if partitionGone(err) { // the group or the topic has been deleted
		delete(r.member.joined, topic)
		return nil, true, nil
	}
	first := broker.Partition{Topic: topic}
	if err != nil || len(ends) > 1 || ends[first] != 1 {
		return ends, false, err
	}

	// The answer is "partition 0, with at most one message". A member without partitions gets the same
	// answer, so more requests must tell the two cases apart.
	perMember, partitions, err := conn.Members(ctx, topic, group)
	if err != nil {
		return nil, false, err
	}
	if len(perMember) > 0 && !slices.Contains(perMember, 0) {
		ends, err = r.listOwnedUntilStable(ctx, topic) // every member has a partition, but ours may be newer than the first answer
		return ends, false, err
	}
	switch err := conn.StoreOffset(ctx, r.consumer, first, math.MaxInt64); {
	case errors.Is(err, transport.ErrBadOffset): // the server checks the owner before the offset, so partition 0 is ours
		return ends, false, nil
	case partitionGone(err):
		return nil, len(perMember) <= partitions, nil
	default:
		return nil, false, err
	}
}

// listOwned asks for the member's next partition until one repeats. There is no direct way, because
// the server's list of members doesn't say which one is ours.
func (r *reader) listOwned(ctx context.Context, topic string) (broker.Offsets, error) {
	ends := broker.Offsets{}
	for {
		id, newest, err := r.member.conn.NextOwnedPartition(ctx, topic, r.sub.Group)
		p := broker.Partition{Topic: topic, ID: id}
		if _, seen := ends[p]; seen || err != nil {
			return ends, err
		}
		ends[p] = newest + 1
	}
}

// listOwnedUntilStable repeats listOwned until the result agrees with the leases or with the previous
// result. A rebalance in the middle of a listing can hide a partition, or add a partition 0 that stood
// for "none".
func (r *reader) listOwnedUntilStable(ctx context.Context, topic string) (broker.Offsets, error) {
	before := broker.Offsets{}
	for p, c := range r.cursors {
		if p.Topic == topic && !c.lease.Revoked() {
			before[p] = c.next
		}
	}
	for {
		ends, err := r.listOwned(ctx, topic)
		if err != nil || maps.EqualFunc(ends, before, func(int64, int64) bool { return true }) {
			return ends, err
		}
		before = ends
	}
}

// pollConsumer returns the consumer in whose name a partition is polled.
//
// When a member joins, the server delays a partition's move until the group's commit reaches the last
// offset that was polled in the group's name, or for 30 s. That leaves time for a last commit, so a
// member polls as the group. But a member with nothing to commit couldn't end the delay, so until it
// has something it polls anonymously, and the partition moves at once.
func (r *reader) pollConsumer(c *cursor) transport.Consumer {
	if r.consumer.Group && (c.committed > 0 || r.finishedOffset(c) > 0) {
		return r.consumer
	}
	return transport.Anonymous
}

// holdFinished calls holdForCommit for each partition that was polled anonymously and now has
// something to commit.
func (r *reader) holdFinished(ctx context.Context, conn transport.Conn) error {
	for _, c := range r.cursors {
		if !c.lease.Revoked() && !c.heldForCommit && c.next > c.committed && r.pollConsumer(c).Group {
			if err := r.holdForCommit(ctx, conn, c, c.next); err != nil && !partitionGone(err) {
				return fmt.Errorf("%s: %w", c.lease.Partition, err)
			}
		}
	}
	return nil
}

// holdForCommit makes the server delay the partition's move until next is committed, by polling the
// message before next in the group's name.
func (r *reader) holdForCommit(ctx context.Context, conn transport.Conn, c *cursor, next int64) error {
	_, err := conn.Poll(ctx, r.consumer, c.lease.Partition, transport.Query{From: next - 1, Count: 1})
	c.heldForCommit = err == nil
	return err
}

// revokePartition gives up a partition that this reader no longer has. A member commits what is
// finished, and lets the next owner begin there without waiting for the rest.
func (r *reader) revokePartition(ctx context.Context, store *groupStore, topic topicInfo, c *cursor, a assignment) error {
	p := c.lease.Partition
	held := r.leases.Revoke(p) != nil
	if _, member := r.member.joined[p.Topic]; !member && !a.lock.standby {
		return nil // no other reader has it, so keep the cursor for the next lease
	}
	delete(r.cursors, p)
	commit := pendingCommit{c.committed, c.note}
	if next := r.finishedOffset(c); held && next > c.committed {
		commit = pendingCommit{next, c.lease.Note()}
	}
	if !r.consumer.Group || c.truncated || commit.next == 0 {
		return nil
	}
	err := r.holdForCommit(ctx, store.conn, c, commit.next)
	if err == nil {
		_, err = r.storeCommits(ctx, store, topic, map[*cursor]pendingCommit{c: commit})
	}
	if partitionGone(err) {
		return nil
	}
	return err
}

// finishedOffset asks the subscriber for the offset up to which it has finished c's lease. It is 0 if
// that is unknown.
func (r *reader) finishedOffset(c *cursor) int64 {
	if r.sub.Finished != nil {
		if next, ok := r.sub.Finished(c.lease); ok {
			return next
		}
	}
	return 0
}
