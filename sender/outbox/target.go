package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrNoTransactions ends a relay whose backend has transactions while the Broker that
// it was given doesn't. The relay never drops to at-least-once unless it is told to.
var ErrNoTransactions = errors.New("exactly-once needs the broker's transactions; set AtLeastOnce to do without")

// ErrTwoClusters is the error for using one Outbox with two clusters, and no
// destination to tell their rows apart.
var ErrTwoClusters = errors.New("rows without a destination would go to the wrong cluster")

// A Target is a Broker, and the rows that go to it.
type Target struct {
	Broker broker.Broker
	// Destinations are the names that the rows' senders have in their Config.
	// The empty name stands for senders without one, and for rows of version 1.
	Destinations []string
	// AtLeastOnce is RelayConfig.AtLeastOnce for this Target alone.
	AtLeastOnce bool
}

// A targetProvider is a Broker that knows which rows go to its cluster, as those of a
// services file do. Its own Target comes first.
type targetProvider interface{ OutboxTargets() []Target }

// targetsOf returns the targets that Relay uses for b.
func targetsOf(b broker.Broker) ([]Target, error) {
	t, ok := broker.As[targetProvider](b)
	if !ok {
		return []Target{{Broker: b, Destinations: []string{""}}}, nil
	}
	targets := t.OutboxTargets()
	if _, unwrapped := b.(targetProvider); unwrapped {
		return targets, nil
	}
	// b wraps the provider, so the messages must go through b.
	inner := targets[0].Broker
	for i := range targets {
		if targets[i].Broker != inner {
			return nil, fmt.Errorf("the rows of %q have a Broker of their own, and would bypass the wrapper %T: wrap each, and use RelayTo", targets[i].Destinations, b)
		}
		targets[i].Broker = b
	}
	return targets, nil
}

// checkTargets returns a copy of the targets, each with its destinations sorted, and all those destinations.
func (o *Outbox) checkTargets(given []Target, allAtLeastOnce bool) (targets []Target, names []string, err error) {
	for _, t := range given {
		if t.Broker == nil || len(t.Destinations) == 0 {
			return nil, nil, errors.New("a target has no broker, or no destination")
		}
		for _, name := range t.Destinations {
			if err := checkDestination(name); err != nil {
				return nil, nil, err
			}
			if slices.Contains(names, name) {
				return nil, nil, fmt.Errorf("destination %q is given twice", name)
			}
			names = append(names, name)
		}
		t.Destinations, t.AtLeastOnce = slices.Sorted(slices.Values(t.Destinations)), t.AtLeastOnce || allAtLeastOnce
		if err := o.checkTarget(t); err != nil {
			return nil, nil, err
		}
		targets = append(targets, t)
	}
	if len(targets) == 0 {
		return nil, nil, errors.New("no target")
	}
	return targets, names, nil
}

// maxDestinationBytes keeps a destination within what an index and a transactional id can hold.
const maxDestinationBytes = 200

func checkDestination(destination string) error {
	if !sqlstore.IsValidText(destination) || len(destination) > maxDestinationBytes {
		return fmt.Errorf("destination %.40q has a NUL, isn't UTF-8 or is longer than %d bytes", destination, maxDestinationBytes)
	}
	return nil
}

// transactor returns nil for a Target that sends at least once.
func (t Target) transactor() (broker.Transactor, error) {
	transactor, ok := broker.As[broker.Transactor](t.Broker)
	switch {
	case t.AtLeastOnce:
		return nil, nil
	case !ok && t.Broker.Caps().Transactions:
		return nil, fmt.Errorf("the wrapper %T needs a method Unwrap() broker.Broker: %w", t.Broker, ErrNoTransactions)
	}
	return transactor, nil
}

// claimUnnamedRows reserves the rows without a destination for the first cluster that
// asks, and returns ErrTwoClusters for any other.
func (o *Outbox) claimUnnamedRows(cluster string) error {
	if cluster == "" {
		return nil
	}
	o.unnamedCluster.CompareAndSwap(nil, &cluster)
	if *o.unnamedCluster.Load() == cluster {
		return nil
	}
	return fmt.Errorf("%w: this outbox has them for %s, and not for %s; give the senders a Destination, and relay it with RelayTo",
		ErrTwoClusters, *o.unnamedCluster.Load(), cluster)
}

// checkTarget refuses a Target that would send to the wrong cluster, or lose exactly-once.
// A Broker that hasn't connected yet may not know.
func (o *Outbox) checkTarget(t Target) error {
	if _, err := t.transactor(); err != nil || t.Destinations[0] != "" {
		return err
	}
	return o.claimUnnamedRows(t.Broker.Caps().Cluster)
}

// An activeTarget is a Target with what one leaderTerm keeps for it.
type activeTarget struct {
	Target
	publisher       publisher
	partitionCounts map[string]int32 // by topic, as the broker last gave them
}

// A publisher sends rows to one target's broker. It is an exactlyOnce or an atLeastOnce.
type publisher interface {
	// connect does nothing if the publisher is connected already.
	connect(ctx context.Context) error
	disconnect(ctx context.Context)
	// recoverBatch finishes a batch that an earlier term left unfinished.
	recoverBatch(ctx context.Context, record batchRecord) error
	// publish tries the rows once, and lets none overtake an earlier one with its ordering
	// key. It deletes the rows that the broker stored and sets their sent, and sets err in
	// those that failed. It may leave a key's last rows untried. The error that it returns
	// is for failures that belong to no row.
	publish(ctx context.Context, rows []*row) error
}

// A produceResult is the broker's answer for the row at an index.
type produceResult struct {
	index int
	err   error
}

func (a *activeTarget) isExactlyOnce() bool {
	_, ok := a.publisher.(*exactlyOnce)
	return ok
}

// ErrNotDurable ends an exactly-once relay on a MySQL server that doesn't flush each commit.
// A crash could make it forget that a batch was published.
var ErrNotDurable = sqlstore.ErrNotDurable

func (o *Outbox) checkDurable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	if err := o.store.CheckDurable(ctx); err != nil {
		return fmt.Errorf("check that commits last, which only AtLeastOnce can do without: %w", err)
	}
	return nil
}

// activate picks the target's publisher.
func (t *leaderTerm) activate(termCtx context.Context, target Target) (*activeTarget, error) {
	transactor, err := target.transactor()
	if err != nil {
		return nil, err
	}
	active := &activeTarget{Target: target, partitionCounts: map[string]int32{}}
	if transactor == nil {
		active.publisher = &atLeastOnce{term: t, broker: target.Broker, termCtx: termCtx}
		return active, nil
	}
	if err := t.checkDurable(termCtx); err != nil {
		return nil, err
	}
	// The first destination's lease keeps any other relay from using this id.
	id := t.ID
	if first := target.Destinations[0]; first != "" {
		id += "-" + first
	}
	active.publisher = &exactlyOnce{term: t, target: target, id: id, transactor: transactor}
	return active, nil
}
