package telemetry

import (
	"context"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// WatchConsumer reports c's lag, what its trigger or inbox has handled, what is stuck or paused, and the
// messages that were deleted unread, until stop is called. It asks the broker for the end offsets, so the
// lag grows even while a handler is stuck.
//
// The counts are summed with those of the group's other consumers, and stay in the sums after stop.
func (t *Telemetry) WatchConsumer(c *consumer.Consumer) (stop func()) {
	stopCounts := t.totals.watch(c, func(sums counts) { t.countHealth(sums, c.Group(), c.Health()) })
	stopGauges := t.watch(func(ctx context.Context, o metric.Observer) error {
		t.observeHealth(o, c.Group(), c.Health()) // first, since it needs no broker
		lags, err := c.Lag(ctx)
		for _, l := range lags {
			partition := inPartition(c.Group(), l.Partition)
			o.ObserveInt64(t.lag, l.Lag, partition)
			o.ObserveInt64(t.held, l.Held, partition)
		}
		return err
	}, t.lag, t.held, t.stuck, t.stuckAge, t.paused)
	return func() {
		stopGauges()
		stopCounts()
	}
}

// observeHealth reports what is stuck or paused. It names no key, because keys are unbounded in number, and
// can be personal data.
func (t *Telemetry) observeHealth(o metric.Observer, group string, h broker.Health) {
	o.ObserveInt64(t.stuck, int64(h.StuckCount), metric.WithAttributes(groupKey.String(group)))
	ages := map[broker.Partition]time.Duration{}
	for _, stuck := range h.Stuck {
		ages[stuck.Partition] = max(ages[stuck.Partition], time.Since(stuck.Since))
	}
	for p, age := range ages {
		o.ObserveFloat64(t.stuckAge, age.Seconds(), inPartition(group, p))
	}
	for _, p := range h.Partitions {
		var paused int64
		if slices.Contains(h.Paused, p) {
			paused = 1
		}
		o.ObserveInt64(t.paused, paused, inPartition(group, p))
	}
}

func inPartition(group string, p broker.Partition) metric.MeasurementOption {
	return metric.WithAttributes(groupKey.String(group), topicKey.String(p.Topic), partitionKey.String(strconv.Itoa(int(p.ID))))
}

// countHealth adds a reader's counts to those of its group.
func (t *Telemetry) countHealth(sums counts, group string, h broker.Health) {
	for outcome, count := range map[string]int64{"handled": h.Handled, "retried": h.Retried, "set aside": h.SetAside} {
		sums.add(&t.deliveries, count, groupKey.String(group), outcomeKey.String(outcome))
	}
	sums.add(&t.consumerMissed, h.Missed, groupKey.String(group))
}
