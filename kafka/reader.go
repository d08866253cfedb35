package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/kafka/internal/fetch"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// A reader is the broker.Reader that Subscribe returns. It has a franz-go client of its own, which carries the
// fetcher's requests and keeps the reader in its group.
type reader struct {
	broker  *Broker
	sub     broker.Subscription
	client  *client
	fetcher *fetch.Reader
	outage  outageDetector
	group   membership
	closing sync.Once
}

func newReader(ctx context.Context, b *Broker, sub broker.Subscription) (*reader, error) {
	if err := discovery.Check(sub); err != nil {
		return nil, err
	}
	r := &reader{broker: b, sub: sub}
	opts := []kgo.Opt{kgo.WithHooks(&r.outage), kgo.BrokerMaxReadBytes(int32(b.cfg.maxReplyBytes()))}
	if sub.Group != "" {
		opts = append(opts, r.groupOptions()...)
	}
	var err error
	if r.client, err = newClient(b.cfg, opts...); err != nil {
		return nil, fmt.Errorf("subscribe: %w", err)
	}
	r.fetcher = fetch.New(fetch.Config{
		Transport: transport{r.client}, Broker: b, Member: r.member, HeartbeatNow: r.heartbeatNow, Outage: r.outage.err,
		MinBytes: b.cfg.FetchMinBytes, MaxBytes: b.cfg.FetchMaxBytes, PartitionBytes: b.cfg.FetchPartitionBytes,
		MaxMessageBytes: b.cfg.maxReplyBytes(), Rack: b.cfg.Rack,
		RefreshInterval: b.cfg.RefreshInterval, RetryBackoff: b.cfg.RetryBackoff, Logger: b.cfg.Logger,
	}, sub)
	if sub.Group != "" {
		close(r.group.ready)
		r.group.watching.Go(r.watchGroup)
		if b.cfg.GroupProtocol == ConsumerProtocol {
			r.group.watching.Go(func() { r.watchSession(r.client.Context()) })
		}
	}
	if err := r.fetcher.Start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("subscribe: %w", err), r.Close(ctx))
	}
	return r, nil
}

// Fetch implements broker.Reader.
func (r *reader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	return r.fetcher.Fetch(ctx, wait)
}

// SetPaused implements broker.Pauser.
func (r *reader) SetPaused(lease *broker.Lease, paused bool) { r.fetcher.SetPaused(lease, paused) }

// Close implements broker.Reader.
func (r *reader) Close(ctx context.Context) error {
	r.closing.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, rpc.LeaveTimeout)
		defer cancel()
		r.fetcher.Close()
		r.client.close(ctx)
		r.group.watching.Wait()
		r.broker.unregister(r)
	})
	return nil
}
