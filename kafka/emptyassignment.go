package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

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
// reader's partitions has no owner. The right to read a group includes that to describe it.
func (r *reader) rebalanceDue(ctx context.Context) (bool, error) {
	topics, err := discovery.Topics(ctx, r.broker, r.sub)
	if err != nil {
		return false, err
	}
	unowned, err := rpc.Describe(ctx, transport{r.client}, topics)
	if err != nil {
		return false, err
	}
	group, err := r.describeGroup(ctx)
	switch {
	case err != nil:
		return false, err
	case group.State == "PreparingRebalance", group.State == "CompletingRebalance":
		return true, nil
	case group.State != "Stable":
		return false, fmt.Errorf("the group's state is %q", group.State)
	}
	self := r.member().ID
	for _, member := range group.Members {
		// If this member has partitions by now, they count as unowned until onAssigned gets them.
		if member.MemberID == self || len(member.MemberAssignment) == 0 {
			continue
		}
		var assignment kmsg.ConsumerMemberAssignment
		if err := assignment.ReadFrom(member.MemberAssignment); err != nil {
			return false, fmt.Errorf("assignment of member %q: %w", member.MemberID, err)
		}
		for _, topic := range assignment.Topics {
			for _, id := range topic.Partitions {
				delete(unowned, broker.Partition{Topic: topic.Topic, ID: id})
			}
		}
	}
	return len(unowned) > 0, nil
}

func (r *reader) describeGroup(ctx context.Context) (*kmsg.DescribeGroupsResponseGroup, error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{r.sub.Group}
	reply, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return nil, classify(err)
	}
	if len(reply.Groups) != 1 {
		return nil, errors.New("the coordinator's reply leaves out the group")
	}
	return &reply.Groups[0], rpc.CodeError(reply.Groups[0].ErrorCode)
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
