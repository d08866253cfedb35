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
		i := slices.IndexFunc(set.list, func(l *lazyBroker) bool { return service.sameConnection(l.services[0]) })
		if i < 0 {
			l := &lazyBroker{set: set}
			l.ctx, l.stop = context.WithCancel(context.Background())
			i, set.list = len(set.list), append(set.list, l)
		}
		set.list[i].services, set.byService[service.Name] = append(set.list[i].services, service), set.list[i]
	}
	return set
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

// clusters groups the brokers by cluster. Two are in one cluster if they share a server's address, or
// if their servers report the same cluster id.
func (set *brokerSet) clusters() (clusters [][]*lazyBroker) {
	for _, l := range set.list {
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
	return id != "" && id == other.Caps().Cluster || l.services[0].sharesServer(other.services[0])
}

func (set *brokerSet) close(ctx context.Context) error {
	return inParallel(set.list, func(l *lazyBroker) error { return l.services[0].wrap(l.Close(ctx)) })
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

// A standaloneBroker is what Service.Connect returns. It owns its brokerSet, since a relay that is
// given it may connect the set's other brokers, and Close closes them all.
type standaloneBroker struct{ *lazyBroker }

func (l standaloneBroker) Close(ctx context.Context) error { return l.set.close(ctx) }
