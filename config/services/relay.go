package services

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender/outbox"
)

// Relay takes the rows of all the file's senders from box to their clusters, each
// with its service's settings, until ctx ends. See [outbox.Outbox.Relay].
//
// Every cluster has a relay of its own, so an outage delays no other. While others
// run, one that gives up, as with outbox.ErrInDoubt, is logged and started again.
func (cs *Clients) Relay(ctx context.Context, box *outbox.Outbox, cfg outbox.RelayConfig) error {
	for {
		clusters := cs.brokers.clusters()
		if len(clusters) == 0 {
			return errors.New("the services file has no senders, whose rows a relay would take")
		}
		running, stop := context.WithCancel(ctx)
		result := make(chan error, 1)
		go func() { result <- cs.brokers.relay(running, box, cfg, clusters) }()
		ended, err := cs.brokers.awaitResultOrMerge(len(clusters), result)
		stop()
		if ended {
			return err
		}
		// Two clusters are one, so start again. An error of the stopped relays will come up again then.
		err = <-result
		if ctx.Err() != nil {
			return err
		}
	}
}

// restartPause is the time before a cluster's relay that has given up starts again.
const restartPause = 5 * time.Second

// relay runs an outbox relay for each cluster, until ctx ends or all of them have given up.
func (set *brokerSet) relay(ctx context.Context, box *outbox.Outbox, cfg outbox.RelayConfig, clusters [][]*lazyBroker) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failing atomic.Int32
	return inParallel(clusters, func(cluster []*lazyBroker) error {
		for {
			err := cluster[0].wrap(box.RelayTo(ctx, cfg, targets(cluster)...))
			if err == nil {
				return nil
			}
			failed := failing.Add(1)
			if int(failed) == len(clusters) {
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

// awaitResultOrMerge waits for the relays' result. It returns early, with ended false, if a new
// connection shows that two addresses are one cluster. A single relay must then send their rows, to
// keep them in order.
func (set *brokerSet) awaitResultOrMerge(clusters int, result <-chan error) (ended bool, err error) {
	for {
		connected := set.nextConnection()
		if len(set.clusters()) != clusters {
			return false, nil
		}
		select {
		case err := <-result:
			return true, err
		case <-connected:
		}
	}
}

// OutboxTargets tells outbox.Relay which rows go to l's cluster. Rows without a destination go to the
// service with unnamed_rows. If there is none, they go to l if it is the only cluster, or that of the
// global group.
func (l *lazyBroker) OutboxTargets() []outbox.Target {
	clusters := l.set.clusters()
	if len(l.services) == 0 { // a consumer's: its cluster's senders have the rows
		if i := slices.IndexFunc(l.set.list, func(other *lazyBroker) bool { return len(other.services) > 0 && l.sameCluster(other) }); i >= 0 {
			return l.set.list[i].OutboxTargets()
		}
		return []outbox.Target{{Broker: l}} // which Relay refuses
	}
	cluster := clusters[slices.IndexFunc(clusters, func(cluster []*lazyBroker) bool { return slices.Contains(cluster, l) })]
	others := slices.DeleteFunc(cluster, func(other *lazyBroker) bool { return other == l })
	own := targets(slices.Insert(others, 0, l))
	claimed := slices.ContainsFunc(l.set.list, func(l *lazyBroker) bool { return l.hasService(func(s *Service) bool { return s.unnamedRows }) })
	if !claimed && (len(clusters) == 1 || l.hasService(func(s *Service) bool { return s.global })) {
		own[0].Destinations = append(own[0].Destinations, "")
	}
	return own
}

func (l *lazyBroker) hasService(wanted func(*Service) bool) bool {
	return slices.ContainsFunc(l.services, wanted)
}

// targets returns the outbox destinations of a cluster's services, with the broker for each.
func targets(cluster []*lazyBroker) (targets []outbox.Target) {
	for _, l := range cluster {
		names := map[bool][]string{} // the destinations, by their at_least_once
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
