package services

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// links are the connections of all a file's services, open or not: a relay serves them all.
type links struct {
	list      []*link
	byService map[string]*link

	mu        sync.Mutex
	connected chan struct{} // is closed and replaced whenever a link has connected
}

func (f *File) links() *links {
	all := &links{byService: map[string]*link{}, connected: make(chan struct{})}
	for _, declared := range f.services {
		service := new(*declared) // the program may change its own later
		i := slices.IndexFunc(all.list, func(l *link) bool { return service.sameConnection(l.services[0]) })
		if i < 0 {
			l := &link{all: all}
			l.life, l.stop = context.WithCancel(context.Background())
			i, all.list = len(all.list), append(all.list, l)
		}
		all.list[i].services, all.byService[service.Name] = append(all.list[i].services, service), all.list[i]
	}
	return all
}

func (all *links) announce() {
	all.mu.Lock()
	defer all.mu.Unlock()
	close(all.connected)
	all.connected = make(chan struct{})
}

func (all *links) nextConnection() <-chan struct{} {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.connected
}

// clusters groups the links that share a server's address, or whose servers say that they are one cluster.
func (all *links) clusters() (clusters [][]*link) {
	for _, l := range all.list {
		var joined []*link
		clusters = slices.DeleteFunc(clusters, func(cluster []*link) (same bool) {
			if same = slices.ContainsFunc(cluster, l.sameCluster); same {
				joined = append(joined, cluster...)
			}
			return same
		})
		clusters = append(clusters, append(joined, l))
	}
	return clusters
}

func (l *link) sameCluster(other *link) bool {
	id := l.Caps().Cluster
	return id != "" && id == other.Caps().Cluster || l.services[0].sharesServer(other.services[0])
}

func (all *links) close(ctx context.Context) error {
	return sideBySide(all.list, func(l *link) error { return l.services[0].wrap(l.Close(ctx)) })
}

// sideBySide runs the steps at once, so that a cluster that is down doesn't use up another's time.
func sideBySide[T any](items []T, step func(T) error) error {
	errs := make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { errs[i] = step(item) })
	}
	group.Wait()
	return errors.Join(errs...)
}

// An ownLink is the one that Service.Connect returns. It closes those that its relay has used too.
type ownLink struct{ *link }

func (l ownLink) Close(ctx context.Context) error { return l.all.close(ctx) }
