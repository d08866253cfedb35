package kafkago

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/consumer"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

const (
	protocolType = "consumer"
	// Later versions of subscriptions and assignments only add fields, so all can be read as this one.
	protocolVersion = 0
	// rebalanceTimeout is how long the group waits for us to join again.
	rebalanceTimeout = time.Minute
)

// join takes part in one rebalance.
func (m *member) join(ctx context.Context) (*generation, error) {
	topics, err := discovery.Topics(ctx, m.broker, m.sub)
	if err != nil {
		return nil, err
	}
	// This request shows within seconds if no server can be reached. The join itself may take minutes even
	// when all is well.
	existing, err := m.cluster.Leaders(ctx, topics...)
	if err != nil {
		return nil, err
	}
	joined, err := m.joinGroup(ctx, topics)
	if err != nil {
		return nil, err
	}
	g := &generation{Member: rpc.Member{Group: m.sub.Group, ID: m.id, Generation: joined.Generation}, topics: topics}
	g.noTopicsYet = len(existing) == 0
	request := &syncgroup.Request{
		GroupID: g.Group, MemberID: g.ID, GenerationID: g.Generation, ProtocolType: protocolType, ProtocolName: orEmpty(joined.Protocol),
	}
	if joined.LeaderID == g.ID {
		if request.Assignments, err = m.assignAsLeader(ctx, g, joined); err != nil {
			return nil, err
		}
	}
	synced, err := cluster.CallGroup(ctx, m.cluster, g.Group, request, rebalanceTimeout, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if err != nil {
		return nil, err
	}
	g.assignment, err = decodeAssignment(synced.MemberAssignment)
	return g, err
}

// joinGroup sends JoinGroup, and again with the member id if the server asks for that.
func (m *member) joinGroup(ctx context.Context, topics []string) (*kmsg.JoinGroupResponse, error) {
	subscription, err := protocol.Marshal(protocolVersion, consumer.Subscription{Topics: topics})
	if err != nil {
		return nil, err
	}
	request := &joingroup.Request{
		GroupID: m.sub.Group, ProtocolType: protocolType,
		SessionTimeoutMS: millis(m.broker.cfg.SessionTimeout), RebalanceTimeoutMS: millis(rebalanceTimeout),
	}
	for _, assignor := range m.broker.cfg.assignors {
		request.Protocols = append(request.Protocols, joingroup.RequestProtocol{Name: string(assignor), Metadata: subscription})
	}
	for {
		request.MemberID = m.id
		joined, err := cluster.CallGroup(ctx, m.cluster, m.sub.Group, request, rebalanceTimeout, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
		switch {
		case err == nil:
			m.id = joined.MemberID
			return joined, nil
		case errors.Is(err, segmentio.MemberIDRequired) && m.id == "" && joined.MemberID != "":
			m.id = joined.MemberID
		case errors.Is(err, segmentio.InconsistentGroupProtocol):
			return nil, fmt.Errorf("its members have another assignor; give them all range, or all roundrobin: %w", err)
		default:
			return nil, err
		}
	}
}

// assignAsLeader divides the partitions of every member's topics among the members.
func (m *member) assignAsLeader(ctx context.Context, g *generation, joined *kmsg.JoinGroupResponse) (assignments []syncgroup.RequestAssignment, err error) {
	chosen := kafka.Assignor(orEmpty(joined.Protocol))
	if !slices.Contains(m.broker.cfg.assignors, chosen) {
		return nil, fmt.Errorf("the group chose the assignor %q: %w", chosen, errors.ErrUnsupported)
	}
	var members []*subscriber
	for _, other := range joined.Members {
		var subscription kmsg.ConsumerMemberMetadata
		if err := readFromMember(other.ProtocolMetadata, &subscription); err != nil {
			return nil, fmt.Errorf("subscription of member %q: %w", other.MemberID, err)
		}
		members = append(members, &subscriber{id: other.MemberID, instanceID: orEmpty(other.InstanceID), topics: subscription.Topics})
		g.groupTopics = append(g.groupTopics, subscription.Topics...)
	}
	slices.Sort(g.groupTopics)
	g.groupTopics = slices.Compact(g.groupTopics)
	if g.groupPartitions, err = m.cluster.Leaders(ctx, g.groupTopics...); err != nil {
		return nil, err
	}
	assign(chosen, members, slices.Collect(maps.Keys(g.groupPartitions)))
	for _, other := range members {
		assigned, err := encodeAssignment(other.assignment)
		if err != nil {
			return nil, err
		}
		assignments = append(assignments, syncgroup.RequestAssignment{MemberID: other.id, Assignment: assigned})
	}
	return assignments, nil
}

func encodeAssignment(assigned map[string][]int) ([]byte, error) {
	var assignment consumer.Assignment
	for topic, ids := range assigned {
		entry := consumer.TopicPartition{Topic: topic}
		for _, id := range ids {
			entry.Partitions = append(entry.Partitions, int32(id))
		}
		assignment.AssignedPartitions = append(assignment.AssignedPartitions, entry)
	}
	return protocol.Marshal(protocolVersion, assignment)
}

func decodeAssignment(encoded []byte) (assigned []broker.Partition, _ error) {
	if len(encoded) == 0 {
		return nil, nil
	}
	var assignment kmsg.ConsumerMemberAssignment
	err := readFromMember(encoded, &assignment)
	for _, entry := range assignment.Topics {
		for _, id := range entry.Partitions {
			assigned = append(assigned, broker.Partition{Topic: entry.Topic, ID: id})
		}
	}
	return assigned, wrapf(err, "read the assignment")
}

// readFromMember decodes bytes that another member wrote and the server passed on unchecked. It uses kmsg,
// because kafka-go's decoder would allocate whatever length they claim.
func readFromMember(encoded []byte, into interface{ ReadFrom([]byte) error }) error {
	version := []byte{0, protocolVersion}
	return into.ReadFrom(slices.Concat(version, encoded[min(len(version), len(encoded)):]))
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
