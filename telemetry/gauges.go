package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/sender/outbox"
)

// WatchHub reports the number of h's waiters, and the messages that were deleted unread.
func (t *Telemetry) WatchHub(name string, h *await.Hub) (stop func()) {
	return t.watch(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(t.waiters, int64(h.Waiting()), metric.WithAttributes(nameKey.String(name)))
		o.ObserveInt64(t.hubMissed, h.Health().Missed, metric.WithAttributes(nameKey.String(name)))
		return nil
	}, t.waiters, t.hubMissed)
}

// WatchOutbox reports the rows not yet sent, and the age of the oldest pending one, by destination.
func (t *Telemetry) WatchOutbox(name string, box *outbox.Outbox) (stop func()) {
	return t.watch(func(ctx context.Context, o metric.Observer) error {
		all, err := box.StatsByDestination(ctx)
		if err != nil {
			return err
		}
		if len(all) == 0 {
			all[""] = outbox.Stats{}
		}
		for destination, stats := range all {
			queue := []attribute.KeyValue{nameKey.String(name)}
			if destination != "" {
				queue = append(queue, destinationKey.String(destination))
			}
			for state, count := range map[string]int64{"pending": stats.Pending, "parked": stats.Parked, "held": stats.Held} {
				o.ObserveInt64(t.outboxRows, count, metric.WithAttributes(queue...), metric.WithAttributes(stateKey.String(state)))
			}
			o.ObserveFloat64(t.outboxAge, stats.Oldest.Seconds(), metric.WithAttributes(queue...))
		}
		return nil
	}, t.outboxRows, t.outboxAge)
}

// WatchInbox reports the parked and held messages, and the age of the oldest parked one, by group.
func (t *Telemetry) WatchInbox(name string, in *inbox.Inbox) (stop func()) {
	return t.watch(func(ctx context.Context, o metric.Observer) error {
		all, err := in.StatsByGroup(ctx)
		for group, stats := range all {
			of := metric.WithAttributes(nameKey.String(name), groupKey.String(group))
			for state, count := range map[string]int64{"parked": stats.Parked, "held": stats.Held} {
				o.ObserveInt64(t.inboxMessages, count, of, metric.WithAttributes(stateKey.String(state)))
			}
			o.ObserveFloat64(t.inboxAge, stats.Oldest.Seconds(), of)
		}
		return err
	}, t.inboxMessages, t.inboxAge)
}

// watchTimeout keeps a silent broker or database from holding up all metrics.
const watchTimeout = 2 * time.Second

// watch has observe called at each collection, until stop is called. Errors go to OpenTelemetry's
// error handler, because returning one would drop all metrics of that collection.
func (t *Telemetry) watch(observe metric.Callback, instruments ...metric.Observable) (stop func()) {
	registration, err := t.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, watchTimeout)
		defer cancel()
		handleError(observe(ctx, o))
		return nil
	}, instruments...)
	handleError(err)
	if registration == nil {
		return func() {}
	}
	return func() { handleError(registration.Unregister()) }
}

func handleError(err error) {
	if err != nil {
		otel.Handle(err)
	}
}
