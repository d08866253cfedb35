package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/matchers"
)

// Matcher wraps m, to report its duration and its counts of messages and failures under name.
//
// If m is a wasm.Module or a wasm.Swappable, it also reports the hash of the module that runs, and the
// counts of replacements and refusals. Those are of the module that was last wrapped under name.
func (t *Telemetry) Matcher(name string, m matchers.Matcher) matchers.Matcher {
	t.modules.put(name, m)
	return measuredMatcher{m, t, metric.WithAttributes(nameKey.String(name))}
}

type measuredMatcher struct {
	matcher matchers.Matcher
	t       *Telemetry
	name    metric.MeasurementOption
}

// Describe passes on the matcher's description, so that wrapping it doesn't make it another wait to a
// group.
func (m measuredMatcher) Describe() (string, bool) { return matchers.Describe(m.matcher) }

func (m measuredMatcher) Match(ctx context.Context, req matchers.Request) ([]matchers.Hit, error) {
	start := time.Now()
	hits, err := m.matcher.Match(ctx, req)
	if err != nil || len(req.Messages) == 0 {
		return hits, err
	}
	m.t.matcherTime.Record(ctx, time.Since(start).Seconds(), m.name)
	checked, failed := len(req.Messages), 0
	if req.First && len(hits) > 0 {
		checked = hits[0].Index + 1
	}
	for _, hit := range hits {
		if hit.Err != nil {
			failed++
		}
	}
	m.t.matcherCount.Add(ctx, int64(checked), m.name)
	m.t.matcherFailure.Add(ctx, int64(failed), m.name)
	return hits, nil
}
