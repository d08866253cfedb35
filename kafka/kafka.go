// Package kafka is the Apache Kafka backend, on franz-go. Importing it
// registers kafka:// with broker.Open.
//
// By default every replica in sync acknowledges each send, a retry never doubles
// a message, and readers see only committed transactions.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// A Broker is a connection to a Kafka cluster. Its senders share one producer,
// and each reader has connections of its own.
type Broker struct {
	*positions
	cfg        Config
	cluster    string
	producer   *producer
	successors successors
	admin      *kadm.Client

	mu         sync.Mutex
	dependents map[dependent]struct{} // nil once closed
	userClient *client                // made by the first call of Client
}

// positions gives a Broker its methods that deal with topics' and groups' offsets.
type positions = logs.Client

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
		cluster, err = logs.ClusterID(ctx, transport{p.client})
	}
	if err != nil {
		p.client.close(ctx)
		return nil, fmt.Errorf("kafka: connect to %s: %w", strings.Join(cfg.Brokers, ","), classify(err))
	}
	b := &Broker{cfg: cfg, cluster: cluster, producer: p, admin: kadm.NewClient(p.client.Client), dependents: map[dependent]struct{}{}}
	b.positions = logs.New(transport{p.client}, cfg.RetryBackoff)
	p.topicGone = b.replace
	return b, nil
}

// Caps implements broker.Broker.
func (b *Broker) Caps() broker.Caps {
	return broker.Caps{
		Balanced: true, LongPoll: true, Idempotent: !b.cfg.DisableIdempotence, Offsets: true, ClientTime: true, Guards: true,
		Transactions: true, MaxMessageBytes: b.cfg.MaxMessageBytes, Cluster: b.cluster,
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
	if err := b.adopt(r); err != nil {
		return nil, errors.Join(fmt.Errorf("subscribe: %w", err), r.Close(ctx))
	}
	return r, nil
}

// A dependent is a reader or a transactional producer. It closes with the Broker.
type dependent interface{ Close(context.Context) error }

func (b *Broker) adopt(d dependent) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dependents == nil {
		return errClosed
	}
	b.dependents[d] = struct{}{}
	return nil
}

func (b *Broker) forget(d dependent) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.dependents, d)
}

// Close implements broker.Broker.
func (b *Broker) Close(ctx context.Context) error {
	b.mu.Lock()
	dependents, userClient := b.dependents, b.userClient
	b.dependents, b.userClient = nil, nil
	b.mu.Unlock()

	err := errors.Join(b.producer.close(ctx), b.successors.close(ctx))
	for d := range dependents {
		err = errors.Join(err, d.Close(ctx))
	}
	if userClient != nil {
		userClient.close(ctx)
	}
	return err
}
