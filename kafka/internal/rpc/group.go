package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

// AssignedToOthers reports whether self's group has given each of the partitions to another
// member. It is false during a rebalance. The right to read a group includes that to describe it.
func AssignedToOthers(ctx context.Context, t Transport, self Member, partitions []broker.Partition) (bool, error) {
	group, err := describeGroup(ctx, t, self.Group)
	if err != nil {
		return false, fmt.Errorf("describe group %q: %w", self.Group, err)
	}
	// While self is rejoining, the server may still list its partitions under its earlier id.
	isSelf := func(m kmsg.DescribeGroupsResponseGroupMember) bool { return m.MemberID == self.ID }
	if group.State != "Stable" || !slices.ContainsFunc(group.Members, isSelf) {
		return false, nil
	}
	theirs := map[broker.Partition]bool{}
	for _, member := range group.Members {
		if isSelf(member) || len(member.MemberAssignment) == 0 {
			continue
		}
		var assignment kmsg.ConsumerMemberAssignment
		if err := assignment.ReadFrom(member.MemberAssignment); err != nil {
			return false, fmt.Errorf("assignment of member %q: %w", member.MemberID, err)
		}
		for _, topic := range assignment.Topics {
			for _, id := range topic.Partitions {
				theirs[broker.Partition{Topic: topic.Topic, ID: id}] = true
			}
		}
	}
	return !slices.ContainsFunc(partitions, func(p broker.Partition) bool { return !theirs[p] }), nil
}

func describeGroup(ctx context.Context, t Transport, name string) (group kmsg.DescribeGroupsResponseGroup, err error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{name}
	err = t.ToGroup(ctx, name, request, func(reply kmsg.Response) error {
		groups := reply.(*kmsg.DescribeGroupsResponse).Groups
		if len(groups) != 1 {
			return errors.New("the coordinator's reply leaves out the group")
		}
		group = groups[0]
		if errors.Is(CodeError(group.ErrorCode), kerr.GroupIDNotFound) {
			return nil // its first member is still joining
		}
		return CodeError(group.ErrorCode)
	})
	return group, err
}
