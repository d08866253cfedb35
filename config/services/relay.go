package services

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"github.com/waybill-go/waybill/sender/outbox"
)

// Relay takes the rows of all the file's services from box to their clusters, each
// with its service's settings, until ctx ends. See [outbox.Outbox.Relay].
//
// Every cluster has a relay of its own, so an outage delays no other. When one gives
// up, as with outbox.ErrInDoubt, that is logged, and returned once the others have ended.
func (ss *Senders) Relay(ctx context.Context, box *outbox.Outbox, cfg outbox.RelayConfig) error {
	for {
		clusters := ss.links.clusters()
		running, stop := context.WithCancel(ctx)
		result := make(chan error, 1)
		go func() {
			result <- sideBySide(clusters, func(cluster []*link) error {
				err := cluster[0].services[0].wrap(box.RelayTo(running, cfg, ss.links.targets(cluster, len(clusters) == 1)...))
				if err != nil && len(clusters) > 1 {
					cmp.Or(cfg.Logger, slog.Default()).Error("outbox relay has given up", "error", err)
				}
				return err
			})
		}()
		ended, err := ss.links.watch(len(clusters), result)
		if stop(); ended {
			return err
		}
		if err := <-result; ctx.Err() != nil { // otherwise what gave up will do so again
			return err
		}
	}
}

// watch waits for the relays' result, or until two addresses have turned out to
// be one cluster, whose rows one relay must keep in order.
func (all *links) watch(clusters int, result <-chan error) (ended bool, err error) {
	for {
		connected := all.nextConnection()
		if len(all.clusters()) != clusters {
			return false, nil
		}
		select {
		case err := <-result:
			return true, err
		case <-connected:
		}
	}
}

// OutboxTargets tells outbox.Relay which rows go to l's cluster.
func (l *link) OutboxTargets() []outbox.Target {
	clusters := l.all.clusters()
	cluster := clusters[slices.IndexFunc(clusters, func(cluster []*link) bool { return slices.Contains(cluster, l) })]
	others := slices.DeleteFunc(cluster, func(other *link) bool { return other == l })
	return l.all.targets(slices.Insert(others, 0, l), true)
}

// targets returns those of a cluster. With unnamed, its first takes the rows that
// have no destination, unless the file gives them to a service.
func (all *links) targets(cluster []*link, unnamed bool) (targets []outbox.Target) {
	for _, l := range cluster {
		names := map[bool][]string{} // by whether at least once will do
		for _, s := range l.services {
			names[s.atLeastOnce] = append(names[s.atLeastOnce], s.destination())
			if s.unnamedRows {
				names[s.atLeastOnce] = append(names[s.atLeastOnce], "")
			}
		}
		for _, atLeastOnce := range []bool{false, true} {
			if names := slices.Compact(slices.Sorted(slices.Values(names[atLeastOnce]))); len(names) > 0 {
				targets = append(targets, outbox.Target{Broker: l, Destinations: names, AtLeastOnce: atLeastOnce})
			}
		}
	}
	claims := func(l *link) bool {
		return slices.ContainsFunc(l.services, func(s *Service) bool { return s.unnamedRows })
	}
	if unnamed && !slices.ContainsFunc(all.list, claims) {
		targets[0].Destinations = append(targets[0].Destinations, "")
	}
	return targets
}
