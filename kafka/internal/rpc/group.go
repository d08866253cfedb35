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

// Owners has, for each partition that a group has assigned, the id of its member.
type Owners map[broker.Partition]string

// AllOthers reports whether each of the partitions belongs to another member than self.
func (o Owners) AllOthers(self Member, partitions []broker.Partition) bool {
	return o != nil && !slices.ContainsFunc(partitions, func(p broker.Partition) bool { return o[p] == "" || o[p] == self.ID })
}

// DescribeOwners asks self's group who has which partition. The result is nil during a
// rebalance. The right to read a group includes that to describe it.
func DescribeOwners(ctx context.Context, t Transport, self Member) (Owners, error) {
	group, err := describeGroup(ctx, t, self.Group)
	if err != nil {
		return nil, fmt.Errorf("describe group %q: %w", self.Group, err)
	}
	// While self is rejoining, the server may still list its partitions under its earlier id.
	isSelf := func(m kmsg.DescribeGroupsResponseGroupMember) bool { return m.MemberID == self.ID }
	if group.State != "Stable" || !slices.ContainsFunc(group.Members, isSelf) {
		return nil, nil
	}
	owners := Owners{}
	for _, member := range group.Members {
		if len(member.MemberAssignment) == 0 {
			continue
		}
		var assignment kmsg.ConsumerMemberAssignment
		if err := assignment.ReadFrom(member.MemberAssignment); err != nil {
			return nil, fmt.Errorf("assignment of member %q: %w", member.MemberID, err)
		}
		for _, topic := range assignment.Topics {
			for _, id := range topic.Partitions {
				owners[broker.Partition{Topic: topic.Topic, ID: id}] = member.MemberID
			}
		}
	}
	return owners, nil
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
