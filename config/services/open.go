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

// Clients are the open senders and consumers of a file. They are safe for concurrent use.
type Clients struct {
	senders   map[string]*Sender
	consumers map[string]*Consumer
	brokers   *brokerSet
	file      *File
}

// Senders is the earlier name of [Clients].
type Senders = Clients

// A Sender is an open sender. Its Send follows the service's wait setting.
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
// It joins no consumer group: [Consumer.Open] does.
//
// A refused login or a wrong setting is an error. A cluster that is down is only
// logged: its services stage in an outbox as usual, and connect when they next need to.
//
// A transactional service with a transactional id takes that id now, which
// rolls back what an earlier run left open.
func (f *File) Open(ctx context.Context, names ...string) (*Clients, error) {
	if len(names) == 0 {
		names = f.allNames()
	}
	cs := &Clients{senders: map[string]*Sender{}, consumers: map[string]*Consumer{}, brokers: f.newBrokerSet(), file: f}
	var connects []func(context.Context) error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if i := slices.Index(f.ConsumerNames(), name); i >= 0 {
			connects = append(connects, cs.addConsumer(f.consumers[i]).connect)
			continue
		}
		service, err := f.Service(name)
		if err == nil {
			err = cs.addSender(service)
		}
		if err != nil {
			return nil, errors.Join(err, cs.Close(ctx))
		}
		connects = append(connects, cs.senders[name].connect)
	}
	timeout := openTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	connecting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := inParallel(connects, func(connect func(context.Context) error) error { return connect(connecting) }); err != nil {
		return nil, errors.Join(err, cs.Close(ctx))
	}
	return cs, nil
}

func (cs *Clients) addConsumer(service *ConsumerService) *Consumer {
	c := &Consumer{Config: service.Consumer, Trigger: service.Trigger, declared: service.connection, broker: cs.brokers.byService[service.Name]}
	cs.consumers[service.Name] = c
	return c
}

// addSender creates a service's Sender. Services with the same broker and transactional id share their
// transactions.
func (cs *Clients) addSender(service *Service) (err error) {
	s := &Sender{service: *service, broker: cs.brokers.byService[service.Name]}
	s.Sender, err = sender.New(s.broker, service.Sender)
	if err != nil {
		return service.wrap(err)
	}
	if service.Sender.Transactional && service.Transactions.ID != "" {
		s.transactions = &lazyTransactions{broker: s.broker, cfg: service.Transactions, opening: wait.NewMutex()}
		for _, other := range cs.senders {
			if other.broker == s.broker && other.transactions != nil && other.transactions.cfg.ID == s.transactions.cfg.ID {
				s.transactions = other.transactions
			}
		}
	}
	cs.senders[service.Name] = s
	return nil
}

func (s *Sender) connect(ctx context.Context) error {
	_, err := s.broker.connect(ctx)
	if err == nil && s.transactions != nil {
		_, err = s.transactions.open(ctx)
	}
	return s.service.unlessOutage(err, s.service.Sender.Logger)
}

// unlessOutage returns the error of a service's first connection. An outage is logged, and is no error.
func (c *connection) unlessOutage(err error, log *slog.Logger) error {
	if isOutage(err) {
		cmp.Or(log, slog.Default()).Warn("service is open, but its cluster can't be reached", "service", c.name, "error", err)
		return nil
	}
	return c.wrap(err)
}

func (cs *Clients) allSenders() []*Sender {
	return slices.SortedFunc(maps.Values(cs.senders), func(a, b *Sender) int { return cmp.Compare(a.service.Name, b.service.Name) })
}

// Sender returns the open sender of that name. The error suggests the nearest.
func (cs *Clients) Sender(name string) (*Sender, error) {
	return lookUp(cs.senders, "open sender", name)
}

// Consumer returns the consumer of that name. The error suggests the nearest.
func (cs *Clients) Consumer(name string) (*Consumer, error) {
	return lookUp(cs.consumers, "open consumer", name)
}

func lookUp[T any](byName map[string]*T, kind, name string) (*T, error) {
	if found := byName[name]; found != nil {
		return found, nil
	}
	return nil, errors.New(configfile.Unknown(kind, name, slices.Sorted(maps.Keys(byName))))
}

// Close flushes and closes every sender, rolls back open transactions, and
// closes the brokers. Its error has the failures of sends that didn't wait. It
// is idempotent.
func (cs *Clients) Close(ctx context.Context) error {
	err := inParallel(cs.allSenders(), func(s *Sender) error {
		err := s.Close(ctx)
		if s.transactions != nil {
			err = errors.Join(err, s.transactions.close(ctx))
		}
		return s.service.wrap(err)
	})
	cs.file.releaseRegistries()
	return errors.Join(err, cs.brokers.close(ctx))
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
// cluster. broker.As finds its capabilities, and [Clients.Close] closes it.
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
