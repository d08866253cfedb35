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

// confirmEmptyAssignment reports the reader as assigned if it is meant to have no partition.
//
// A cooperative rebalance has two rounds. The first takes partitions from their owners, and the
// second hands them out. So a new member first gets an empty assignment whether or not partitions
// are on their way to it, and only the other members' assignments tell which.
func (r *reader) confirmEmptyAssignment(ctx context.Context) {
	for failures := 0; ; failures++ {
		due, err := r.rebalanceDue(ctx)
		switch {
		case ctx.Err() != nil, due:
			return // onAssigned is called again after the next round
		case err == nil:
		case errors.Is(err, broker.ErrUnavailable):
			_ = wait.Sleep(ctx, max(rpc.Backoff(failures), r.broker.cfg.RetryBackoff)) // the next try sees a cancellation
			continue
		default:
			r.broker.cfg.Logger.Debug("kafka: can't describe the group, so its empty assignment counts as final", "group", r.sub.Group, "error", err)
		}
		r.fetcher.SetAssignmentFinal(true)
		return
	}
}

// rebalanceDue reports whether the group is rebalancing, or must rebalance because one of the
// subscribed partitions has no owner.
func (r *reader) rebalanceDue(ctx context.Context) (bool, error) {
	topics, err := discovery.Topics(ctx, r.broker, r.sub)
	if err != nil {
		return false, err
	}
	leaders, err := rpc.Describe(ctx, transport{r.client}, topics)
	if err != nil {
		return false, err
	}
	theirs, err := r.AssignedToOthers(ctx, slices.Collect(maps.Keys(leaders)))
	return err == nil && !theirs, err
}

// AssignedToOthers implements broker.GroupMember.
func (r *reader) AssignedToOthers(ctx context.Context, partitions []broker.Partition) (bool, error) {
	return rpc.AssignedToOthers(ctx, transport{r.client}, r.member(), partitions)
}

// setConfirmation stops the running confirmEmptyAssignment, whose answer would be about an
// older generation, and keeps stop, which may be nil, for the next one.
func (m *membership) setConfirmation(stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopConfirming != nil {
		m.stopConfirming()
	}
	m.stopConfirming = stop
}
