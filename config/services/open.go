package services

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

// Senders are the open services of a file. They are safe for concurrent use.
type Senders struct {
	byName  map[string]*Sender
	brokers *brokerSet
}

// A Sender is an open service. Its Send follows the service's wait setting.
type Sender struct {
	*sender.Sender
	service      Service
	broker       *lazyBroker
	transactions *lazyTransactions // nil without a transactional id
}

// openTimeout is how long Open waits for a cluster that doesn't answer.
const openTimeout = 5 * time.Second

// Open connects the named services, or all if none is named. Those with the
// same connection settings share a broker, and so can share a transaction.
//
// A refused login or a wrong setting is an error. A cluster that is down is only
// logged: its services stage in an outbox as usual, and connect when they next need to.
//
// A transactional service with a transactional id takes that id now, which
// rolls back what an earlier run left open.
func (f *File) Open(ctx context.Context, names ...string) (*Senders, error) {
	if len(names) == 0 {
		names = f.Names()
	}
	ss := &Senders{byName: map[string]*Sender{}, brokers: f.newBrokerSet()}
	for _, name := range names {
		service, err := f.Service(name)
		if err == nil && ss.byName[name] == nil {
			err = ss.add(service)
		}
		if err != nil {
			return nil, errors.Join(err, ss.Close(ctx))
		}
	}
	timeout := openTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	connecting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := inParallel(ss.all(), func(s *Sender) error { return s.connect(connecting) }); err != nil {
		return nil, errors.Join(err, ss.Close(ctx))
	}
	return ss, nil
}

// add creates a service's Sender. Services with the same broker and transactional id share their
// transactions.
func (ss *Senders) add(service *Service) (err error) {
	s := &Sender{service: *service, broker: ss.brokers.byService[service.Name]}
	s.Sender, err = sender.New(s.broker, service.Sender)
	if err != nil {
		return service.wrap(err)
	}
	if service.Sender.Transactional && service.Transactions.ID != "" {
		s.transactions = &lazyTransactions{broker: s.broker, cfg: service.Transactions, opening: wait.NewMutex()}
		for _, other := range ss.byName {
			if other.broker == s.broker && other.transactions != nil && other.transactions.cfg.ID == s.transactions.cfg.ID {
				s.transactions = other.transactions
			}
		}
	}
	ss.byName[service.Name] = s
	return nil
}

// connect connects the service. An outage is logged, and is no error.
func (s *Sender) connect(ctx context.Context) error {
	_, err := s.broker.connect(ctx)
	if err == nil && s.transactions != nil {
		_, err = s.transactions.open(ctx)
	}
	if isOutage(err) {
		cmp.Or(s.service.Sender.Logger, slog.Default()).Warn("service is open, but its cluster can't be reached", "service", s.service.Name, "error", err)
		return nil
	}
	return s.service.wrap(err)
}

func (ss *Senders) all() []*Sender {
	return slices.SortedFunc(maps.Values(ss.byName), func(a, b *Sender) int { return cmp.Compare(a.service.Name, b.service.Name) })
}

// Sender returns the open service of that name. The error suggests the nearest.
func (ss *Senders) Sender(name string) (*Sender, error) {
	if s := ss.byName[name]; s != nil {
		return s, nil
	}
	return nil, errors.New(configfile.Unknown("open service", name, slices.Sorted(maps.Keys(ss.byName))))
}

// Close flushes and closes every sender, rolls back open transactions, and
// closes the brokers. Its error has the failures of sends that didn't wait. It
// is idempotent.
func (ss *Senders) Close(ctx context.Context) error {
	err := inParallel(ss.all(), func(s *Sender) error {
		err := s.Close(ctx)
		if s.transactions != nil {
			err = errors.Join(err, s.transactions.close(ctx))
		}
		return s.service.wrap(err)
	})
	return errors.Join(err, ss.brokers.close(ctx))
}

// Send returns when the broker has stored m. If the service doesn't wait, it returns
// once m is queued, and the next Flush or Close reports a failure. The receipt then
// has -1 for the partition and the offset, and its Outcome is broker.Queued.
func (s *Sender) Send(ctx context.Context, m sender.Message) (sender.Receipt, error) {
	if s.service.Wait {
		return s.Sender.Send(ctx, m)
	}
	return sender.Receipt{Topic: s.service.Sender.Topic, Partition: -1, Offset: -1}, s.SendAsync(ctx, m, nil)
}

// Broker returns the connection, for a consumer or for the outbox relay of its
// cluster. broker.As finds its capabilities, and [Senders.Close] closes it.
func (s *Sender) Broker() broker.Broker { return s.broker }

// Transactions returns the broker transactions that SendIn can send in. Services with the same
// transactional id share them, and any service with the same broker can send in one.
//
// If the cluster was down at Open, it connects first, and may fail with broker.ErrUnavailable.
func (s *Sender) Transactions() (*sender.Transactions, error) {
	if s.transactions == nil {
		return nil, s.service.wrap(fmt.Errorf("broker transactions need transactional: true, and transactions.id or the key transactional.id: %w", errors.ErrUnsupported))
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	transactions, err := s.transactions.open(ctx)
	return transactions, s.service.wrap(err)
}
