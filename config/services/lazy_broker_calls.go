package services

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// connectAndCall connects, and then makes a call on the backend.
func connectAndCall[T any](ctx context.Context, l *lazyBroker, call func(broker.Broker) (T, error)) (result T, err error) {
	b, err := l.connect(ctx)
	if err != nil {
		return result, err
	}
	return call(b)
}

// Caps implements broker.Broker. Until it is connected, it gives only what the settings tell, which is
// enough to stage messages in an outbox.
func (l *lazyBroker) Caps() broker.Caps {
	if b := l.backend.Load(); b != nil {
		return (*b).Caps()
	}
	caps := broker.Caps{MaxMessageBytes: l.maxBytes, Transactions: l.producer != nil || l.scheme == "kafka", System: "kafka"}
	if l.producer == nil && !l.isKafka() {
		caps.System, _, _ = strings.Cut(l.scheme, "+")
	}
	return caps
}

func (l *lazyBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	return connectAndCall(ctx, l, func(b broker.Broker) (broker.Reader, error) { return b.Subscribe(ctx, sub) })
}

func (l *lazyBroker) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	return connectAndCall(ctx, l, func(b broker.Broker) (map[broker.Partition]broker.Bounds, error) { return b.Bounds(ctx, topics...) })
}

func (l *lazyBroker) OffsetsAt(ctx context.Context, t time.Time, topics ...string) (broker.Offsets, error) {
	return connectAndCall(ctx, l, func(b broker.Broker) (broker.Offsets, error) { return b.OffsetsAt(ctx, t, topics...) })
}

func (l *lazyBroker) Committed(ctx context.Context, group string, topics ...string) (broker.Offsets, error) {
	return connectAndCall(ctx, l, func(b broker.Broker) (broker.Offsets, error) { return b.Committed(ctx, group, topics...) })
}

func (l *lazyBroker) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	_, err := connectAndCall(ctx, l, func(b broker.Broker) (any, error) { return nil, b.Commit(ctx, group, offsets) })
	return err
}

// Unwrap lets broker.As find the backend's capabilities. A lazyBroker can't embed broker.Wrapper,
// because it has no backend to wrap at first.
func (l *lazyBroker) Unwrap() broker.Broker {
	if b := l.backend.Load(); b != nil {
		return *b
	}
	return unconnected{l, l}
}

// unconnected is what Unwrap returns before the backend is known. It has the methods of every
// capability, and each connects first. Otherwise a caller that asked during an outage would do without
// a capability that the backend has. A new capability in package broker needs its methods here.
type unconnected struct {
	broker.Broker
	lazy *lazyBroker
}

var _ interface {
	broker.Transactor
	broker.TopicLister
	broker.TopicCreator
	broker.Locator
} = unconnected{}

// connectAndCallAs is connectAndCall for the capability C. If the backend turns out to lack it, the
// error is ErrUnavailable, so that the caller tries again and then learns that from broker.As.
func connectAndCallAs[C, T any](ctx context.Context, l *lazyBroker, call func(C) (T, error)) (T, error) {
	return connectAndCall(ctx, l, func(b broker.Broker) (result T, err error) {
		capable, ok := broker.As[C](b)
		if !ok {
			return result, fmt.Errorf("%w: it has only just connected", broker.ErrUnavailable)
		}
		return call(capable)
	})
}

func (u unconnected) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	return connectAndCallAs(ctx, u.lazy, func(t broker.Transactor) (broker.TxProducer, error) { return t.OpenTxProducer(ctx, id, timeout) })
}

func (u unconnected) Topics(ctx context.Context) ([]string, error) {
	return connectAndCallAs(ctx, u.lazy, func(l broker.TopicLister) ([]string, error) { return l.Topics(ctx) })
}

func (u unconnected) CreateTopic(ctx context.Context, topic broker.Topic) error {
	_, err := connectAndCall(ctx, u.lazy, func(b broker.Broker) (any, error) { return nil, broker.CreateTopic(ctx, b, topic) })
	return err
}

func (u unconnected) Locate(ctx context.Context, positions broker.Positions) (broker.Positions, error) {
	return connectAndCall(ctx, u.lazy, func(b broker.Broker) (broker.Positions, error) { return checkpoint.Locate(ctx, b, positions) })
}

func (u unconnected) Checkpoint(ctx context.Context, group string, topics ...string) (broker.Checkpoint, error) {
	return connectAndCall(ctx, u.lazy, func(b broker.Broker) (broker.Checkpoint, error) { return checkpoint.Read(ctx, b, group, topics...) })
}

func (u unconnected) CommitCheckpoint(ctx context.Context, group string, c broker.Checkpoint) error {
	_, err := connectAndCall(ctx, u.lazy, func(b broker.Broker) (any, error) { return nil, checkpoint.Commit(ctx, b, group, c) })
	return err
}
