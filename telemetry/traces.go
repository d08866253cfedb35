package telemetry

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
)

// StartSend implements sender.Tracer, so that t can be a sender's Config.Tracer.
// The span ends when the send has its result, or is part of its transaction.
func (t *Telemetry) StartSend(ctx context.Context, topic string, headers []broker.Header) ([]broker.Header, func(sender.Receipt, error)) {
	ctx, span := t.tracer.Start(ctx, "send "+topic, trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(topicKey.String(topic), operationKey.String("send")))
	if span.SpanContext().IsValid() {
		// A forwarded message still has the trace headers of its previous send. Remove them first.
		fields := t.propagator.Fields()
		headers = slices.DeleteFunc(slices.Clone(headers), func(h broker.Header) bool { return slices.Contains(fields, h.Key) })
	}
	traced := headerCarrier{Headers: slices.Clip(headers)}
	t.propagator.Inject(ctx, &traced)
	return traced.Headers, func(r sender.Receipt, err error) {
		if r.Partition >= 0 {
			span.SetAttributes(positionAttributes(r.Partition, r.Offset)...)
		}
		if err != nil {
			span.SetAttributes(outcomeKey.String(broker.OutcomeOf(err).String()))
		}
		endSpan(span, err)
	}
}

// Extract returns ctx with the trace that m carries, for a message from Poll or Await.
func (t *Telemetry) Extract(ctx context.Context, m *broker.Message) context.Context {
	return t.propagator.Extract(ctx, (*headerCarrier)(m))
}

// Handler gives each call of a Realtime handler a span in its message's trace.
func (t *Telemetry) Handler(handle consumer.Handler) consumer.Handler {
	return func(ctx context.Context, d consumer.Delivery) error {
		attributes := append(positionAttributes(d.Partition, d.Offset), topicKey.String(d.Topic))
		return t.process(t.Extract(ctx, &d.Message), "process "+d.Topic, func(ctx context.Context) error { return handle(ctx, d) },
			trace.WithAttributes(attributes...))
	}
}

// maxLinks is what an OpenTelemetry SDK keeps by default.
const maxLinks = 128

// BatchHandler gives each call of an Interval or Once handler a span, with links
// to the traces of its first 128 messages.
func (t *Telemetry) BatchHandler(handle consumer.BatchHandler) consumer.BatchHandler {
	return func(ctx context.Context, batch *consumer.Batch) error {
		var links []trace.Link
		for i := range min(len(batch.Messages), maxLinks) {
			if link := trace.LinkFromContext(t.Extract(context.Background(), &batch.Messages[i])); link.SpanContext.IsValid() {
				links = append(links, link)
			}
		}
		return t.process(ctx, "process batch", func(ctx context.Context) error { return handle(ctx, batch) },
			trace.WithLinks(links...), trace.WithAttributes(countKey.Int(len(batch.Messages))))
	}
}

var errPanicked = errors.New("the handler panicked")

// process calls handle inside a consumer span.
func (t *Telemetry) process(ctx context.Context, name string, handle func(context.Context) error, options ...trace.SpanStartOption) error {
	options = append(options, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(operationKey.String("process")))
	ctx, span := t.tracer.Start(ctx, name, options...)
	err := errPanicked // unless handle returns
	defer func() { endSpan(span, err) }()
	err = handle(ctx)
	return err
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

func positionAttributes(partition int32, offset int64) []attribute.KeyValue {
	return []attribute.KeyValue{partitionKey.String(strconv.Itoa(int(partition))), offsetKey.Int64(offset)}
}

// A headerCarrier is a message's headers as a propagation.TextMapCarrier.
type headerCarrier broker.Message

func (c *headerCarrier) Get(key string) string {
	value, _ := (*broker.Message)(c).Header(key)
	return string(value)
}

func (c *headerCarrier) Set(key, value string) {
	c.Headers = append(c.Headers, broker.Header{Key: key, Value: []byte(value)})
}

func (c *headerCarrier) Keys() []string {
	keys := make([]string, len(c.Headers))
	for i, h := range c.Headers {
		keys[i] = h.Key
	}
	return keys
}
