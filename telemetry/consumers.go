package telemetry

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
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
	stopCounts := t.consumers.add(c)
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

func (t *Telemetry) observeConsumerCounts(_ context.Context, o metric.Observer) error {
	for name, sum := range t.consumers.sums() {
		group := groupKey.String(name)
		for outcome, count := range map[string]int64{"handled": sum.handled, "retried": sum.retried, "set aside": sum.setAside} {
			o.ObserveInt64(t.deliveries, count, metric.WithAttributes(group, outcomeKey.String(outcome)))
		}
		o.ObserveInt64(t.consumerMissed, sum.missed, metric.WithAttributes(group))
	}
	return nil
}

// consumerCounts sums the counts of the watched consumers by group. It keeps the final counts of those that
// are no longer watched. Otherwise a job that ends between two collections would never show its failures.
type consumerCounts struct {
	mu       sync.Mutex
	watched  map[*consumer.Consumer]bool
	released countsByGroup
}

func (t *consumerCounts) add(c *consumer.Consumer) (stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watched[c] = true
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.watched[c] {
			t.released.add(c)
			delete(t.watched, c)
		}
	})
}

func (t *consumerCounts) sums() countsByGroup {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := maps.Clone(t.released)
	for c := range t.watched {
		sums.add(c)
	}
	return sums
}

// countsByGroup has the summed counts of each group's consumers.
type countsByGroup map[string]struct{ handled, retried, setAside, missed int64 }

func (t countsByGroup) add(c *consumer.Consumer) {
	sum, h := t[c.Group()], c.Health()
	sum.handled += h.Handled
	sum.retried += h.Retried
	sum.setAside += h.SetAside
	sum.missed += h.Missed
	t[c.Group()] = sum
}
