package logs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// A Member is who commits. The server refuses it in any other generation.
type Member struct {
	Group, ID  string
	Generation int32
}

// OutOfGroup reports whether the server no longer counts us as this member, or in this generation.
func OutOfGroup(err error) bool {
	return slices.ContainsFunc([]error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedInstanceID, kerr.StaleMemberEpoch},
		func(target error) bool { return errors.Is(err, target) })
}

// Commit implements broker.Broker. The offsets are taken for the present logs', and the notes stay.
func (c *Client) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	return c.commitFromOutside(ctx, group, TopicsOf(offsets), func(layout Layout) (broker.Checkpoint, error) {
		next, err := fetchOffsets(ctx, c.transport, group, layout, false)
		clear(next.Positions)
		for p, offset := range offsets {
			next.Positions[p] = broker.Position{Offset: offset}
		}
		return next, err
	})
}

// CommitCheckpoint implements broker.Locator.
func (c *Client) CommitCheckpoint(ctx context.Context, group string, next broker.Checkpoint) error {
	return c.commitFromOutside(ctx, group, TopicsOf(next.Positions), func(Layout) (broker.Checkpoint, error) { return next, nil })
}

func (c *Client) commitFromOutside(ctx context.Context, group string, topics []string, prepare func(Layout) (broker.Checkpoint, error)) error {
	if len(topics) == 0 {
		return nil
	}
	err := c.withLayout(ctx, topics, func(layout Layout) error {
		next, err := prepare(layout)
		if err != nil {
			return err
		}
		var gone error
		live := broker.Checkpoint{Positions: broker.Positions{}, Notes: next.Notes}
		for p, at := range next.Positions {
			switch leader, exists := layout[p]; {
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
		if err := store(ctx, c.transport, Member{Group: group, Generation: -1}, live); err != nil {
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
	err := store(ctx, t, m, all)
	if !errors.Is(err, kerr.UnknownTopicID) && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	layout, failure := Describe(ctx, t, TopicsOf(all.Positions))
	if failure != nil {
		return failure
	}
	for l := range next {
		if leader, exists := layout[l.Partition]; !exists || checkpoint.Remade(l.Log(), leader.Log) {
			l.Revoke()
			delete(all.Positions, l.Partition)
		}
	}
	if err := store(ctx, t, m, all); err != nil || len(all.Positions) == len(next) {
		return err
	}
	return broker.ErrRevoked
}

// store names each topic by its id too. From Kafka 4.2 on, the server then refuses
// an offset of a deleted topic. Before, the id in the metadata tells it apart.
func store(ctx context.Context, t Transport, m Member, next broker.Checkpoint) error {
	if len(next.Positions) == 0 {
		return nil
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.MemberID, request.Generation = m.Group, m.ID, m.Generation
	// Just after a topic is made anew, leases of both can be alive.
	type topic struct{ name, id string }
	places := map[topic]int{}
	for p, at := range next.Positions {
		i, seen := places[topic{p.Topic, at.Log.ID}]
		if !seen {
			i, places[topic{p.Topic, at.Log.ID}] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.OffsetCommitRequestTopic{Topic: p.Topic, TopicID: TopicID(at.Log)})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: p.ID, Offset: at.Offset, Timestamp: -1, LeaderEpoch: Epoch(at.Log), Metadata: Metadata(at.Log, next.Notes[p]),
		})
	}
	return t.ToGroup(ctx, m.Group, request, func(reply kmsg.Response) (err error) {
		for _, topic := range reply.(*kmsg.OffsetCommitResponse).Topics {
			for _, p := range topic.Partitions {
				err = Worse(err, Code(p.ErrorCode))
			}
		}
		return err
	})
}
