// Package kafkago is the Apache Kafka backend on segmentio/kafka-go, for applications that are built on it.
// Importing it registers kafkago:// with broker.Open. It takes the settings of package kafka, and an
// application's own Dialer or Transport.
//
// Every replica in sync acknowledges each send, and readers see only committed transactions. Sends aren't
// idempotent, so one whose reply is lost ends in broker.ErrOutcomeUnknown and is never repeated. It has no
// transactions.
//
// # The files
//
//   - Settings: config.go, transport.go and sasl.go.
//   - Sending: producer.go sends the batches that the shared batcher package builds.
//   - Reading: reader.go, on the same fetcher as package kafka. group.go keeps a reader in its group, join.go
//     joins it, and assign.go has the assignors.
//   - internal/cluster has the connections.
package kafkago

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/batcher"
	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/urlconfig"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
	"github.com/waybill-go/waybill/kafka/kafkago/internal/cluster"
)

func init() {
	broker.Register("kafkago", urlconfig.Opener(kafka.ConfigFromURL, func(ctx context.Context, cfg kafka.Config) (*Broker, error) {
		return Open(ctx, Config{Config: cfg})
	}))
}

// A Broker is a connection to a Kafka cluster. Its senders and readers share one pool of connections.
type Broker struct {
	*offsetMethods
	cfg       settings
	cluster   *cluster.Cluster
	clusterID string
	batcher   *batcher.Batcher

	ctx     context.Context // ends when Close is called
	stop    context.CancelFunc
	readers sync.Map // of *reader
}

// offsetMethods gives a Broker its methods for metadata and offsets, such as Bounds and Commit. The alias
// keeps the embedded field unexported.
type offsetMethods = rpc.Client

var (
	_ broker.Locator      = (*Broker)(nil)
	_ broker.Broker       = (*Broker)(nil)
	_ broker.TopicCreator = (*Broker)(nil)
	_ broker.TopicLister  = (*Broker)(nil)
)

// Open connects and logs in, so that a wrong address or password fails here.
// A setting that this backend can't honour is errors.ErrUnsupported.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	s, err := cfg.settings()
	if err != nil {
		return nil, fmt.Errorf("kafkago: %w", err)
	}
	b := &Broker{cfg: s, cluster: cluster.New(s.cluster)}
	if b.clusterID, err = rpc.ClusterID(ctx, b.cluster); err != nil {
		b.cluster.Close()
		return nil, fmt.Errorf("kafkago: %w", err)
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	b.offsetMethods = rpc.New(b.cluster, s.RetryBackoff)
	b.batcher = newBatcher(b.cluster, s)
	return b, nil
}

// Caps implements broker.Broker.
func (b *Broker) Caps() broker.Caps {
	return broker.Caps{
		Balanced: true, LongPoll: true, Offsets: true, ClientTime: true, Guards: true,
		MaxMessageBytes: b.cfg.MaxMessageBytes, Cluster: b.clusterID,
		System: "kafka", Server: connect.OnlyAddress(b.cfg.Brokers),
	}
}

// Produce implements broker.Broker.
func (b *Broker) Produce(m *broker.Message, route broker.Route, done func(error)) {
	b.batcher.Produce(m, route, done)
}

// Subscribe implements broker.Broker.
func (b *Broker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	if err := discovery.Check(sub); err != nil {
		return nil, err
	}
	r, err := newReader(ctx, b, sub)
	if err != nil {
		return nil, fmt.Errorf("subscribe: %w", err)
	}
	b.readers.Store(r, nil)
	if b.ctx.Err() != nil { // Close may have run before the Store
		return nil, errors.Join(fmt.Errorf("subscribe: broker %w", broker.ErrClosed), r.Close(ctx))
	}
	return r, nil
}

// Close implements broker.Broker.
func (b *Broker) Close(ctx context.Context) error {
	b.stop()
	err := b.batcher.Close(ctx)
	for r := range b.readers.Range {
		err = errors.Join(err, r.(*reader).Close(ctx))
	}
	b.cluster.Close()
	if err != nil {
		return fmt.Errorf("kafkago: %w", err)
	}
	return nil
}
