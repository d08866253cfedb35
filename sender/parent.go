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
	// Stage makes m part of the transaction. It keeps nothing of m or route.
	Stage(ctx context.Context, m *broker.Message, route broker.Route) error
}

// SendIn makes m part of the parent transaction, so that it is stored if and
// only if that commits. After an error m isn't part of it; after
// broker.ErrTooLarge, a *Tx can no longer commit either.
func (s *Sender) SendIn(ctx context.Context, parent Parent, m Message) error {
	key, err := s.prepare(&m)
	if err == nil {
		err = s.checkParent(parent)
	}
	if err == nil {
		endTrace := s.trace(ctx, &m)
		err = parent.Stage(ctx,
			&broker.Message{Topic: s.cfg.Topic, Key: key, Value: m.Value, Headers: slices.Concat(s.cfg.Headers, m.Headers), Time: m.Time},
			broker.Route{Partition: cmp.Or(m.Partition, s.cfg.Partition), Hash: s.cfg.Hash, Destination: s.destination()})
		if endTrace != nil {
			endTrace(Receipt{Topic: s.cfg.Topic, Partition: -1, Offset: -1, Key: key}, err)
		}
	}
	if err != nil {
		return s.refuse(key, err).Err
	}
	s.staged.Add(1)
	s.cfg.Logger.Debug("send in a transaction", "topic", s.cfg.Topic, "expression", s.keys.expression, "key", key)
	return nil
}

func (s *Sender) destination() *broker.Destination {
	to := &broker.Destination{Name: s.cfg.Destination}
	if s.broker != nil { // a program that only stages needs none
		to.Caps = s.broker.Caps()
	}
	return to
}

func (s *Sender) checkParent(parent Parent) error {
	tx, onBroker := parent.(*Tx)
	switch {
	case s.room.closed.Err() != nil:
		return errClosed
	case parent == nil || onBroker && tx == nil:
		return ErrNoParent
	case onBroker && tx.pool.broker != s.broker:
		return errors.New("the transaction is on another Broker than the sender")
	}
	return nil
}
