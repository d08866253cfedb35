package rpc

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// InternalPrefix starts the names of the server's own topics.
const InternalPrefix = "__"

// NoLeader stands for the leader of a partition that has none.
const NoLeader = -1

// A Leader is the server that leads a partition. Log has the topic's id and the leader epoch.
type Leader struct {
	Node int32
	Log  broker.Log
}

// Leaders has the leader of each partition.
type Leaders map[broker.Partition]Leader

// Epoch returns the log's leader epoch, or -1 if that is unknown.
func Epoch(log broker.Log) int32 { return int32(log.Epoch - 1) }

// TopicID returns the log's topic id, or zeros if that is unknown.
func TopicID(log broker.Log) (id [16]byte) {
	raw, _ := base64.RawURLEncoding.DecodeString(log.ID) // another backend's id matches no topic either way
	copy(id[:], raw)
	return id
}

// logOf writes the id as Kafka's own tools do. It adds one to the epoch, so that 0 can mean "unknown".
func logOf(id [16]byte, epoch int32) broker.Log {
	log := broker.Log{Epoch: int64(max(epoch, -1)) + 1}
	if id != [16]byte{} {
		log.ID = base64.RawURLEncoding.EncodeToString(id[:])
	}
	return log
}

// Describe returns the partitions of those topics that exist. With no topics it only checks that a server
// answers.
func Describe(ctx context.Context, t Transport, topics []string) (Leaders, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{} // nil would be all
	for _, topic := range slices.Compact(slices.Sorted(slices.Values(topics))) {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	reply, err := metadata(ctx, t, request)
	if err != nil {
		return nil, err
	}
	leaders := Leaders{}
	for _, topic := range reply.Topics {
		if topic.Topic == nil {
			continue
		}
		if err := CodeError(topic.ErrorCode); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("topic %q: %w", *topic.Topic, err)
		}
		for _, p := range topic.Partitions {
			leaders[broker.Partition{Topic: *topic.Topic, ID: p.Partition}] = Leader{p.Leader, logOf(topic.TopicID, p.LeaderEpoch)}
		}
	}
	return leaders, nil
}

func metadata(ctx context.Context, t Transport, request *kmsg.MetadataRequest) (*kmsg.MetadataResponse, error) {
	reply, err := t.Metadata(ctx, request)
	if err == nil && len(reply.Brokers) == 0 { // a server that is starting up knows no topic either
		err = CodeError(kerr.BrokerNotAvailable.Code)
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
		if topic.Topic != nil && !strings.HasPrefix(*topic.Topic, InternalPrefix) {
			names = append(names, *topic.Topic)
		}
	}
	slices.Sort(names)
	return names, nil
}

// ByTopic applies f to each entry, and groups the results by topic, as Kafka's requests do.
func ByTopic[M ~map[broker.Partition]V, V, T any](entries M, f func(broker.Partition, V) T) map[string][]T {
	topics := map[string][]T{}
	for p, value := range entries {
		topics[p.Topic] = append(topics[p.Topic], f(p, value))
	}
	return topics
}

// askLeaders sends each leader a request for its own partitions, all in parallel. Calls of read don't overlap.
func askLeaders(ctx context.Context, t Transport, leaders Leaders, request func(Leaders) kmsg.Request, read func(kmsg.Response) error) (failure error) {
	byNode := map[int32]Leaders{}
	for p, leader := range leaders {
		if leader.Node == NoLeader {
			return fmt.Errorf("%s: %w", p, CodeError(kerr.LeaderNotAvailable.Code))
		}
		if byNode[leader.Node] == nil {
			byNode[leader.Node] = Leaders{}
		}
		byNode[leader.Node][p] = leader
	}
	var (
		asking  sync.WaitGroup
		reading sync.Mutex
	)
	for node, led := range byNode {
		request := request(led)
		asking.Go(func() {
			reply, err := t.ToNode(ctx, node, request)
			reading.Lock()
			defer reading.Unlock()
			if err == nil {
				err = read(reply)
			}
			failure = WorseError(failure, err)
		})
	}
	asking.Wait()
	return failure
}

// AwaitTopic returns once a new topic takes messages. The controller answers
// before the brokers know the topic and lead its partitions.
func AwaitTopic(ctx context.Context, b broker.Broker, topic string) error {
	for try := 0; ; try++ {
		bounds, err := b.Bounds(ctx, topic)
		if len(bounds) > 0 {
			return nil
		}
		if err == nil || errors.Is(err, broker.ErrUnavailable) {
			err = wait.Sleep(ctx, Backoff(try))
		}
		if err != nil {
			return err
		}
	}
}
