package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// ErrNoTransactions ends a relay that would have to give up exactly-once
// unasked: its backend has transactions, but the Broker that it was given doesn't.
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

// A targeter is a Broker that knows which rows go to its cluster, as those of a
// services file do. Its own Target comes first.
type targeter interface{ OutboxTargets() []Target }

func targetsOf(b broker.Broker) ([]Target, error) {
	t, ok := broker.As[targeter](b)
	if !ok {
		return []Target{{Broker: b, Destinations: []string{""}}}, nil
	}
	targets := t.OutboxTargets()
	if _, bare := b.(targeter); bare {
		return targets, nil
	}
	inner := targets[0].Broker
	for i := range targets {
		if targets[i].Broker != inner {
			return nil, fmt.Errorf("the rows of %q have a Broker of their own, and would pass the wrapper %T by: wrap each, and use RelayTo", targets[i].Destinations, b)
		}
		targets[i].Broker = b
	}
	return targets, nil
}

// checkTargets returns a copy with sorted names, and all the names.
func (o *Outbox) checkTargets(given []Target, atLeastOnce bool) (targets []Target, names []string, err error) {
	for _, t := range given {
		if t.Broker == nil || len(t.Destinations) == 0 {
			return nil, nil, errors.New("a target has no broker, or no destination")
		}
		for _, name := range t.Destinations {
			if err := checkName(name); err != nil {
				return nil, nil, err
			}
			if slices.Contains(names, name) {
				return nil, nil, fmt.Errorf("destination %q is given twice", name)
			}
			names = append(names, name)
		}
		t.Destinations, t.AtLeastOnce = slices.Sorted(slices.Values(t.Destinations)), t.AtLeastOnce || atLeastOnce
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

// maxName keeps a destination within what an index and a transactional id can hold.
const maxName = 200

func checkName(destination string) error {
	if !plainText(destination) || len(destination) > maxName {
		return fmt.Errorf("destination %.40q has a NUL, isn't UTF-8 or is longer than %d bytes", destination, maxName)
	}
	return nil
}

// transactor returns nil for a Target that sends at least once.
func (t Target) transactor() (broker.Transactor, error) {
	transactor, able := broker.As[broker.Transactor](t.Broker)
	switch {
	case t.AtLeastOnce:
		return nil, nil
	case !able && t.Broker.Caps().Transactions:
		return nil, fmt.Errorf("the wrapper %T needs a method Unwrap() broker.Broker: %w", t.Broker, ErrNoTransactions)
	}
	return transactor, nil
}

// claimUnnamed notes that rows without a destination are for this cluster, unless they are for another.
func (o *Outbox) claimUnnamed(cluster string) error {
	if cluster == "" || o.unnamed.CompareAndSwap(nil, &cluster) || *o.unnamed.Load() == cluster {
		return nil
	}
	return fmt.Errorf("%w: this outbox has them for %s, and not for %s; give the senders a Destination, and relay it with RelayTo",
		ErrTwoClusters, *o.unnamed.Load(), cluster)
}

// checkTarget refuses a Target that would send to the wrong cluster, or lose exactly-once.
// A Broker that hasn't connected yet may not know.
func (o *Outbox) checkTarget(t Target) error {
	if _, err := t.transactor(); err != nil || t.Destinations[0] != "" {
		return err
	}
	return o.claimUnnamed(t.Broker.Caps().Cluster)
}

// A link is a Target during one turn.
type link struct {
	Target
	courier
	partitions map[string]int32 // of the topics that are known to exist
}

func (l *link) exactlyOnce() bool {
	_, ok := l.courier.(*exact)
	return ok
}

func (t *turn) newLink(stop context.Context, target Target) (*link, error) {
	l := &link{Target: target, courier: &plain{turn: t, broker: target.Broker, stop: stop}, partitions: map[string]int32{}}
	transactor, err := target.transactor()
	if transactor != nil {
		// The first destination's lock keeps any other relay from using this id.
		id, first := t.ID, target.Destinations[0]
		if first != "" {
			id += "-" + first
		}
		l.courier = &exact{turn: t, Target: target, id: id, transactor: transactor}
	}
	return l, err
}
