package kafkago

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

func (b *Broker) retry(ctx context.Context, step func() error) error {
	return rpc.Retry(ctx, b.cfg.RetryBackoff, step)
}

// CreateTopic implements broker.TopicCreator.
func (b *Broker) CreateTopic(ctx context.Context, topic broker.Topic) error {
	const serverDefault = -1
	request := &createtopics.Request{TimeoutMs: millis(rpc.RetryTimeout), Topics: []createtopics.RequestTopic{{
		Name:              topic.Name,
		NumPartitions:     int32(cmp.Or(topic.Partitions, serverDefault)),
		ReplicationFactor: int16(cmp.Or(topic.Replicas, serverDefault)),
	}}}
	err := b.retry(ctx, func() error {
		controller, err := b.cluster.Controller(ctx)
		if err != nil {
			return err
		}
		reply, err := cluster.Call[kmsg.CreateTopicsResponse](ctx, b.cluster, controller, request, rpc.RetryTimeout)
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			err = cluster.CodeErrorWithMessage(t.ErrorCode, t.ErrorMessage)
		}
		return err
	})
	if err == nil || errors.Is(err, segmentio.TopicAlreadyExists) {
		err = rpc.AwaitTopic(ctx, b, topic.Name)
	}
	return wrapf(err, "create topic %q", topic.Name)
}

// wrapf puts a formatted prefix on err, and returns nil if err is nil.
func wrapf(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err)
}

func millis(d time.Duration) int32 { return int32(min(d.Milliseconds(), 1<<31-1)) }
