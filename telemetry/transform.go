package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/transforms"
)

// Transform wraps transform, to report its duration and its counts of messages, outputs and failures
// under name. For a Wasm module it also reports what [Telemetry.Matcher] does.
func (t *Telemetry) Transform(name string, transform transforms.Transform) transforms.Transform {
	t.modules.put(name, transform)
	return measuredTransform{transform, t, metric.WithAttributes(nameKey.String(name))}
}

type measuredTransform struct {
	transform transforms.Transform
	t         *Telemetry
	name      metric.MeasurementOption
}

func (m measuredTransform) Transform(ctx context.Context, req transforms.Request) ([]transforms.Result, error) {
	start := time.Now()
	results, err := m.transform.Transform(ctx, req)
	if err != nil || len(req.Messages) == 0 {
		return results, err
	}
	m.t.transformTime.Record(ctx, time.Since(start).Seconds(), m.name)
	var outputs, failed int
	for i := range results {
		if results[i].Err != nil {
			failed++
		} else {
			outputs += len(results[i].Outputs)
		}
	}
	m.t.transformCount.Add(ctx, int64(len(results)), m.name)
	m.t.transformOutputs.Add(ctx, int64(outputs), m.name)
	m.t.transformFailure.Add(ctx, int64(failed), m.name)
	return results, nil
}
