package telemetry

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/callsite"
)

// Version 1.45 of the conventions renamed these two. Both names are reported, since a
// tracing backend or a dashboard knows one or the other.
const (
	earlierSystemKey = attribute.Key("messaging.system")
	earlierOffsetKey = attribute.Key("messaging.kafka.offset")
)

// offsetKey is there on every backend. The conventions have an offset only for Kafka.
const offsetKey = attribute.Key("waybill.offset")

// other is the conventions' word for a value that has no name.
const other = "_OTHER"

// messagingMetrics are the four instruments of the conventions.
type messagingMetrics struct {
	sent, consumed             metric.Int64Counter
	operationTime, processTime metric.Float64Histogram
}

func newMessagingMetrics(m metric.Meter) (messagingMetrics, error) {
	advised := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)
	sent, sentErr := messagingconv.NewClientSentMessages(m)
	consumed, consumedErr := messagingconv.NewClientConsumedMessages(m)
	operationTime, operationErr := messagingconv.NewClientOperationDuration(m, advised)
	processTime, processErr := messagingconv.NewProcessDuration(m, advised)
	return messagingMetrics{sent.Inst(), consumed.Inst(), operationTime.Inst(), processTime.Inst()},
		errors.Join(sentErr, consumedErr, operationErr, processErr)
}

// A peer is the server of an operation, and the group that reads from it.
type peer struct {
	broker.Caps
	group string
}

func peerOf(site callsite.Read) peer {
	if site.Broker == nil { // a unit test has called the handler
		return peer{}
	}
	return peer{site.Broker.Caps(), site.Group}
}

func (p peer) isKafka() bool { return p.System == "kafka" }

func (p peer) appendTo(attributes []attribute.KeyValue) []attribute.KeyValue {
	system := cmp.Or(p.System, other)
	attributes = append(attributes, semconv.MessagingSystemNameKey.String(system), earlierSystemKey.String(system))
	if p.group != "" {
		attributes = append(attributes, groupKey.String(p.group))
	}
	if p.Server == "" {
		return attributes
	}
	host, port, err := net.SplitHostPort(p.Server)
	if err != nil {
		return append(attributes, semconv.ServerAddress(p.Server))
	}
	number, _ := strconv.Atoi(port) // the backend has connected to it
	return append(attributes, semconv.ServerAddress(host), semconv.ServerPort(number))
}

// position returns the attributes of a message's place, as far as that is known.
func (p peer) position(partition int32, offset int64) (attributes []attribute.KeyValue) {
	if partition < 0 {
		return nil
	}
	attributes = append(make([]attribute.KeyValue, 0, 4), partitionKey.String(strconv.Itoa(int(partition))))
	if offset < 0 {
		return attributes
	}
	attributes = append(attributes, offsetKey.Int64(offset))
	if p.isKafka() {
		attributes = append(attributes, semconv.KafkaOffsetKey.Int64(offset), earlierOffsetKey.Int64(offset))
	}
	return attributes
}

// maxKeyBytes keeps a span small. A longer key is left out.
const maxKeyBytes = 1024

// content returns what the conventions for Kafka say of a message's key and value.
func (t *Telemetry) content(p peer, key []byte, tombstone bool) (attributes []attribute.KeyValue) {
	if !p.isKafka() {
		return nil
	}
	if t.recordKeys && key != nil && len(key) <= maxKeyBytes && utf8.Valid(key) {
		attributes = append(attributes, semconv.KafkaMessageKey(string(key)))
	}
	if tombstone {
		attributes = append(attributes, semconv.KafkaMessageTombstone(true))
	}
	return attributes
}

var errPanicked = errors.New("the handler panicked")

// errorTypes are in the order in which they are tried, since an error can wrap several.
var errorTypes = []struct {
	err  error
	name string
}{
	{broker.ErrOutcomeUnknown, "outcome_unknown"},
	{broker.ErrEarlierFailed, "earlier_failed"},
	{broker.ErrAuth, "access_denied"},
	{broker.ErrUnknownTopic, "unknown_topic"},
	{broker.ErrUnknownPartition, "unknown_partition"},
	{broker.ErrTooLarge, "too_large"},
	{broker.ErrFenced, "fenced"},
	{broker.ErrRevoked, "revoked"},
	{broker.ErrGap, "gap"},
	{broker.ErrClosed, "closed"},
	{broker.ErrUnavailable, "unavailable"},
	{broker.ErrTxTimeout, "timeout"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
	{errPanicked, "panic"},
}

// errorType returns the value of error.type, or "" for nil. It never comes from an error's text, of
// which there is no end.
func errorType(err error) string {
	if err == nil {
		return ""
	}
	var own interface{ ErrorType() string }
	if errors.As(err, &own) {
		return cmp.Or(own.ErrorType(), other)
	}
	for _, known := range errorTypes {
		if errors.Is(err, known.err) {
			return known.name
		}
	}
	if consumer.IsPermanent(err) {
		return "permanent"
	}
	return other
}
