package sender

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// ErrNoParent is the error for a transactional sender that is used without a parent transaction.
var ErrNoParent = errors.New("the sender is transactional, and has no parent transaction: use SendIn")

// A Parent is a transaction that a send depends on: a *Tx, or a SQL transaction
// by way of package outbox.
type Parent interface {
	// Stage makes m part of the transaction. It keeps nothing of m or route, and
	// doesn't change route.Destination, which messages share.
	Stage(ctx context.Context, m *broker.Message, route broker.Route) error
}

// SendIn makes m part of the parent transaction, so that it is stored if and
// only if that commits. After an error m isn't part of it; after
// broker.ErrTooLarge, a *Tx can no longer commit either.
func (s *Sender) SendIn(ctx context.Context, parent Parent, m Message) error {
	p := prepared{Message: m, parent: parent}
	err := s.prepare(ctx, &p)
	if err == nil {
		err = s.checkParent(parent)
	}
	if err == nil {
		err = parent.Stage(ctx,
			&broker.Message{Topic: s.cfg.Topic, Key: p.Key, Value: p.Value, Headers: slices.Concat(s.cfg.Headers, p.Headers), Time: p.Time},
			broker.Route{Partition: cmp.Or(p.Partition, s.cfg.Partition), Hash: s.cfg.Hash, Destination: s.destination()})
	}
	if err != nil {
		return s.refuse(&p, err).Err
	}
	s.staged.Add(1)
	if p.onResult != nil {
		p.onResult(Receipt{Topic: s.cfg.Topic, Partition: -1, Offset: -1, Key: p.Key}, nil)
	}
	s.cfg.Logger.Debug("send in a transaction", "topic", s.cfg.Topic, "expression", s.keys.expression, "key", p.Key)
	return nil
}

// destination returns the Destination that the Sender's messages share. It is made
// again only if the Caps have changed, as they do when a Broker connects late.
func (s *Sender) destination() *broker.Destination {
	var caps broker.Caps
	if s.broker != nil { // a program that only stages needs no Broker
		caps = s.broker.Caps()
	}
	to := s.lastDestination.Load()
	if to == nil || to.Caps != caps {
		to = &broker.Destination{Name: s.cfg.Destination, Caps: caps}
		s.lastDestination.Store(to)
	}
	return to
}

func (s *Sender) checkParent(parent Parent) error {
	tx, onBroker := parent.(*Tx)
	switch {
	case s.queue.limiter.closed.Err() != nil:
		return errClosed
	case parent == nil || onBroker && tx == nil:
		return ErrNoParent
	case onBroker && innermost(tx.pool.broker) != innermost(s.broker):
		return errors.New("the transaction is on another Broker than the sender")
	}
	return nil
}

// innermost returns the backend inside b's wrappers. Wrappers themselves may not be comparable.
func innermost(b broker.Broker) broker.Broker {
	for {
		wrapper, wraps := b.(interface{ Unwrap() broker.Broker })
		if !wraps {
			return b
		}
		b = wrapper.Unwrap()
	}
}
