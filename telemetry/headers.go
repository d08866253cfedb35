package telemetry

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/waybill-go/waybill/broker"
)

// Extract returns ctx with the trace that m carries, for a message from Poll or Await.
func (t *Telemetry) Extract(ctx context.Context, m *broker.Message) context.Context {
	return t.propagator.Extract(ctx, (*headerCarrier)(m))
}

// origin returns the span that m was sent in. It isn't valid if m carries none.
func (t *Telemetry) origin(m *broker.Message) trace.SpanContext {
	return trace.SpanContextFromContext(t.Extract(context.Background(), m))
}

// inject returns the headers with ctx's trace. It doesn't change the given ones.
func (t *Telemetry) inject(ctx context.Context, headers []broker.Header) []broker.Header {
	if trace.SpanContextFromContext(ctx).IsValid() {
		// A forwarded message still has the trace headers of its previous send. Remove them first.
		fields := t.propagator.Fields()
		headers = slices.DeleteFunc(slices.Clone(headers), func(h broker.Header) bool { return slices.Contains(fields, h.Key) })
	}
	traced := headerCarrier{Headers: slices.Clip(headers)}
	t.propagator.Inject(ctx, &traced)
	return traced.Headers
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
