package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// CreateTopic implements broker.TopicCreator.
func (b *Broker) CreateTopic(ctx context.Context, topic broker.Topic) error {
	const serverDefault = -1
	_, err := b.admin.CreateTopic(ctx,
		int32(cmp.Or(topic.Partitions, serverDefault)), int16(cmp.Or(topic.Replicas, serverDefault)), nil, topic.Name)
	if err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
		err = rpc.AwaitTopic(ctx, b, topic.Name)
	}
	if err != nil {
		return fmt.Errorf("create topic %q: %w", topic.Name, classify(err))
	}
	return nil
}
