// Package telemetry reports to OpenTelemetry: traces that travel in headers from
// a send to its handler, and metrics. No other package of Waybill imports it, so
// an application that doesn't use it links none of it.
//
// They follow the semantic conventions for messaging. Nothing here records a value or a
// header, or by default a key. docs/telemetry.md lists the spans and the metrics.
package telemetry

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/sender"
)

const scope = "github.com/waybill-go/waybill"

// The attributes of the waybill.* metrics. conventions.go has those of spans and of the messaging.* metrics.
const (
	topicKey       = semconv.MessagingDestinationNameKey
	partitionKey   = semconv.MessagingDestinationPartitionIDKey
	groupKey       = semconv.MessagingConsumerGroupNameKey
	outcomeKey     = attribute.Key("waybill.outcome")
	nameKey        = attribute.Key("waybill.name")
	stateKey       = attribute.Key("waybill.state")
	kindKey        = attribute.Key("waybill.wait.kind")
	destinationKey = attribute.Key("waybill.outbox.destination")
	hashKey        = attribute.Key("waybill.module.sha256")
)

// Config says where to report. The zero Config uses the global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator writes and reads the headers. The default is W3C trace context,
	// because the global one carries nothing until it is set.
	Propagator propagation.TextMapPropagator
	// RecordKeys puts the key of a Kafka message on its spans. Keys can be personal data.
	RecordKeys bool
}

// Telemetry is safe for concurrent use. One serves a whole application.
type Telemetry struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
	recordKeys bool
	meter      metric.Meter
	messaging  messagingMetrics
	senders    senderCounts
	totals     totals
	modules    modules

	consumerMissed, hubMissed      metric.Int64ObservableCounter
	sends, unresolvedKeys          metric.Int64ObservableCounter
	queued                         metric.Int64ObservableUpDownCounter
	lag, held, waiters, outboxRows metric.Int64ObservableGauge
	deliveries                     metric.Int64ObservableCounter
	stuck, paused, inboxMessages   metric.Int64ObservableGauge
	outboxAge, inboxAge, stuckAge  metric.Float64ObservableGauge
	waitsOpen, waitsOverdue        metric.Int64ObservableGauge
	overdueAge                     metric.Float64ObservableGauge
	waitsEnded, lateReplies        metric.Int64ObservableCounter
	matcherTime                    metric.Float64Histogram
	matcherCount, matcherFailure   metric.Int64Counter

	transformTime                                      metric.Float64Histogram
	transformCount, transformOutputs, transformFailure metric.Int64Counter
	moduleInfo                                         metric.Int64ObservableGauge
	moduleSwaps                                        metric.Int64ObservableCounter
	pipeRead, pipeSkipped, pipeSetAside, pipeSent      metric.Int64ObservableCounter
}

// New creates the instruments.
func New(cfg Config) (*Telemetry, error) {
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	if cfg.Propagator == nil {
		cfg.Propagator = propagation.TraceContext{}
	}
	m := cfg.MeterProvider.Meter(scope)
	t := &Telemetry{tracer: cfg.TracerProvider.Tracer(scope), propagator: cfg.Propagator, recordKeys: cfg.RecordKeys, meter: m}
	t.senders = senderCounts{stopped: map[*sender.Sender]bool{}, released: statsByTopic{}}
	t.totals = totals{watched: map[any]func(counts){}, released: counts{}}
	t.modules.byName = map[string]namedModule{}

	messages, seconds, about := metric.WithUnit("{message}"), metric.WithUnit("s"), metric.WithDescription
	callTimes := metric.WithExplicitBucketBoundaries(1e-5, 1e-4, 1e-3, 0.005, 0.025, 0.1, 0.5, 1, 5)
	var errs [35]error
	t.sends, errs[0] = m.Int64ObservableCounter("waybill.sender.messages", messages, about("Sends by outcome."))
	t.unresolvedKeys, errs[1] = m.Int64ObservableCounter("waybill.sender.unresolved_keys", messages, about("Messages in which the key's path found nothing."))
	t.queued, errs[2] = m.Int64ObservableUpDownCounter("waybill.sender.queued", messages, about("Messages sent and not yet reported."))
	t.lag, errs[3] = m.Int64ObservableGauge("waybill.consumer.lag", messages, about("Offsets from the first unfinished message to the end."))
	t.waiters, errs[4] = m.Int64ObservableGauge("waybill.hub.waiters", metric.WithUnit("{waiter}"), about("Waits without a result."))
	t.outboxRows, errs[5] = m.Int64ObservableGauge("waybill.outbox.rows", messages, about("Rows not yet sent, by state."))
	t.outboxAge, errs[6] = m.Float64ObservableGauge("waybill.outbox.age", seconds, about("Age of the oldest pending row."))
	t.matcherTime, errs[7] = m.Float64Histogram("waybill.matcher.duration", seconds, about("Time of one call, which judges a batch."), callTimes)
	t.matcherCount, errs[8] = m.Int64Counter("waybill.matcher.messages", messages, about("Messages judged."))
	t.matcherFailure, errs[9] = m.Int64Counter("waybill.matcher.failures", messages, about("Messages on which a matcher failed."))
	t.held, errs[10] = m.Int64ObservableGauge("waybill.consumer.held", messages, about("The part of the lag that lies behind an open transaction."))
	t.consumerMissed, errs[11] = m.Int64ObservableCounter("waybill.consumer.missed", messages, about("Offsets that left the log unread."))
	t.hubMissed, errs[12] = m.Int64ObservableCounter("waybill.hub.missed", messages, about("Offsets that left the log unread."))
	t.deliveries, errs[13] = m.Int64ObservableCounter("waybill.consumer.messages", messages, about("Messages handled or set aside, and failures that were retried."))
	t.stuck, errs[14] = m.Int64ObservableGauge("waybill.consumer.stuck", messages, about("Messages whose handler is failing or hasn't returned for long."))
	t.stuckAge, errs[15] = m.Float64ObservableGauge("waybill.consumer.stuck_age", seconds, about("Time since the first attempt at a partition's oldest stuck message."))
	t.paused, errs[16] = m.Int64ObservableGauge("waybill.consumer.paused", metric.WithUnit("{partition}"), about("1 if a partition isn't fetched because too much of it is waiting."))
	t.inboxMessages, errs[17] = m.Int64ObservableGauge("waybill.inbox.messages", messages, about("Messages that are parked, or held behind one."))
	t.inboxAge, errs[18] = m.Float64ObservableGauge("waybill.inbox.age", seconds, about("Age of the oldest parked message."))
	waits := metric.WithUnit("{wait}")
	t.waitsOpen, errs[19] = m.Int64ObservableGauge("waybill.waits.open", waits, about("Durable waits that haven't ended."))
	t.waitsOverdue, errs[20] = m.Int64ObservableGauge("waybill.waits.overdue", waits, about("Open waits whose deadline has passed."))
	t.overdueAge, errs[21] = m.Float64ObservableGauge("waybill.waits.overdue_age", seconds, about("Time since the deadline of the most overdue wait."))
	t.waitsEnded, errs[22] = m.Int64ObservableCounter("waybill.waits.ended", waits, about("Ended waits by outcome."))
	t.lateReplies, errs[23] = m.Int64ObservableCounter("waybill.waits.late_replies", messages, about("Replies to waits that had ended."))
	t.transformTime, errs[24] = m.Float64Histogram("waybill.transform.duration", seconds, about("Time of one call, which transforms a batch."), callTimes)
	t.transformCount, errs[25] = m.Int64Counter("waybill.transform.messages", messages, about("Messages transformed."))
	t.transformOutputs, errs[26] = m.Int64Counter("waybill.transform.outputs", messages, about("Messages that a transform has made."))
	t.transformFailure, errs[27] = m.Int64Counter("waybill.transform.failures", messages, about("Messages on which a transform failed."))
	t.moduleInfo, errs[28] = m.Int64ObservableGauge("waybill.module.info", about("1, with the hash of the Wasm module that runs under a name."))
	t.moduleSwaps, errs[29] = m.Int64ObservableCounter("waybill.module.swaps", metric.WithUnit("{module}"), about("New Wasm modules by outcome."))
	t.pipeRead, errs[30] = m.Int64ObservableCounter("waybill.pipe.read", messages, about("Messages that a pipe has finished."))
	t.pipeSkipped, errs[31] = m.Int64ObservableCounter("waybill.pipe.skipped", messages, about("Messages that didn't match, or had no output."))
	t.pipeSetAside, errs[32] = m.Int64ObservableCounter("waybill.pipe.set_aside", messages, about("Messages that became dead letters."))
	t.pipeSent, errs[33] = m.Int64ObservableCounter("waybill.pipe.sent", messages, about("Outputs that a pipe has stored."))
	t.messaging, errs[34] = newMessagingMetrics(m)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("telemetry: %w", err)
	}
	_, sendersErr := m.RegisterCallback(t.observeSenders, t.sends, t.queued, t.unresolvedKeys)
	_, totalsErr := m.RegisterCallback(t.totals.observe, t.deliveries, t.consumerMissed, t.waitsEnded, t.lateReplies,
		t.pipeRead, t.pipeSkipped, t.pipeSetAside, t.pipeSent)
	_, modulesErr := m.RegisterCallback(t.observeModules, t.moduleInfo, t.moduleSwaps)
	if err := errors.Join(sendersErr, totalsErr, modulesErr); err != nil {
		return nil, fmt.Errorf("telemetry: %w", err)
	}
	return t, nil
}
