package services

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender/outbox"
)

// Relay takes the rows of all the file's services from box to their clusters, each
// with its service's settings, until ctx ends. See [outbox.Outbox.Relay].
//
// Every cluster has a relay of its own, so an outage delays no other. While others
// run, one that gives up, as with outbox.ErrInDoubt, is logged and started again.
func (ss *Senders) Relay(ctx context.Context, box *outbox.Outbox, cfg outbox.RelayConfig) error {
	for {
		clusters := ss.links.clusters()
		running, stop := context.WithCancel(ctx)
		result := make(chan error, 1)
		go func() { result <- ss.links.relay(running, box, cfg, clusters) }()
		ended, err := ss.links.watch(len(clusters), result)
		if stop(); ended {
			return err
		}
		if err := <-result; ctx.Err() != nil { // otherwise what gave up will do so again
			return err
		}
	}
}

// restartPause is the time before a cluster's relay that has given up starts again.
const restartPause = 5 * time.Second

// relay ends with ctx, or once every cluster's relay has given up.
func (all *links) relay(ctx context.Context, box *outbox.Outbox, cfg outbox.RelayConfig, clusters [][]*link) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failing atomic.Int32
	return sideBySide(clusters, func(cluster []*link) error {
		for {
			err := cluster[0].services[0].wrap(box.RelayTo(ctx, cfg, targets(cluster)...))
			if err == nil {
				return nil
			}
			if int(failing.Add(1)) == len(clusters) {
				stop()
				return err
			}
			cmp.Or(cfg.Logger, slog.Default()).Error("outbox relay has given up, and will start again", "error", err, "pause", restartPause)
			if wait.Sleep(ctx, restartPause) != nil {
				return err
			}
			failing.Add(-1)
		}
	})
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

// OutboxTargets tells outbox.Relay which rows go to l's cluster. Unless the file gives them to
// a service, those without a destination do if it is the only cluster, or the global group's.
func (l *link) OutboxTargets() []outbox.Target {
	clusters := l.all.clusters()
	cluster := clusters[slices.IndexFunc(clusters, func(cluster []*link) bool { return slices.Contains(cluster, l) })]
	others := slices.DeleteFunc(cluster, func(other *link) bool { return other == l })
	own := targets(slices.Insert(others, 0, l))
	given := slices.ContainsFunc(l.all.list, func(l *link) bool { return l.serves(func(s *Service) bool { return s.unnamedRows }) })
	if !given && (len(clusters) == 1 || l.serves(func(s *Service) bool { return s.global })) {
		own[0].Destinations = append(own[0].Destinations, "")
	}
	return own
}

func (l *link) serves(wanted func(*Service) bool) bool {
	return slices.ContainsFunc(l.services, wanted)
}

func targets(cluster []*link) (targets []outbox.Target) {
	for _, l := range cluster {
		names := map[bool][]string{} // by whether at least once will do
		for _, s := range l.services {
			names[s.atLeastOnce] = append(names[s.atLeastOnce], s.Sender.Destination)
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
	return targets
}
