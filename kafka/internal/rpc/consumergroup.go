package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

// A consumerGroup is the description of a group of the type consumer (KIP-848). Its members may be of either protocol.
type consumerGroup struct {
	kmsg.ConsumerGroupDescribeResponseGroup
	self *kmsg.ConsumerGroupDescribeResponseGroupMember // nil if the group doesn't list it
}

// describeConsumerGroup returns nil if there is no such group: it is a classic one, its first member is still
// joining, or the server doesn't know the request.
func describeConsumerGroup(ctx context.Context, t Transport, self Member) (*consumerGroup, error) {
	var group consumerGroup
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = []string{self.Group}
	err := t.ToGroup(ctx, self.Group, request, func(reply kmsg.Response) error {
		groups := reply.(*kmsg.ConsumerGroupDescribeResponse).Groups
		if len(groups) != 1 {
			return errNoGroup
		}
		group.ConsumerGroupDescribeResponseGroup = groups[0]
		return CodeError(group.ErrorCode)
	})
	switch {
	case errors.Is(err, broker.ErrUnavailable), errors.Is(err, broker.ErrAuth), errors.Is(err, broker.ErrClosed):
		return nil, err
	case err != nil:
		return nil, ctx.Err()
	}
	for i, member := range group.Members {
		if member.MemberID == self.ID {
			group.self = &group.Members[i]
		}
	}
	return &group, nil
}

// targetOwners is DescribeOwners for a group of the type consumer, and for the topics that self subscribes to.
// It gives the server's target, toward which each member moves in its own time. So a partition's owner may
// still be waiting for the last one to release it.
func targetOwners(ctx context.Context, t Transport, self Member) (Owners, error) {
	group, err := describeConsumerGroup(ctx, t, self)
	if group == nil || group.self == nil || group.AssignmentEpoch != group.Epoch {
		return nil, err
	}
	leaders, err := Describe(ctx, t, group.self.SubscribedTopics)
	if err != nil {
		return nil, err
	}
	names, owners := topicNames(leaders), Owners{}
	for _, member := range group.Members {
		for _, p := range partitionsOf(member.TargetAssignment, names) {
			owners[p] = member.MemberID
		}
	}
	return owners, nil
}

// HeldByID returns which of the partitions self holds, in their topics as leaders has them. byID is false if
// the group assigns by name, or may not be described.
func HeldByID(ctx context.Context, t Transport, self Member, leaders Leaders) (held map[broker.Partition]bool, byID bool, err error) {
	group, err := describeConsumerGroup(ctx, t, self)
	switch {
	case err != nil && !errors.Is(err, broker.ErrAuth):
		return nil, false, fmt.Errorf("describe group %q: %w", self.Group, err)
	case group == nil || group.self == nil:
		return nil, group != nil, nil
	}
	held = map[broker.Partition]bool{}
	for _, p := range partitionsOf(group.self.Assignment, topicNames(leaders)) {
		held[p] = true
	}
	return held, true, nil
}

func topicNames(leaders Leaders) map[[16]byte]string {
	names := map[[16]byte]string{}
	for p, leader := range leaders {
		names[TopicID(leader.Log)] = p.Topic
	}
	return names
}

// partitionsOf leaves out topics whose ids aren't in names, such as one that has been deleted.
func partitionsOf(assignment kmsg.Assignment, names map[[16]byte]string) (partitions []broker.Partition) {
	for _, topic := range assignment.TopicPartitions {
		if name, known := names[topic.TopicID]; known {
			for _, id := range topic.Partitions {
				partitions = append(partitions, broker.Partition{Topic: name, ID: id})
			}
		}
	}
	return partitions
}
