package rpc

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

// ReadCommitted is the isolation level of every fetch.
const ReadCommitted = 1

// An offsetQuery is what a ListOffsets request asks of each partition.
type offsetQuery struct {
	millis    int64
	isolation int8
}

var (
	logStartOffset   = offsetQuery{millis: -2}
	lastStableOffset = offsetQuery{millis: -1, isolation: ReadCommitted}
	// highWatermark lies past lastStableOffset while a transaction is open.
	highWatermark = offsetQuery{millis: -1}
)

// StartOffsets returns the offset of the oldest message that each partition still has.
func StartOffsets(ctx context.Context, t Transport, leaders Leaders) (broker.Offsets, error) {
	return listOffsets(ctx, t, leaders, logStartOffset)
}

// EndOffsets returns the last stable offset of each partition that still has its leader's log.
func EndOffsets(ctx context.Context, t Transport, leaders Leaders) (broker.Offsets, error) {
	ends, err := listOffsets(ctx, t, leaders, lastStableOffset)
	if err != nil {
		return nil, err
	}
	// The request names its topics, so the answer may be of one that was recreated.
	now, err := Describe(ctx, t, TopicsOf(leaders))
	maps.DeleteFunc(ends, func(p broker.Partition, _ int64) bool { return now[p].Log != leaders[p].Log })
	return ends, err
}

func listOffsets(ctx context.Context, t Transport, leaders Leaders, q offsetQuery) (broker.Offsets, error) {
	offsets := broker.Offsets{}
	return offsets, askLeaders(ctx, t, leaders, func(led Leaders) kmsg.Request {
		request := kmsg.NewPtrListOffsetsRequest()
		request.IsolationLevel, request.TimeoutMillis = q.isolation, int32(lookupTimeout.Milliseconds())
		for topic, partitions := range ByTopic(led, func(p broker.Partition, l Leader) kmsg.ListOffsetsRequestTopicPartition {
			return kmsg.ListOffsetsRequestTopicPartition{Partition: p.ID, CurrentLeaderEpoch: Epoch(l.Log), Timestamp: q.millis}
		}) {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: topic, Partitions: partitions})
		}
		return request
	}, func(reply kmsg.Response) error {
		for _, topic := range reply.(*kmsg.ListOffsetsResponse).Topics {
			for _, listed := range topic.Partitions {
				p := broker.Partition{Topic: topic.Topic, ID: listed.Partition}
				if err := CodeError(listed.ErrorCode); err != nil {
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

// listEach makes the queries one after another, for the same partitions.
func (c *Client) listEach(ctx context.Context, topics []string, queries ...offsetQuery) (leaders Leaders, answers []broker.Offsets, err error) {
	answers = make([]broker.Offsets, len(queries))
	if len(topics) == 0 {
		return nil, answers, nil
	}
	err = c.withLeaders(ctx, topics, func(now Leaders) (err error) {
		leaders = now
		for i := 0; i < len(queries) && err == nil; i++ {
			answers[i], err = listOffsets(ctx, c.transport, leaders, queries[i])
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("list offsets of %q: %w", topics, err)
	}
	return leaders, answers, nil
}

// Bounds implements broker.Broker.
func (c *Client) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	// The high watermark is read before the last stable offset. Otherwise a message that arrives between the
	// two would count as held back by a transaction.
	leaders, answers, err := c.listEach(ctx, topics, logStartOffset, highWatermark, lastStableOffset)
	if err != nil {
		return nil, err
	}
	bounds := make(map[broker.Partition]broker.Bounds, len(leaders))
	for p, leader := range leaders {
		oldest, written := answers[0][p], answers[1][p]
		end := max(oldest, answers[2][p])
		bounds[p] = broker.Bounds{First: oldest, End: end, Held: max(written-end, 0), Log: leader.Log}
	}
	return bounds, nil
}

// OffsetsAt implements broker.Broker.
func (c *Client) OffsetsAt(ctx context.Context, t time.Time, topics ...string) (broker.Offsets, error) {
	// A partition with no message after t gets its end. That is read first, so that a message that arrives
	// between the two requests isn't skipped.
	leaders, answers, err := c.listEach(ctx, topics, highWatermark, offsetQuery{millis: timestamp(t)})
	if err != nil {
		return nil, err
	}
	offsets := broker.Offsets{}
	for p := range leaders {
		offsets[p] = answers[1][p]
		if offsets[p] < 0 {
			offsets[p] = answers[0][p]
		}
	}
	return offsets, nil
}

// EmbeddedClusterID is how the cluster id of kfake, and so of package embedded, begins.
const EmbeddedClusterID = "kfake"

// StartMovedByCompaction reports whether the topic is a compacted one on kfake. kfake moves a log's start
// offset when it compacts, which is no gap. On Kafka only deletion moves it.
func StartMovedByCompaction(ctx context.Context, t Transport, node int32, topic string) bool {
	const policy = "cleanup.policy"
	cluster, err := t.Metadata(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil || cluster.ClusterID == nil || !strings.HasPrefix(*cluster.ClusterID, EmbeddedClusterID) {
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

// timestamp rounds t up to Kafka's milliseconds. It is never negative, since those values mean "earliest" and
// "latest".
func timestamp(t time.Time) int64 {
	return max(t.Add(time.Millisecond-1).UnixMilli(), 0)
}
