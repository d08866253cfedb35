package telemetry

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/internal/callsite"
)

// Handler gives each call of a Realtime handler a span in its message's trace, and measures it.
func (t *Telemetry) Handler(handle consumer.Handler) consumer.Handler {
	return func(ctx context.Context, d consumer.Delivery) error {
		return t.processOne(ctx, &d.Message, func(ctx context.Context) error { return handle(ctx, d) })
	}
}

// InboxHandler is Handler for an inbox's Run. The span ends before the transaction commits.
func (t *Telemetry) InboxHandler(handle inbox.Handler) inbox.Handler {
	return func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		return t.processOne(ctx, &d.Message, func(ctx context.Context) error { return handle(ctx, tx, d) })
	}
}

// BatchHandler gives each call of an Interval or Once handler a span, with links
// to the traces of its first 128 messages, and measures it.
func (t *Telemetry) BatchHandler(handle consumer.BatchHandler) consumer.BatchHandler {
	return func(ctx context.Context, batch *consumer.Batch) error {
		return t.processBatch(ctx, peerOfConsumer(batch.Consumer()), batch.Messages, func(ctx context.Context) error { return handle(ctx, batch) })
	}
}

// InboxBatchHandler is BatchHandler for an inbox's RunBatch.
func (t *Telemetry) InboxBatchHandler(handle inbox.BatchHandler) inbox.BatchHandler {
	return func(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) error {
		messages := make([]broker.Message, len(batch))
		for i := range batch {
			messages[i] = batch[i].Message
		}
		site, _ := callsite.Of[callsite.Read](ctx)
		return t.processBatch(ctx, peerOf(site), messages, func(ctx context.Context) error { return handle(ctx, tx, batch) })
	}
}

// Poll is c.Poll with a span, which links to the traces of the first 128 messages. It counts the
// messages as consumed, and a BatchHandler that is then called with them doesn't.
func (t *Telemetry) Poll(ctx context.Context, c *consumer.Consumer) (*consumer.Batch, error) {
	began := time.Now()
	batch, err := c.Poll(ctx)
	var messages []broker.Message
	if batch != nil {
		messages = batch.Messages
	}
	// The span is started only now, because its name and its links come from the messages.
	_, op := t.startAt(ctx, began, poll, peerOfConsumer(c), commonTopic(messages), t.batchOptions(messages)...)
	counts := tally{}
	counts.addAll(messages, nil)
	op.count(t.messaging.consumed, counts)
	op.end(err)
	return batch, err
}

func peerOfConsumer(c *consumer.Consumer) peer {
	if c == nil { // a unit test has built the batch
		return peer{}
	}
	return peer{c.Broker().Caps(), c.Group()}
}

func (t *Telemetry) processOne(ctx context.Context, m *broker.Message, handle func(context.Context) error) error {
	site, _ := callsite.Of[callsite.Read](ctx)
	from := peerOf(site)
	options := []trace.SpanStartOption{trace.WithAttributes(append(from.position(m.Partition, m.Offset), t.content(from, m.Key, m.Value == nil)...)...)}
	ctx = t.Extract(ctx, m)
	if origin := trace.SpanContextFromContext(ctx); origin.IsRemote() { // the conventions want a link, also to a parent
		options = append(options, trace.WithLinks(trace.Link{SpanContext: origin}))
	}
	ctx, op := t.start(ctx, process, from, m.Topic, options...)
	err := errPanicked // unless handle returns
	defer func() { op.end(err, t.messaging.consumed) }()
	err = handle(ctx)
	return err
}

func (t *Telemetry) processBatch(ctx context.Context, from peer, messages []broker.Message, handle func(context.Context) error) error {
	ctx, op := t.start(ctx, process, from, commonTopic(messages), t.batchOptions(messages)...)
	var delivered []broker.Message
	if _, pushed := callsite.Of[callsite.Read](ctx); pushed { // otherwise Poll has counted them
		delivered = slices.Clone(messages) // the handler may overwrite its own
	}
	err := errPanicked // unless handle returns
	defer func() {
		counts := tally{}
		counts.addAll(delivered, err)
		op.count(t.messaging.consumed, counts)
		op.end(err)
	}()
	err = handle(ctx)
	return err
}
