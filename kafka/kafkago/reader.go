package kafkago

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/fetch"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

// A reader is the broker.Reader that Subscribe returns. It fetches over the Broker's connections.
type reader struct {
	broker  *Broker
	cluster *cluster.Cluster
	sub     broker.Subscription
	fetcher *fetch.Reader
	member  *member // nil outside any group

	stop       context.CancelFunc
	background sync.WaitGroup
	closing    sync.Once
}

func newReader(ctx context.Context, b *Broker, sub broker.Subscription) (*reader, error) {
	r := &reader{broker: b, cluster: b.cluster, sub: sub}
	r.fetcher = fetch.New(fetch.Config{
		Transport: b.cluster, Broker: b, Member: func() rpc.Member { return r.member.current.Load().Member },
		MinBytes: b.cfg.FetchMinBytes, MaxBytes: b.cfg.FetchMaxBytes, PartitionBytes: b.cfg.FetchPartitionBytes,
		MaxMessageBytes: b.cfg.cluster.MaxReplyBytes,
		RefreshInterval: b.cfg.RefreshInterval, RetryBackoff: b.cfg.RetryBackoff, Logger: b.cfg.Logger,
	}, sub)
	if err := r.fetcher.Start(ctx); err != nil {
		r.fetcher.Close()
		return nil, err
	}
	running, stop := context.WithCancel(context.Background())
	r.stop = stop
	if sub.Group != "" {
		r.member = newMember(r)
		r.background.Go(func() { r.member.run(running) })
	}
	return r, nil
}

// Fetch implements broker.Reader.
func (r *reader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	return r.fetcher.Fetch(ctx, wait)
}

// Commit implements broker.Reader.
func (r *reader) Commit(ctx context.Context, next map[*broker.Lease]int64) error {
	if r.member == nil {
		return errors.New("commit: the reader is in no group")
	}
	return wrapf(r.member.commit(ctx, next), "commit for group %q", r.sub.Group)
}

// AssignedToOthers implements broker.GroupMember.
func (r *reader) AssignedToOthers(ctx context.Context, partitions []broker.Partition) (bool, error) {
	if r.member == nil {
		return false, nil
	}
	g := r.member.current.Load()
	if g == nil { // the first join is still running
		return false, nil
	}
	owners, err := rpc.DescribeOwners(ctx, r.cluster, g.Member)
	return owners.AllOthers(g.Member, partitions), err
}

// SetPaused implements broker.Pauser.
func (r *reader) SetPaused(lease *broker.Lease, paused bool) { r.fetcher.SetPaused(lease, paused) }

// Close implements broker.Reader.
func (r *reader) Close(ctx context.Context) error {
	r.closing.Do(func() {
		r.stop()
		r.fetcher.Close()
		r.background.Wait()
		if r.member != nil {
			ctx, cancel := context.WithTimeout(ctx, rpc.LeaveTimeout)
			defer cancel()
			r.member.leave(ctx)
		}
		r.broker.readers.Delete(r)
	})
	return nil
}
