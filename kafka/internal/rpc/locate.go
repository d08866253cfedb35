package rpc

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// Locate implements broker.Locator.
func (c *Client) Locate(ctx context.Context, positions broker.Positions) (located broker.Positions, err error) {
	err = c.withLeaders(ctx, TopicsOf(positions), func(leaders Leaders) (err error) {
		located, err = Locate(ctx, c.transport, leaders, positions)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("locate positions: %w", err)
	}
	return located, nil
}

// TopicsOf returns the entries' topics, with repeats.
func TopicsOf[M ~map[broker.Partition]V, V any](entries M) (topics []string) {
	for p := range entries {
		topics = append(topics, p.Topic)
	}
	return topics
}

// Locate returns where the positions lie in the logs as they are now. A position in a recreated topic goes to
// offset 0. If the leader epoch has risen, the leader is asked whether the log was truncated. A position with
// a later epoch than the leader's is returned unchanged.
//
// With an error, the result still has the positions that were found.
func Locate(ctx context.Context, t Transport, leaders Leaders, positions broker.Positions) (broker.Positions, error) {
	located, older := broker.Positions{}, Leaders{}
	for p, at := range positions {
		switch leader, exists := leaders[p]; {
		case !exists:
		case checkpoint.Remade(at.Log, leader.Log):
			located[p] = broker.Position{Log: leader.Log}
		case at.Log.ID != "" && leader.Log.Epoch != 0 && at.Log.Epoch > leader.Log.Epoch:
			located[p] = at
		case at.Offset > 0 && at.Log.Epoch != 0 && at.Log.Epoch < leader.Log.Epoch:
			older[p] = leader
		default:
			located[p] = broker.Position{Offset: at.Offset, Log: leader.Log}
		}
	}
	return located, askLeaders(ctx, t, older, func(led Leaders) kmsg.Request {
		request := kmsg.NewPtrOffsetForLeaderEpochRequest()
		request.ReplicaID = -1
		for topic, partitions := range ByTopic(led, func(p broker.Partition, l Leader) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: p.ID, CurrentLeaderEpoch: Epoch(l.Log), LeaderEpoch: Epoch(positions[p].Log)}
		}) {
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: partitions})
		}
		return request
	}, func(reply kmsg.Response) (failure error) {
		for _, topic := range reply.(*kmsg.OffsetForLeaderEpochResponse).Topics {
			for _, epoch := range topic.Partitions {
				p := broker.Partition{Topic: topic.Topic, ID: epoch.Partition}
				if err := CodeError(epoch.ErrorCode); err != nil {
					failure = WorseError(failure, fmt.Errorf("%s: %w", p, err))
					continue
				}
				// What lies past the end of the position's epoch was written later.
				offset := positions[p].Offset
				if epoch.EndOffset >= 0 {
					offset = min(offset, epoch.EndOffset)
				}
				located[p] = broker.Position{Offset: offset, Log: leaders[p].Log}
			}
		}
		return failure
	})
}
