package services

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
)

// forward connects, and then makes a call on the backend.
func forward[T any](ctx context.Context, l *link, call func(broker.Broker) (T, error)) (result T, err error) {
	b, err := l.connect(ctx)
	if err != nil {
		return result, err
	}
	return call(b)
}

// Caps implements broker.Broker. With no backend yet, it knows only what an outbox needs.
func (l *link) Caps() broker.Caps {
	if b := l.backend.Load(); b != nil {
		return (*b).Caps()
	}
	s := l.services[0]
	return broker.Caps{MaxMessageBytes: s.maxBytes, Transactions: s.producer != nil || strings.HasPrefix(s.url, "kafka://")}
}

func (l *link) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	return forward(ctx, l, func(b broker.Broker) (broker.Reader, error) { return b.Subscribe(ctx, sub) })
}

func (l *link) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	return forward(ctx, l, func(b broker.Broker) (map[broker.Partition]broker.Bounds, error) { return b.Bounds(ctx, topics...) })
}

func (l *link) OffsetsAt(ctx context.Context, t time.Time, topics ...string) (broker.Offsets, error) {
	return forward(ctx, l, func(b broker.Broker) (broker.Offsets, error) { return b.OffsetsAt(ctx, t, topics...) })
}

func (l *link) Committed(ctx context.Context, group string, topics ...string) (broker.Offsets, error) {
	return forward(ctx, l, func(b broker.Broker) (broker.Offsets, error) { return b.Committed(ctx, group, topics...) })
}

func (l *link) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	_, err := forward(ctx, l, func(b broker.Broker) (any, error) { return nil, b.Commit(ctx, group, offsets) })
	return err
}

// Unwrap gives broker.As the backend's capabilities.
func (l *link) Unwrap() broker.Broker {
	if b := l.backend.Load(); b != nil {
		return *b
	}
	return unconnected{l, l}
}

// unconnected claims every capability, so that no caller settles for less than the backend turns out to have.
type unconnected struct {
	broker.Broker
	link *link
}

// forwardAs is forward for a capability. Once that is known to be missing, the caller's next try won't ask for it.
func forwardAs[C, T any](ctx context.Context, l *link, call func(C) (T, error)) (T, error) {
	return forward(ctx, l, func(b broker.Broker) (result T, err error) {
		capable, ok := broker.As[C](b)
		if !ok {
			return result, fmt.Errorf("%w: it has only just connected", broker.ErrUnavailable)
		}
		return call(capable)
	})
}

func (u unconnected) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	return forwardAs(ctx, u.link, func(t broker.Transactor) (broker.TxProducer, error) { return t.OpenTxProducer(ctx, id, timeout) })
}

func (u unconnected) Topics(ctx context.Context) ([]string, error) {
	return forwardAs(ctx, u.link, func(l broker.TopicLister) ([]string, error) { return l.Topics(ctx) })
}

func (u unconnected) CreateTopic(ctx context.Context, topic broker.Topic) error {
	_, err := forward(ctx, u.link, func(b broker.Broker) (any, error) { return nil, broker.CreateTopic(ctx, b, topic) })
	return err
}

func (u unconnected) Locate(ctx context.Context, positions broker.Positions) (broker.Positions, error) {
	return forward(ctx, u.link, func(b broker.Broker) (broker.Positions, error) { return checkpoint.Locate(ctx, b, positions) })
}

func (u unconnected) Checkpoint(ctx context.Context, group string, topics ...string) (broker.Checkpoint, error) {
	return forward(ctx, u.link, func(b broker.Broker) (broker.Checkpoint, error) { return checkpoint.Read(ctx, b, group, topics...) })
}

func (u unconnected) CommitCheckpoint(ctx context.Context, group string, c broker.Checkpoint) error {
	_, err := forward(ctx, u.link, func(b broker.Broker) (any, error) { return nil, checkpoint.Commit(ctx, b, group, c) })
	return err
}
