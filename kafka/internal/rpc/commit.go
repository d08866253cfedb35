package rpc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

const (
	// LastCommitTimeout limits the commit for partitions that a rebalance takes away.
	LastCommitTimeout = 5 * time.Second
	// LeaveTimeout limits how long a closing reader takes to leave its group.
	LeaveTimeout = 10 * time.Second
)

// A Member identifies a group's member in a commit. The server refuses the commit in any other generation.
// With the consumer protocol, Generation is the member's epoch, which rises once it has released a partition.
type Member struct {
	Group, ID  string
	Generation int32
}

// OutOfGroup reports whether the server no longer counts us as this member, or in this generation.
func OutOfGroup(err error) bool {
	return slices.ContainsFunc([]error{
		kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedInstanceID, kerr.StaleMemberEpoch, kerr.FencedMemberEpoch,
	}, func(target error) bool { return errors.Is(err, target) })
}

// Commit implements broker.Broker. The offsets count as positions in the topics as they are now. The stored
// notes are kept.
func (c *Client) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	return c.commitFromOutside(ctx, group, TopicsOf(offsets), func(leaders Leaders) (broker.Checkpoint, error) {
		next, err := fetchOffsets(ctx, c.transport, group, leaders, false)
		clear(next.Positions)
		for p, offset := range offsets {
			next.Positions[p] = broker.Position{Offset: offset}
		}
		return next, err
	})
}

// CommitCheckpoint implements broker.Locator.
func (c *Client) CommitCheckpoint(ctx context.Context, group string, next broker.Checkpoint) error {
	return c.commitFromOutside(ctx, group, TopicsOf(next.Positions), func(Leaders) (broker.Checkpoint, error) { return next, nil })
}

// commitFromOutside commits what prepare returns, without being a member. The server allows that only while
// the group is empty.
func (c *Client) commitFromOutside(ctx context.Context, group string, topics []string, prepare func(Leaders) (broker.Checkpoint, error)) error {
	if len(topics) == 0 {
		return nil
	}
	err := c.withLeaders(ctx, topics, func(leaders Leaders) error {
		next, err := prepare(leaders)
		if err != nil {
			return err
		}
		var gone error
		live := broker.Checkpoint{Positions: broker.Positions{}, Notes: next.Notes}
		for p, at := range next.Positions {
			switch leader, exists := leaders[p]; {
			case !exists && at.Log == broker.Log{}:
				return fmt.Errorf("%s: %w", p, broker.ErrUnknownTopic)
			case !exists || checkpoint.Remade(at.Log, leader.Log):
				gone = fmt.Errorf("%s was deleted: %w", p, broker.ErrRevoked)
			case at.Log == broker.Log{}:
				live.Positions[p] = broker.Position{Offset: at.Offset, Log: leader.Log}
			default:
				live.Positions[p] = at
			}
		}
		if err := commitOffsets(ctx, c.transport, Member{Group: group, Generation: -1}, live); err != nil {
			return err
		}
		return gone
	})
	if OutOfGroup(err) {
		err = broker.ErrGroupActive
	}
	if err != nil {
		return fmt.Errorf("commit for group %q: %w", group, err)
	}
	return nil
}

// CommitLeases stores a member's offsets. Leases whose topic turns out to be gone
// are revoked, the others are stored, and the error is ErrRevoked.
func CommitLeases(ctx context.Context, t Transport, m Member, next map[*broker.Lease]int64) error {
	all := checkpoint.Of(next)
	err := commitOffsets(ctx, t, m, all)
	if !errors.Is(err, kerr.UnknownTopicID) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	leaders, failure := Describe(ctx, t, TopicsOf(all.Positions))
	if failure != nil {
		return failure
	}
	for l := range next {
		if leader, exists := leaders[l.Partition]; !exists || checkpoint.Remade(l.Log(), leader.Log) {
			l.Revoke()
			delete(all.Positions, l.Partition)
		}
	}
	if err := commitOffsets(ctx, t, m, all); err != nil || len(all.Positions) == len(next) {
		return err
	}
	return broker.ErrRevoked
}

// commitOffsets sends one OffsetCommit request, with each topic's name and id. From Kafka 4.2 on, the server
// refuses an offset of a deleted topic by that id. On older servers the id in the offset's metadata shows it
// later.
func commitOffsets(ctx context.Context, t Transport, m Member, next broker.Checkpoint) error {
	if len(next.Positions) == 0 {
		return nil
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = m.Group, m.ID, m.Generation
	// Just after a topic is recreated, there can be leases on both the old and the new one.
	type topic struct{ name, id string }
	topicIndex := map[topic]int{}
	for p, at := range next.Positions {
		i, seen := topicIndex[topic{p.Topic, at.Log.ID}]
		if !seen {
			i, topicIndex[topic{p.Topic, at.Log.ID}] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.Topic, TopicID: TopicID(at.Log)})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: p.ID, Offset: at.Offset, Timestamp: -1, LeaderEpoch: Epoch(at.Log), Metadata: OffsetMetadata(at.Log, next.Notes[p]),
		})
	}
	return t.ToGroup(ctx, m.Group, request, func(reply kmsg.Response) (err error) {
		for _, topic := range reply.(*kmsg.OffsetCommitResponse).Topics {
			for _, p := range topic.Partitions {
				err = WorseError(err, CodeError(p.ErrorCode))
			}
		}
		return err
	})
}

// FinishedOffsets asks the subscriber which offsets to commit for leases that have just been revoked.
func FinishedOffsets(sub broker.Subscription, leases []*broker.Lease) map[*broker.Lease]int64 {
	next := map[*broker.Lease]int64{}
	for _, l := range leases {
		if offset, ok := sub.Finished(l); ok {
			next[l] = offset
		}
	}
	return next
}
