package kafkago

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/batcher"
	"github.com/waybill-go/waybill/kafka/internal/records"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

// A producer gives the batcher its two calls: to look up a topic's leaders, and to send a produce request.
type producer struct {
	cfg     settings
	cluster *cluster.Cluster

	mu    sync.Mutex
	nodes []string // the servers' addresses; the batcher knows each by its index
}

// The bytes that a request adds to its batches, apart from the client's id and the topics' names.
const requestOverhead, partitionOverhead = 26, 14

func newBatcher(c *cluster.Cluster, cfg settings) *batcher.Batcher {
	p := &producer{cfg: cfg, cluster: c}
	return batcher.New(batcher.Config{
		Lookup: p.lookup, Send: p.send, Hash: broker.Murmur2.Partition, Size: records.MaxSize,
		MaxMessageBytes: cfg.MaxMessageBytes - records.HeaderSize,
		MaxBatchBytes:   cfg.MaxMessageBytes - records.HeaderSize,
		MaxRequestBytes: min(1<<20, cfg.MaxMessageBytes) - requestOverhead - len(cfg.ClientID),
		BatchOverhead:   records.HeaderSize + partitionOverhead,
		MaxBatches:      1000,
		MaxInFlight:     8,
		DeliveryTimeout: cfg.DeliveryTimeout,
		RefreshInterval: cfg.RefreshInterval,
		MinBackoff:      cfg.RetryBackoff,
	})
}

func (p *producer) lookup(ctx context.Context, topic string) ([]int, error) {
	leaders, err := p.cluster.Leaders(ctx, topic)
	if err != nil {
		return nil, err
	}
	if len(leaders) == 0 {
		return nil, fmt.Errorf("%w: %q", broker.ErrUnknownTopic, topic)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	nodes := make([]int, len(leaders))
	for id := range nodes {
		leader := leaders[broker.Partition{Topic: topic, ID: int32(id)}]
		if !slices.Contains(p.nodes, leader) {
			p.nodes = append(p.nodes, leader)
		}
		nodes[id] = slices.Index(p.nodes, leader)
	}
	return nodes, nil
}

var errLeftOut = fmt.Errorf("%w: the server's reply leaves out the partition", broker.ErrOutcomeUnknown)

func (p *producer) send(ctx context.Context, node int, batches []batcher.Batch) {
	reply, err := p.call(ctx, node, batches)
	if errors.Is(err, cluster.ErrNoReply) {
		err = fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
	} else if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	for i := range batches {
		if b := &batches[i]; err != nil {
			b.Err = err
		} else {
			b.Err = p.applyReply(ctx, b, reply)
		}
	}
}

var requests = sync.Pool{New: func() any { return new(cluster.ProduceRequest) }}

func (p *producer) call(ctx context.Context, node int, batches []batcher.Batch) (*kmsg.ProduceResponse, error) {
	request := requests.Get().(*cluster.ProduceRequest)
	defer requests.Put(request)
	if err := request.Encode(batches, int16(p.cfg.acks), millis(p.cfg.RequestTimeout), p.cfg.compression); err != nil {
		return nil, err
	}
	p.mu.Lock()
	address := p.nodes[node]
	p.mu.Unlock()
	return cluster.Call[kmsg.ProduceResponse](ctx, p.cluster, address, request, p.cfg.RequestTimeout)
}

// applyReply finds the batch's result in the reply. It sets the messages' offsets and times, or returns the
// error.
func (p *producer) applyReply(ctx context.Context, b *batcher.Batch, reply *kmsg.ProduceResponse) error {
	for _, topic := range reply.Topics {
		i := slices.IndexFunc(topic.Partitions, func(r kmsg.ProduceResponseTopicPartition) bool { return r.Partition == b.Partition.ID })
		if topic.Topic != b.Partition.Topic || i < 0 {
			continue
		}
		result := topic.Partitions[i]
		if result.ErrorCode != 0 {
			b.Refused = recordErrors(result)
			return p.failure(ctx, b.Partition, result)
		}
		for n, m := range b.Messages {
			stamp := result.LogAppendTime
			if stamp <= 0 {
				stamp = m.Time.UnixMilli()
			}
			m.Offset, m.Time = result.BaseOffset+int64(n), time.UnixMilli(stamp)
		}
		return nil
	}
	return errLeftOut
}

// recordErrors returns the server's reason for each message that it names as invalid, by index.
func recordErrors(result kmsg.ProduceResponseTopicPartition) map[int]error {
	reasons := map[int]error{}
	for _, invalid := range result.ErrorRecords {
		reasons[int(invalid.RelativeOffset)] = cluster.CodeErrorWithMessage(result.ErrorCode, invalid.ErrorMessage)
	}
	return reasons
}

// failure returns the error for a batch. It is "not stored" only for codes that the server gives before it
// writes.
func (p *producer) failure(ctx context.Context, partition broker.Partition, result kmsg.ProduceResponseTopicPartition) error {
	err := cluster.CodeErrorWithMessage(result.ErrorCode, result.ErrorMessage)
	switch segmentio.Error(result.ErrorCode) {
	case segmentio.MessageSizeTooLarge, segmentio.RecordListTooLarge, segmentio.InvalidRecord, segmentio.InvalidTimestamp,
		segmentio.InvalidMessage, segmentio.InvalidTopic, segmentio.InvalidRequiredAcks, segmentio.TopicAuthorizationFailed,
		segmentio.UnsupportedForMessageFormat, segmentio.UnsupportedCompressionType, segmentio.PolicyViolation,
		segmentio.NotEnoughReplicas, segmentio.LeaderNotAvailable:
		return err
	case segmentio.NotLeaderForPartition, segmentio.UnknownTopicOrPartition:
		switch nodes, failure := p.lookup(ctx, partition.Topic); {
		case errors.Is(failure, broker.ErrUnknownTopic):
			return failure
		case failure == nil && int(partition.ID) >= len(nodes):
			return fmt.Errorf("%w: %s", broker.ErrUnknownPartition, partition)
		case result.BaseOffset < 0:
			// A leader that is replaced while it waits for the replicas gives the same error, but with the
			// offset that it wrote at.
			return err
		}
	}
	return fmt.Errorf("%w: %w", broker.ErrOutcomeUnknown, err)
}
