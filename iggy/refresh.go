package iggy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/discovery"
)

// boundsMaxAge is how long a reader with a backlog goes without calling refreshBounds.
const boundsMaxAge = 50 * time.Millisecond

// listTopics updates r.topics, at most once in a RefreshInterval.
func (r *reader) listTopics(ctx context.Context) error {
	if time.Since(r.topicsListed) < r.broker.cfg.RefreshInterval {
		return nil
	}
	topics, err := discovery.Topics(ctx, r.broker, r.sub)
	if err == nil {
		r.topics, r.topicsListed = topics, time.Now()
	}
	return err
}

// An assignment is a reader's part of one topic.
type assignment struct {
	partitions []int32
	// pending is true if the reader has no partitions yet, but may be about to get some.
	pending bool
	// lock is the state of the topic's lock, in a Single group.
	lock lockState
}

// refreshBounds asks the server about each topic, grants and revokes leases to match the partitions
// that the reader has now, and returns those partitions' end offsets.
func (r *reader) refreshBounds(ctx context.Context, conn transport.Conn) (broker.Offsets, error) {
	cursors := map[string][]*cursor{}
	for _, name := range r.topics {
		cursors[name] = nil
	}
	for p, c := range r.cursors {
		if !c.truncated || slices.Contains(r.topics, p.Topic) { // a pattern no longer lists a deleted topic
			cursors[p.Topic] = append(cursors[p.Topic], c)
		}
	}
	ends, pending, active := broker.Offsets{}, false, r.sub.Group == ""
	for name := range cursors {
		a, err := r.refreshTopicBounds(ctx, newGroupStore(conn, r.consumer, name), cursors[name], ends)
		if err != nil && !partitionGone(err) { // a missing topic may yet be created
			return nil, fmt.Errorf("topic %q: %w", name, err)
		}
		// A group's reader counts as assigned only once a topic exists on which it isn't a standby.
		pending, active = pending || a.pending, active || err == nil && !a.lock.standby
	}
	r.leases.SetAssigned(active && !pending)
	return ends, r.holdFinished(ctx, conn)
}

// AssignedToOthers implements broker.GroupMember. The server assigns a topic's partitions as soon
// as a member joins, so after a refresh each one that exists and isn't ours is another reader's.
func (r *reader) AssignedToOthers(ctx context.Context, partitions []broker.Partition) (bool, error) {
	existing, err := discovery.Bounds(ctx, r.broker, r.sub)
	if err != nil {
		return false, err
	}
	var theirs bool
	err = r.runDetached(ctx, func(ctx context.Context, conn transport.Conn) error {
		for p := range existing {
			if !slices.Contains(r.topics, p.Topic) { // a pattern may match a topic that is newer than the list
				r.topics = append(r.topics, p.Topic)
			}
		}
		ours, err := r.refreshBounds(ctx, conn)
		theirs = r.leases.Assigned() && !slices.ContainsFunc(partitions, func(p broker.Partition) bool {
			_, exists := existing[p]
			_, isOurs := ours[p]
			return isOurs || !exists
		})
		return err
	})
	return err == nil && theirs, err
}

// refreshTopicBounds is refreshBounds for one topic. It adds the end offsets to ends.
func (r *reader) refreshTopicBounds(ctx context.Context, store *groupStore, cursors []*cursor, ends broker.Offsets) (assignment, error) {
	topic, lookupErr := r.broker.describeTopic(ctx, store.conn, store.topic)
	if lookupErr != nil && !errors.Is(lookupErr, broker.ErrUnknownTopic) {
		return assignment{}, lookupErr
	}
	for _, c := range cursors {
		if err := r.checkAgainstTopic(ctx, store.conn, c, topic); err != nil {
			return assignment{}, err
		}
	}
	if lookupErr != nil {
		delete(r.member.joined, store.topic)
		return assignment{}, lookupErr
	}
	a, err := r.assignmentOf(ctx, store, topic)
	if err != nil {
		return a, err
	}
	for _, id := range a.partitions {
		if p := store.partition(id); topic.has(p) { // a partition that was added just now waits for the next refresh
			ends[p] = topic.Partitions[id].End
		}
	}
	for _, c := range cursors {
		if _, ours := ends[c.lease.Partition]; !ours {
			if err := r.revokePartition(ctx, store, topic, c, a); err != nil {
				return a, fmt.Errorf("partition %d: %w", c.lease.Partition.ID, err)
			}
		}
	}
	for _, id := range a.partitions {
		p := store.partition(id)
		if c := r.cursors[p]; topic.has(p) && (c == nil || c.lease.Revoked()) {
			if err := r.grantLease(ctx, store, topic, id, a.lock.heldID); err != nil && !partitionGone(err) {
				return a, fmt.Errorf("partition %d: %w", id, err)
			}
		}
		if c := r.cursors[p]; c != nil && topic.has(p) {
			c.sizer.averageSize = int(topic.AverageSizes[id])
			if r.inSingleGroup() && !r.lockOf(p.Topic).holds(c.lockID) { // the lock expired while the lease was being granted
				r.leases.Revoke(p)
			}
		}
	}
	return a, nil
}

// assignmentOf returns the partitions of a topic that the reader has now.
func (r *reader) assignmentOf(ctx context.Context, store *groupStore, topic topicInfo) (a assignment, err error) {
	if r.consumer.Group {
		return r.memberAssignment(ctx, store.topic, topic.id)
	}
	if r.inSingleGroup() {
		a.lock, err = r.tryLock(ctx, store.conn, store.topic, topic)
		if err != nil || !a.lock.held() {
			a.pending = !a.lock.holderAlive
			return a, err
		}
	}
	for id := range int32(len(topic.Partitions)) {
		if discovery.Covers(r.sub, store.partition(id)) {
			a.partitions = append(a.partitions, id)
		}
	}
	return a, nil
}

// partitionGone reports whether an error says that a partition was reassigned or deleted. Callers can
// ignore such an error, because the next refreshBounds deals with the change.
func partitionGone(err error) bool {
	return errors.Is(err, transport.ErrNotOwner) || errors.Is(err, broker.ErrUnknownTopic) || errors.Is(err, broker.ErrUnknownPartition)
}
