package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/waybill-go/waybill/await/durable"
)

// WatchWaits reports, by kind, the waits that are open and overdue and the age of the most overdue, from
// the database. From this process it reports the ended waits by outcome and the late replies, and the
// reader's counts and health as [Telemetry.WatchConsumer] does. The counts stay in the sums after stop.
//
// For the replies and deadlines that are parked, give w.Inbox() to [Telemetry.WatchInbox].
func (t *Telemetry) WatchWaits(name string, w *durable.Waits) (stop func()) {
	named := nameKey.String(name)
	stopCounts := t.totals.watch(w, func(sums counts) {
		t.countHealth(sums, w.Group(), w.Health())
		for kind, c := range w.Counts() {
			for outcome, count := range map[durable.Outcome]int64{durable.Replied: c.Replied, durable.TimedOut: c.TimedOut, durable.Cancelled: c.Cancelled} {
				sums.add(&t.waitsEnded, count, named, kindKey.String(kind), outcomeKey.String(outcome.String()))
			}
			sums.add(&t.lateReplies, c.Late, named, kindKey.String(kind))
		}
	})
	stopGauges := t.watch(func(ctx context.Context, o metric.Observer) error {
		t.observeHealth(o, w.Group(), w.Health()) // first, since it needs no database
		all, err := w.Stats(ctx)
		for kind, stats := range all {
			of := metric.WithAttributes(named, kindKey.String(kind))
			o.ObserveInt64(t.waitsOpen, stats.Open, of)
			o.ObserveInt64(t.waitsOverdue, stats.Overdue, of)
			o.ObserveFloat64(t.overdueAge, stats.Oldest.Seconds(), of)
		}
		return err
	}, t.waitsOpen, t.waitsOverdue, t.overdueAge, t.stuck, t.stuckAge, t.paused)
	return func() {
		stopGauges()
		stopCounts()
	}
}
