package iggy

import (
	"context"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/batcher"
)

const (
	// batchBytes is the most that one request carries, unless a single message is larger.
	batchBytes = 1 << 20
	// sendsInFlight leaves the rest of the pool to readers.
	sendsInFlight = 4
)

func (b *Broker) newBatcher(size func(*broker.Message) int) *batcher.Batcher {
	limit := min(batchBytes, b.cfg.MaxMessageBytes)
	return batcher.New(batcher.Config{
		Lookup: b.lookUpTopic, Send: b.sendBatch, Hash: mapping.Partition, Size: size,
		MaxMessageBytes: b.cfg.MaxMessageBytes, MaxBatchBytes: limit, MaxRequestBytes: limit,
		MaxBatches: 1, MaxInFlight: sendsInFlight,
		DeliveryTimeout: b.cfg.DeliveryTimeout, RefreshInterval: b.cfg.RefreshInterval,
	})
}

// Produce implements broker.Broker.
func (b *Broker) Produce(m *broker.Message, route broker.Route, done func(error)) {
	b.batcher.Produce(m, route, done)
}

// lookUpTopic is the batcher's metadata request. It returns each partition's node, which is always 0.
// It refuses a topic that can't be as durable as the Config asks.
func (b *Broker) lookUpTopic(ctx context.Context, name string) (nodes []int, err error) {
	var topic transport.Topic
	err = b.pool.Do(ctx, func(conn transport.Conn) error {
		topic, err = conn.Topic(ctx, name)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("look up %q in stream %q: %w", name, b.cfg.Stream, err)
	}
	if o, want := topic.Options, b.cfg.Durability; o != nil && (want != Memory && !o.Writes || want == Fsync && !o.Syncs) {
		return nil, fmt.Errorf("topic %q isn't durable, and this server has no flush: create the topic with CreateTopic, "+
			"or with the options messages_required_to_save=1 and enforce_fsync=true; "+
			"or accept the loss in a crash with durability=memory: %w", name, errors.ErrUnsupported)
	}
	return make([]int, len(topic.Partitions)), nil
}

// sendBatch is the batcher's send request. It may store only the first messages of the batch, and then
// shortens the batch to those.
func (b *Broker) sendBatch(ctx context.Context, _ int, batches []batcher.Batch) {
	batch, first := &batches[0], int64(broker.UnknownOffset)
	err := b.pool.Do(ctx, func(conn transport.Conn) (err error) {
		n := len(batch.Messages)
		if b.cfg.Durability == Memory {
			first, err = conn.Send(ctx, batch.Partition, batch.Messages)
		} else {
			n, first, err = b.server.SendDurably(ctx, conn, batch.Partition, batch.Messages, b.cfg.Durability == Fsync)
		}
		batch.Messages = batch.Messages[:n] // the batcher offers the rest again
		return err
	})
	if err != nil {
		batch.Err = fmt.Errorf("send to %s: %w", batch.Partition, err)
	} else if first != broker.UnknownOffset {
		for i, m := range batch.Messages {
			m.Offset = first + int64(i)
		}
	}
}
