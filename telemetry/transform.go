package telemetry

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/internal/callsite"
	"github.com/waybill-go/waybill/transforms"
)

// Transform wraps transform, to report its duration and its counts of messages, outputs and failures
// under name. For a Wasm module it also reports what [Telemetry.Matcher] does. In a pipe, each call
// also gets a process span, with links to the traces of its first 128 messages.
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
	results, err := m.traced(ctx, req)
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

func (m measuredTransform) traced(ctx context.Context, req transforms.Request) ([]transforms.Result, error) {
	site, inPipe := callsite.Of[callsite.Read](ctx)
	if !inPipe || len(req.Messages) == 0 {
		return m.transform.Transform(ctx, req)
	}
	ctx, op := m.t.start(ctx, process, peerOf(site), commonTopic(req.Messages), m.t.batchOptions(req.Messages)...)
	failure := errPanicked // unless the transform returns
	defer func() { op.end(failure) }()
	results, err := m.transform.Transform(ctx, req)
	failure = err
	counts := tally{}
	if err != nil {
		counts.addAll(req.Messages, err)
	}
	for i := range min(len(results), len(req.Messages)) { // a message without a result comes again
		counts.add(req.Messages[i].Topic, results[i].Err)
		failure = cmp.Or(failure, results[i].Err)
	}
	op.count(m.t.messaging.consumed, counts)
	return results, err
}
