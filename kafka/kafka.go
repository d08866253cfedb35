// Package kafka is the Apache Kafka backend, on franz-go. Importing it registers kafka:// with broker.Open.
//
// By default every replica in sync acknowledges each send, a retry never doubles a message, and readers see
// only committed transactions.
//
// To go beyond the settings in [Config], use [SASL].Custom for another way to log in, Config.ClientOptions for
// franz-go's hooks and options, and [Broker.Client] for requests of your own.
//
// # The files
//
//   - Settings: config.go, groupconfig.go, sasl.go, url.go, urllogin.go and clientoptions.go. client.go and
//     options.go turn them into franz-go clients.
//   - Sending: a message goes from producer.go through topicqueue.go to franz-go, as an attempt (attempt.go).
//     If it fails, partitionqueue.go decides whether to send it again. partitioner.go picks its partition,
//     and replacement.go has the producers for recreated topics.
//   - Transactions: transaction.go, with txclients.go, txoffsets.go and txrenewal.go.
//   - Reading: reader.go, group.go, grouperrors.go, assignment.go and session.go. franz-go keeps the reader
//     in its group, and internal/fetch fetches. outage.go notices when no server can be reached.
//   - errors.go maps franz-go's errors to those of package broker, and admin.go creates and lists topics.
//   - compaction.go tells whether a topic is compacted.
//   - internal/rpc has the requests about metadata and offsets. It sends them through transport.go. It and
//     internal/fetch also serve package kafkago.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/connect"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// A Broker is a connection to a Kafka cluster. Its senders share one producer,
// and each reader has connections of its own.
type Broker struct {
	*offsetMethods
	cfg          Config
	clusterID    string
	producer     *producer
	replacements replacementProducers
	admin        *kadm.Client
	session      time.Duration // assumedSession, except in tests

	mu         sync.Mutex
	children   map[child]struct{} // nil once closed
	userClient *client            // made by the first call of Client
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
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	cfg, err := cfg.WithDefaults()
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	if err := checkClientOptions(cfg.ClientOptions); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	cfg.ClientOptions = slices.Clone(cfg.ClientOptions) // later clients must get those that were checked
	p, err := newProducer(cfg)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	// Ping tries each address once. Any other request would go on retrying addresses that are all wrong.
	var cluster string
	err = p.client.Ping(ctx)
	if err == nil {
		cluster, err = rpc.ClusterID(ctx, transport{p.client})
	}
	if err != nil {
		p.client.close(ctx)
		return nil, fmt.Errorf("kafka: connect to %s: %w", strings.Join(cfg.Brokers, ","), classify(err))
	}
	b := &Broker{cfg: cfg, clusterID: cluster, producer: p, admin: kadm.NewClient(p.client.Client), children: map[child]struct{}{}}
	b.session = assumedSession
	b.offsetMethods = rpc.New(transport{p.client}, cfg.RetryBackoff)
	p.onTopicDeleted = b.replaceProducer
	return b, nil
}

// Caps implements broker.Broker.
func (b *Broker) Caps() broker.Caps {
	return broker.Caps{
		Balanced: true, LongPoll: true, Idempotent: !b.cfg.DisableIdempotence, Offsets: true, ClientTime: true, Guards: true,
		Transactions: true, TxNotes: true, MaxMessageBytes: b.cfg.MaxMessageBytes, Cluster: b.clusterID,
		System: "kafka", Server: connect.OnlyAddress(b.cfg.Brokers),
	}
}

// Produce implements broker.Broker.
func (b *Broker) Produce(m *broker.Message, route broker.Route, done func(error)) {
	b.producerFor(m.Topic).produce(m, route, done)
}

// Subscribe implements broker.Broker.
func (b *Broker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := newReader(ctx, b, sub)
	if err != nil {
		return nil, err
	}
	if err := b.register(r); err != nil {
		return nil, errors.Join(fmt.Errorf("subscribe: %w", err), r.Close(ctx))
	}
	return r, nil
}

// A child is a reader or a transactional producer. The Broker's Close closes those that are still open.
type child interface{ Close(context.Context) error }

// register adds a child, unless the Broker is closed.
func (b *Broker) register(c child) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.children == nil {
		return errClosed
	}
	b.children[c] = struct{}{}
	return nil
}

func (b *Broker) unregister(c child) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.children, c)
}

// Close implements broker.Broker.
func (b *Broker) Close(ctx context.Context) error {
	b.mu.Lock()
	children, userClient := b.children, b.userClient
	b.children, b.userClient = nil, nil
	b.mu.Unlock()

	err := errors.Join(b.producer.close(ctx), b.replacements.close(ctx))
	for c := range children {
		err = errors.Join(err, c.Close(ctx))
	}
	if userClient != nil {
		userClient.close(ctx)
	}
	return err
}
