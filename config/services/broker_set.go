package services

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// A brokerSet has a lazyBroker for each distinct connection in a services file. It includes the
// services that weren't opened, because Relay sends the outbox rows of all of them.
type brokerSet struct {
	list      []*lazyBroker
	byService map[string]*lazyBroker

	mu        sync.Mutex
	connected chan struct{} // closed and replaced whenever a broker connects
}

func (f *File) newBrokerSet() *brokerSet {
	set := &brokerSet{byService: map[string]*lazyBroker{}, connected: make(chan struct{})}
	for _, declared := range f.services {
		service := new(*declared) // a copy, since the program may change the original
		l := set.place(service.connection, func(l *lazyBroker) bool { return l.sameSettings(&service.connection) })
		l.services = append(l.services, service)
	}
	for _, service := range f.consumers {
		l := set.place(service.connection, func(l *lazyBroker) bool { return l.canRead(service) })
		if service.reading != nil && !l.reads && len(l.services) > 0 {
			l.producer = service.reading.WithProducer(l.producer)
		}
		l.reads = true
	}
	return set
}

// place gives a service the first broker that fits, or else a new one.
func (set *brokerSet) place(c connection, fits func(*lazyBroker) bool) *lazyBroker {
	i := slices.IndexFunc(set.list, fits)
	if i < 0 {
		l := &lazyBroker{set: set, connection: c}
		l.ctx, l.stop = context.WithCancel(context.Background())
		i, set.list = len(set.list), append(set.list, l)
	}
	set.byService[c.name] = set.list[i]
	return set.list[i]
}

// canRead reports whether l can serve a consumer too.
func (l *lazyBroker) canRead(s *ConsumerService) bool {
	if s.reading == nil || l.producer == nil {
		return l.sameSettings(&s.connection)
	}
	// Dead letters go through the consumer's broker, and must not get a sender's weaker guarantees.
	if l.noTransactions || l.producer.Kafka.Retries != nil {
		return false
	}
	both := s.reading.WithProducer(l.producer)
	return both != nil && (!l.reads || both.SameConnection(l.producer))
}

// notifyConnected closes the channel that nextConnection has returned.
func (set *brokerSet) notifyConnected() {
	set.mu.Lock()
	defer set.mu.Unlock()
	close(set.connected)
	set.connected = make(chan struct{})
}

func (set *brokerSet) nextConnection() <-chan struct{} {
	set.mu.Lock()
	defer set.mu.Unlock()
	return set.connected
}

// clusters groups the senders' brokers by cluster. Two are in one cluster if they share a server's address, or
// if their servers report the same cluster id.
func (set *brokerSet) clusters() (clusters [][]*lazyBroker) {
	for _, l := range set.list {
		if len(l.services) == 0 {
			continue
		}
		var joined []*lazyBroker
		clusters = slices.DeleteFunc(clusters, func(cluster []*lazyBroker) (same bool) {
			same = slices.ContainsFunc(cluster, l.sameCluster)
			if same {
				joined = append(joined, cluster...)
			}
			return same
		})
		clusters = append(clusters, append(joined, l))
	}
	return clusters
}

func (l *lazyBroker) sameCluster(other *lazyBroker) bool {
	id := l.Caps().Cluster
	return id != "" && id == other.Caps().Cluster || l.sharesServer(&other.connection)
}

func (set *brokerSet) close(ctx context.Context) error {
	return inParallel(set.list, func(l *lazyBroker) error { return l.wrap(l.Close(ctx)) })
}

// inParallel runs step for all items at once, so that a cluster that is down doesn't use up another's
// time.
func inParallel[T any](items []T, step func(T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = step(item) })
	}
	group.Wait()
	return errors.Join(errs...)
}

// A standaloneBroker is what Connect returns. It owns its brokerSet, since a relay that is
// given it may connect the set's other brokers, and Close closes them all.
type standaloneBroker struct{ *lazyBroker }

func (l standaloneBroker) Close(ctx context.Context) error { return l.set.close(ctx) }
