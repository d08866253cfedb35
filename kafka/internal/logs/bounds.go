package logs

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/common"
)

// ReadCommitted is the isolation level of every fetch.
const ReadCommitted = 1

// A query picks one offset of a partition.
type query struct {
	millis    int64
	isolation int8
}

var (
	first     = query{millis: -2}
	stableEnd = query{millis: -1, isolation: ReadCommitted}
	// writtenEnd lies past stableEnd while a transaction is open.
	writtenEnd = query{millis: -1}
)

// Firsts returns the oldest offsets kept.
func Firsts(ctx context.Context, t Transport, layout Layout) (broker.Offsets, error) {
	return list(ctx, t, layout, first)
}

func list(ctx context.Context, t Transport, layout Layout, q query) (broker.Offsets, error) {
	offsets := broker.Offsets{}
	return offsets, askLeaders(ctx, t, layout, func(share Layout) kmsg.Request {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.TimeoutMillis = q.isolation, int32(lookupTimeout.Milliseconds())
		for topic, partitions := range ByTopic(share, func(p broker.Partition, l Leader) kmsg.ListOffsetsRequestTopicPartition {
			return kmsg.ListOffsetsRequestTopicPartition{Partition: p.ID, CurrentLeaderEpoch: Epoch(l.Log), Timestamp: q.millis}
		}) {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
		}
		return request
	}, func(reply kmsg.Response) error {
		for _, topic := range reply.(*kmsg.ListOffsetsResponse).Topics {
			for _, listed := range topic.Partitions {
				p := broker.Partition{Topic: topic.Topic, ID: listed.Partition}
				if err := Code(listed.ErrorCode); err != nil {
					return fmt.Errorf("%s: %w", p, err)
				}
				offsets[p] = listed.Offset
			}
		}
		return nil
	})
}

// lookupTimeout is how long a server may search its remote storage for a time.
const lookupTimeout = 5 * time.Second

// listEach answers the queries one after another, for the same partitions.
func (c *Client) listEach(ctx context.Context, topics []string, queries ...query) (layout Layout, answers []broker.Offsets, err error) {
	answers = make([]broker.Offsets, len(queries))
	if len(topics) == 0 {
		return nil, answers, nil
	}
	err = c.withLayout(ctx, topics, func(now Layout) (err error) {
		layout = now
		for i := 0; i < len(queries) && err == nil; i++ {
			answers[i], err = list(ctx, c.transport, layout, queries[i])
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("list offsets of %q: %w", topics, err)
	}
	return layout, answers, nil
}

// Bounds implements broker.Broker.
func (c *Client) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	// In this order, a message that arrives meanwhile doesn't count as held.
	layout, answers, err := c.listEach(ctx, topics, first, writtenEnd, stableEnd)
	if err != nil {
		return nil, err
	}
	bounds := make(map[broker.Partition]broker.Bounds, len(layout))
	for p, leader := range layout {
		oldest, written := answers[0][p], answers[1][p]
		end := max(oldest, answers[2][p])
		bounds[p] = broker.Bounds{First: oldest, End: end, Held: max(written-end, 0), Log: leader.Log}
	}
	return bounds, nil
}

// OffsetsAt implements broker.Broker.
func (c *Client) OffsetsAt(ctx context.Context, t time.Time, topics ...string) (broker.Offsets, error) {
	// The ends come first: a message that arrives between the two must not be jumped over.
	layout, answers, err := c.listEach(ctx, topics, writtenEnd, query{millis: common.Millis(t)})
	if err != nil {
		return nil, err
	}
	offsets := broker.Offsets{}
	for p := range layout {
		if offsets[p] = answers[1][p]; offsets[p] < 0 {
			offsets[p] = answers[0][p]
		}
	}
	return offsets, nil
}

// StartMovedByCompaction reports whether the topic is a compacted one on the embedded
// broker, which alone moves a log's start when it compacts. On Kafka only deletion does.
func StartMovedByCompaction(ctx context.Context, t Transport, node int32, topic string) bool {
	const embedded, policy = "kfake", "cleanup.policy"
	cluster, err := t.Metadata(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil || cluster.ClusterID == nil || *cluster.ClusterID != embedded {
		return false
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{policy}}}
	reply, err := t.ToNode(ctx, node, request)
	if err != nil {
		return false
	}
	for _, resource := range reply.(*kmsg.DescribeConfigsResponse).Resources {
		for _, setting := range resource.Configs {
			if setting.Name == policy && setting.Value != nil {
				return *setting.Value == "compact"
			}
		}
	}
	return false
}
