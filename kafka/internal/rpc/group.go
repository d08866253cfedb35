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

// DescribeOwners asks self's group who has which partition, whatever the protocols of the group and of self.
// The result is nil while that is undecided. The right to read a group includes that to describe it.
func DescribeOwners(ctx context.Context, t Transport, self Member) (Owners, error) {
	// A group's type changes as members come and go, and each request finds only groups of its own type.
	owners, err := classicOwners(ctx, t, self)
	if errors.Is(err, kerr.GroupIDNotFound) {
		owners, err = targetOwners(ctx, t, self)
	}
	if err != nil {
		return nil, fmt.Errorf("describe group %q: %w", self.Group, err)
	}
	return owners, nil
}

// classicOwners is DescribeOwners for a classic group, whose owners are undecided during a rebalance.
func classicOwners(ctx context.Context, t Transport, self Member) (Owners, error) {
	var group kmsg.DescribeGroupsResponseGroup
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{self.Group}
	err := t.ToGroup(ctx, self.Group, request, func(reply kmsg.Response) error {
		groups := reply.(*kmsg.DescribeGroupsResponse).Groups
		if len(groups) != 1 {
			return errNoGroup
		}
		// Versions before 6 have no error for that, and the embedded broker shows any group with its classic members.
		if group = groups[0]; group.ErrorCode == 0 && len(group.Members) == 0 {
			return kerr.GroupIDNotFound
		}
		return CodeError(group.ErrorCode)
	})
	if err != nil {
		return nil, err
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

var errNoGroup = errors.New("the coordinator's reply leaves out the group")
