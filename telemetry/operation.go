package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/broker"
)

// An operationKind has an operation's name, its type in the conventions, and the kind of its span.
type operationKind struct {
	name, typ string
	span      trace.SpanKind
}

var (
	send    = operationKind{"send", "send", trace.SpanKindProducer}
	create  = operationKind{"create", "create", trace.SpanKindProducer}
	relay   = operationKind{"send", "send", trace.SpanKindClient} // its messages carry the context of their create span
	poll    = operationKind{"poll", "receive", trace.SpanKindClient}
	process = operationKind{"process", "process", trace.SpanKindConsumer}
)

// An operation is a span, with the measurements that go with it.
type operation struct {
	trace.Span
	kind     operationKind
	topic    string // "" if there are several
	began    time.Time
	duration metric.Float64Histogram
	// common are the attributes that the span shares with its metrics, except the topic and the error.
	common []attribute.KeyValue
}

// start begins an operation, and returns ctx with its span.
func (t *Telemetry) start(ctx context.Context, kind operationKind, p peer, topic string, options ...trace.SpanStartOption) (context.Context, *operation) {
	return t.startAt(ctx, time.Now(), kind, p, topic, options...)
}

func (t *Telemetry) startAt(ctx context.Context, began time.Time, kind operationKind, p peer, topic string, options ...trace.SpanStartOption) (context.Context, *operation) {
	op := &operation{kind: kind, topic: topic, began: began, duration: t.messaging.operationTime}
	if kind == process {
		op.duration = t.messaging.processTime
	}
	op.common = p.appendTo(append(make([]attribute.KeyValue, 0, 9),
		semconv.MessagingOperationName(kind.name), semconv.MessagingOperationTypeKey.String(kind.typ)))

	name, attributes := kind.name, op.attributes(topic, "")
	if topic != "" {
		name += " " + topic
	}
	if p.isKafka() && p.Cluster != "" {
		attributes = append(attributes, semconv.KafkaClusterID(p.Cluster))
	}
	ctx, op.Span = t.tracer.Start(ctx, name, append(options, trace.WithSpanKind(kind.span), trace.WithTimestamp(began), trace.WithAttributes(attributes...))...)
	return ctx, op
}

func (op *operation) attributes(topic, errorType string) []attribute.KeyValue {
	attributes := append(make([]attribute.KeyValue, 0, len(op.common)+2), op.common...)
	if topic != "" {
		attributes = append(attributes, topicKey.String(topic))
	}
	if errorType != "" {
		attributes = append(attributes, semconv.ErrorTypeKey.String(errorType))
	}
	return attributes
}

// measuredIn has the span, so that a measurement can name it as an exemplar.
func (op *operation) measuredIn() context.Context {
	return trace.ContextWithSpan(context.Background(), op.Span)
}

// end ends the span, and records its duration. If the operation has one message, counters get that.
func (op *operation) end(err error, counters ...metric.Int64Counter) {
	ctx, now, failure := op.measuredIn(), time.Now(), errorType(err)
	if err != nil {
		op.SetAttributes(semconv.ErrorTypeKey.String(failure))
		op.SetStatus(codes.Error, err.Error())
	}
	op.End(trace.WithTimestamp(now))
	if !op.duration.Enabled(ctx) && !slices.ContainsFunc(counters, func(c metric.Int64Counter) bool { return c.Enabled(ctx) }) {
		return
	}
	attributes := metric.WithAttributeSet(attribute.NewSet(op.attributes(op.topic, failure)...))
	op.duration.Record(ctx, now.Sub(op.began).Seconds(), attributes)
	for _, counter := range counters {
		counter.Add(ctx, 1, attributes)
	}
}

// count adds a batch's messages to a counter.
func (op *operation) count(counter metric.Int64Counter, counts tally) {
	for of, n := range counts {
		counter.Add(op.measuredIn(), n, metric.WithAttributes(op.attributes(of.topic, of.errorType)...))
	}
}

// A tally counts a batch's messages by topic and error.type.
type tally map[topicAndError]int64

type topicAndError struct{ topic, errorType string }

func (t tally) add(topic string, err error) { t[topicAndError{topic, errorType(err)}]++ }

func (t tally) addAll(messages []broker.Message, err error) {
	failure := errorType(err)
	for i := range messages {
		t[topicAndError{messages[i].Topic, failure}]++
	}
}

// commonTopic returns the topic of all the messages, or "".
func commonTopic(messages []broker.Message) string {
	if len(messages) == 0 || slices.ContainsFunc(messages, func(m broker.Message) bool { return m.Topic != messages[0].Topic }) {
		return ""
	}
	return messages[0].Topic
}

// maxLinks is what an OpenTelemetry SDK keeps by default.
const maxLinks = 128

// batchOptions gives a span its number of messages, and a link to the send of each of the first.
func (t *Telemetry) batchOptions(messages []broker.Message) []trace.SpanStartOption {
	var links []trace.Link
	for i := range min(len(messages), maxLinks) {
		m := &messages[i]
		if origin := t.origin(m); origin.IsValid() {
			links = append(links, trace.Link{SpanContext: origin, Attributes: append(peer{}.position(m.Partition, m.Offset), topicKey.String(m.Topic))})
		}
	}
	return []trace.SpanStartOption{trace.WithLinks(links...), trace.WithAttributes(semconv.MessagingBatchMessageCount(len(messages)))}
}
