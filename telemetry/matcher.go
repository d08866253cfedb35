package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/matchers"
)

// Matcher returns m with its time, messages and failures measured.
func (t *Telemetry) Matcher(name string, m matchers.Matcher) matchers.Matcher {
	return measured{m, t, metric.WithAttributes(nameKey.String(name))}
}

type measured struct {
	matcher matchers.Matcher
	t       *Telemetry
	name    metric.MeasurementOption
}

func (m measured) Describe() (string, bool) { return matchers.Describe(m.matcher) }

func (m measured) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	start := time.Now()
	hits, err := m.matcher.Match(ctx, req)
	if err != nil || len(req.Messages) == 0 {
		return hits, err
	}
	m.t.matcherTime.Record(ctx, time.Since(start).Seconds(), m.name)
	judged, failed := len(req.Messages), 0
	if req.First && len(hits) > 0 {
		judged = hits[0].Index + 1
	}
	for _, hit := range hits {
		if hit.Err != nil {
			failed++
		}
	}
	m.t.matcherCount.Add(ctx, int64(judged), m.name)
	m.t.matcherFailure.Add(ctx, int64(failed), m.name)
	return hits, nil
}
