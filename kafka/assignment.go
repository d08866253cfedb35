package kafka

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// assign gives the fetcher the group's assignment, and reports the reader as assigned once that is final.
// The caller holds r.group.mu. Three kinds of assignment need the group's confirmation:
//
//   - An empty one in a cooperative rebalance. The first round takes partitions from their owners,
//     and the second hands them out. So a new member first gets nothing, whether or not partitions
//     are on their way to it.
//   - A classic static member's first. The server gives it its old partitions without a rebalance, so nobody
//     would read a topic that it has added, or a partition that appeared while it was away as the leader.
//   - The first with the consumer protocol, where partitions come one by one as their owners release them.
func (r *reader) assign(ctx context.Context) {
	r.group.stopConfirming()
	empty := r.fetcher.Assign(slices.Collect(maps.Keys(r.group.assigned))) == 0
	final := !r.group.checkStaticJoin.Load() && (!empty || r.broker.cfg.Assignor != CooperativeSticky)
	if r.broker.cfg.GroupProtocol == ConsumerProtocol {
		final = r.fetcher.AssignmentFinal()
	}
	if final {
		r.fetcher.SetAssignmentFinal(true)
		return
	}
	// On a goroutine of its own, since the next rebalance waits for onAssigned.
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	r.group.watching.Go(func() {
		defer close(done)
		r.confirmAssignment(ctx)
	})
	r.group.stopConfirming = func() {
		cancel()
		<-done
	}
}

// confirmAssignment asks the group until no partition is on its way to the reader, and then reports the reader
// as assigned. It can't wait for onAssigned, which doesn't come if the partitions go to others after all.
func (r *reader) confirmAssignment(ctx context.Context) {
	for try := 0; ; try++ {
		unowned, coming, err := r.compareWithGroup(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, errUndecided), errors.Is(err, broker.ErrUnavailable):
		case err != nil:
			r.broker.cfg.Logger.Debug("kafka: can't describe the group, so its assignment counts as final", "group", r.sub.Group, "error", err)
			r.fetcher.SetAssignmentFinal(true)
			return
		case r.group.checkStaticJoin.Swap(false) && unowned:
			r.client.ForceRebalance()
			return
		case !unowned && !coming:
			r.fetcher.SetAssignmentFinal(true)
			return
		}
		if wait.Sleep(ctx, max(rpc.Backoff(try), r.broker.cfg.RetryBackoff)) != nil {
			return
		}
		r.heartbeatNow()
	}
}

// heartbeatNow is for a member that expects partitions. With the consumer protocol they come only in
// the answer to a heartbeat, and by default those are 5 s apart.
func (r *reader) heartbeatNow() {
	if r.broker.cfg.GroupProtocol == ConsumerProtocol {
		r.client.ForceRebalance() // which with this protocol starts no rebalance
	}
}

var errUndecided = errors.New("the group is rebalancing")

// compareWithGroup reports whether a subscribed partition has no owner, and whether one is meant for the reader
// but hasn't reached it.
func (r *reader) compareWithGroup(ctx context.Context) (unowned, coming bool, err error) {
	topics, err := discovery.Topics(ctx, r.broker, r.sub)
	if err != nil {
		return false, false, err
	}
	leaders, err := rpc.Describe(ctx, transport{r.client}, topics)
	if err != nil {
		return false, false, err
	}
	self := r.member()
	owners, err := rpc.DescribeOwners(ctx, transport{r.client}, self)
	if owners == nil {
		return false, false, cmp.Or(err, errUndecided)
	}
	// The consumer protocol takes a deleted topic's partitions away. One that is recreated at once would find the reader
	// assigned nothing, and so caught up.
	unowned = len(leaders) == 0 && r.broker.cfg.GroupProtocol == ConsumerProtocol
	for p := range leaders {
		unowned = unowned || owners[p] == ""
		coming = coming || owners[p] == self.ID && !r.fetcher.Has(p)
	}
	return unowned, coming, nil
}

// AssignedToOthers implements broker.GroupMember.
func (r *reader) AssignedToOthers(ctx context.Context, partitions []broker.Partition) (bool, error) {
	self := r.member()
	owners, err := rpc.DescribeOwners(ctx, transport{r.client}, self)
	theirs := owners.AllOthers(self, partitions)
	if !theirs {
		r.heartbeatNow()
	}
	return theirs, err
}
