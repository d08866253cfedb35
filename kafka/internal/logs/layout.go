package logs

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/common"
)

// NoLeader stands for the leader of a partition that has none.
const NoLeader = -1

// A Leader is the server that has a partition, and the log that it keeps.
type Leader struct {
	Node int32
	Log  broker.Log
}

// A Layout has the leader of each partition.
type Layout map[broker.Partition]Leader

// Epoch returns the log's leader epoch, or -1 if that is unknown.
func Epoch(log broker.Log) int32 { return int32(log.Epoch - 1) }

// TopicID returns the log's topic id, or zeros if that is unknown.
func TopicID(log broker.Log) (id [16]byte) {
	raw, _ := base64.RawURLEncoding.DecodeString(log.ID) // another backend's id matches no topic either way
	copy(id[:], raw)
	return id
}

// logOf spells the id as Kafka's own tools do.
func logOf(id [16]byte, epoch int32) broker.Log {
	log := broker.Log{Epoch: int64(max(epoch, -1)) + 1}
	if id != [16]byte{} {
		log.ID = base64.RawURLEncoding.EncodeToString(id[:])
	}
	return log
}

// Describe returns the partitions of those topics that exist. With none, it only sees that a server answers.
func Describe(ctx context.Context, t Transport, topics []string) (Layout, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would be all
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	reply, err := metadata(ctx, t, request)
	if err != nil {
		return nil, err
	}
	layout := Layout{}
	for _, topic := range reply.Topics {
		if topic.Topic == nil {
			continue
		}
		if err := Code(topic.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("topic %q: %w", *topic.Topic, err)
		}
		for _, p := range topic.Partitions {
			layout[broker.Partition{Topic: *topic.Topic, ID: p.Partition}] = Leader{p.Leader, logOf(topic.TopicID, p.LeaderEpoch)}
		}
	}
	return layout, nil
}

func metadata(ctx context.Context, t Transport, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error) {
	reply, err := t.Metadata(ctx, request)
	if err == nil && len(reply.Brokers) == 0 { // a server that is starting up knows no topic either
		err = Code(kerr.BrokerNotAvailable.Code)
	}
	return reply, err
}

// ClusterID returns the name that the cluster has for itself, or "" if it has none.
func ClusterID(ctx context.Context, transport Transport) (string, error) {
	reply, err := transport.Metadata(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil || reply.ClusterID == nil {
		return "", err
	}
	return *reply.ClusterID, nil
}

// Topics implements broker.TopicLister.
func (c *Client) Topics(ctx context.Context) (names []string, err error) {
	var reply *kmsg.MetadataResponse
	err = Retry(ctx, c.backoff, func() (err error) {
		reply, err = metadata(ctx, c.transport, kmsg.NewPtrMetadataRequest())
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	for _, topic := range reply.Topics {
		if topic.Topic != nil {
			names = append(names, *topic.Topic)
		}
	}
	slices.Sort(names)
	return common.UserTopics(names), nil
}

// ByTopic sorts what f makes of each entry under its topic, as requests want it.
func ByTopic[M ~map[broker.Partition]V, V, T any](entries M, f func(broker.Partition, V) T) map[string][]T {
	topics := map[string][]T{}
	for p, value := range entries {
		topics[p.Topic] = append(topics[p.Topic], f(p, value))
	}
	return topics
}

// askLeaders sends each leader the request for its share, all at once. read gets one reply at a time.
func askLeaders(ctx context.Context, t Transport, layout Layout, request func(Layout) kmsg.Request, read func(kmsg.Response) error) (failure error) {
	shares := map[int32]Layout{}
	for p, leader := range layout {
		if leader.Node == NoLeader {
			return fmt.Errorf("%s: %w", p, Code(kerr.LeaderNotAvailable.Code))
		}
		if shares[leader.Node] == nil {
			shares[leader.Node] = Layout{}
		}
		shares[leader.Node][p] = leader
	}
	var (
		asking  sync.WaitGroup
		reading sync.Mutex
	)
	for node, share := range shares {
		request := request(share)
		asking.Go(func() {
			reply, err := t.ToNode(ctx, node, request)
			reading.Lock()
			defer reading.Unlock()
			if err == nil {
				err = read(reply)
			}
			failure = Worse(failure, err)
		})
	}
	asking.Wait()
	return failure
}

// Worse returns the first error that isn't nil, unless only the second will last.
func Worse(a, b error) error {
	if a == nil || b != nil && errors.Is(a, broker.ErrUnavailable) && !errors.Is(b, broker.ErrUnavailable) {
		return b
	}
	return a
}
