package telemetry_test

import (
	"fmt"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
)

type attributes = map[string]string

func attributesOf(all []attribute.KeyValue) attributes {
	texts := attributes{}
	for _, a := range all {
		texts[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	return texts
}

const (
	sent          = "messaging.client.sent.messages"
	consumed      = "messaging.client.consumed.messages"
	operationTime = "messaging.client.operation.duration"
	processTime   = "messaging.process.duration"
)

// series returns a metric's counts, or its numbers of measurements, by operation and error.type.
// It checks the attributes that all must have.
func (b *bed) series(name string) map[string]int {
	counts := map[string]int{}
	add := func(set attribute.Set, n int) {
		a := attributesOf(set.ToSlice())
		if a["messaging.system"] != b.broker.Caps().System || a["messaging.system.name"] != a["messaging.system"] || a["server.address"] == "" {
			b.Errorf("%s has the attributes %v", name, a)
		}
		counts[strings.TrimSpace(a["messaging.operation.name"]+" "+a["error.type"])] += n
	}
	for _, m := range b.collectAll() {
		if sum, is := m.Data.(metricdata.Sum[int64]); is && m.Name == name {
			for _, p := range sum.DataPoints {
				add(p.Attributes, int(p.Value))
			}
		}
		if histogram, is := m.Data.(metricdata.Histogram[float64]); is && m.Name == name {
			for _, p := range histogram.DataPoints {
				expect.Equal(b, p.Bounds, []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10})
				add(p.Attributes, int(p.Count))
			}
		}
	}
	return counts
}

func (b *bed) send(values ...string) {
	for _, value := range values {
		expect.Must(b.sender.Send(b.ctx, sender.Message{Value: []byte(value)}))(b)
	}
}

func linksOf(span sdktrace.ReadOnlySpan) (ids []trace.SpanID) {
	for _, link := range span.Links() {
		ids = append(ids, link.SpanContext.SpanID())
	}
	return ids
}

func idsOf(spans []sdktrace.ReadOnlySpan) (ids []trace.SpanID) {
	for _, span := range spans {
		ids = append(ids, span.SpanContext().SpanID())
	}
	return ids
}
