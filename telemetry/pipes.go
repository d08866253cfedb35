package telemetry

import "github.com/waybill-go/waybill/pipe"

// WatchPipe reports p's Stats, and its consumer as [Telemetry.WatchConsumer] does, until stop is called.
// The counts are summed with those of the group's other pipes, and stay in the sums after stop.
func (t *Telemetry) WatchPipe(p *pipe.Pipe) (stop func()) {
	group := groupKey.String(p.Consumer().Group())
	stopConsumer := t.WatchConsumer(p.Consumer())
	stopCounts := t.totals.watch(p, func(sums counts) {
		stats := p.Stats()
		sums.add(&t.pipeRead, stats.Read, group)
		sums.add(&t.pipeSkipped, stats.Skipped, group)
		sums.add(&t.pipeSetAside, stats.SetAside, group)
		sums.add(&t.pipeSent, stats.Sent, group)
	})
	return func() {
		stopConsumer()
		stopCounts()
	}
}
