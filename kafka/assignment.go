package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// confirmAssignment asks the group whether the reader's assignment is final, and if so reports
// the reader as assigned. Two kinds of assignment need that:
//
//   - An empty one in a cooperative rebalance. The first round takes partitions from their owners,
//     and the second hands them out. So a new member first gets nothing, whether or not partitions
//     are on their way to it.
//   - A static member's first. The server gives it its old partitions without a rebalance, so nobody
//     would read a topic that it has added, or a partition that appeared while it was away as the leader.
func (r *reader) confirmAssignment(ctx context.Context, empty bool) {
	for failures := 0; ; failures++ {
		due, err := r.rebalanceDue(ctx, empty)
		switch {
		case ctx.Err() != nil, due:
			return // onAssigned is called again after the next round
		case err == nil:
		case errors.Is(err, broker.ErrUnavailable):
			_ = wait.Sleep(ctx, max(rpc.Backoff(failures), r.broker.cfg.RetryBackoff)) // the next try sees a cancellation
			continue
		default:
			r.broker.cfg.Logger.Debug("kafka: can't describe the group, so its assignment counts as final", "group", r.sub.Group, "error", err)
		}
		r.fetcher.SetAssignmentFinal(true)
		return
	}
}

// rebalanceDue reports whether another round is coming that may give the reader partitions.
// For a static member that has just joined, it starts that round if a partition has no owner.
func (r *reader) rebalanceDue(ctx context.Context, empty bool) (bool, error) {
	topics, err := discovery.Topics(ctx, r.broker, r.sub)
	if err != nil {
		return false, err
	}
	leaders, err := rpc.Describe(ctx, transport{r.client}, topics)
	if err != nil {
		return false, err
	}
	self, partitions := r.member(), slices.Collect(maps.Keys(leaders))
	owners, err := rpc.DescribeOwners(ctx, transport{r.client}, self)
	if err != nil || owners == nil {
		return err == nil, err
	}
	unowned := slices.ContainsFunc(partitions, func(p broker.Partition) bool { return owners[p] == "" })
	if r.group.checkStaticJoin.Swap(false) && unowned {
		r.client.ForceRebalance()
		return true, nil
	}
	return empty && !owners.AllOthers(self, partitions), nil
}

// AssignedToOthers implements broker.GroupMember.
func (r *reader) AssignedToOthers(ctx context.Context, partitions []broker.Partition) (bool, error) {
	self := r.member()
	owners, err := rpc.DescribeOwners(ctx, transport{r.client}, self)
	return owners.AllOthers(self, partitions), err
}

// setConfirmation stops the running confirmAssignment, whose answer would be about an
// older generation, and keeps stop, which may be nil, for the next one.
func (m *membership) setConfirmation(stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopConfirming != nil {
		m.stopConfirming()
	}
	m.stopConfirming = stop
}
