package pipe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/matchargs"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/transforms"
)

// A Pipe is one replica's share of a group's work. It runs once.
type Pipe struct {
	from, to                   broker.Broker
	cfg                        Config
	targets                    []string
	matcherArgs, transformArgs json.RawMessage
	consumer                   *consumer.Consumer
	batcher                    *batcher // nil unless the pipe is exactly-once

	workers    sync.Map     // the latest *worker of each broker.Partition
	heldBytes  atomic.Int64 // behind the keys that wait for a retry
	roundBytes atomic.Int64 // in the rounds of all partitions
	filling    atomic.Int64 // workers that are adding to a round
	slowWrites atomic.Int64 // that have had no answer for slowWrite
	stats      counters
}

// Open checks the settings, the topics to write and the arguments, and opens the consumer. from and to
// may be one Broker. ctx limits only the opening.
func Open(ctx context.Context, from, to broker.Broker, cfg Config) (*Pipe, error) {
	p := &Pipe{from: from, to: to}
	if err := p.open(ctx, cfg); err != nil {
		return nil, errors.Join(fmt.Errorf("pipe: %w", err), p.Close(ctx))
	}
	return p, nil
}

func (p *Pipe) open(ctx context.Context, cfg Config) (err error) {
	if p.cfg, err = cfg.withDefaults(); err != nil {
		return err
	}
	if err := p.checkArgs(ctx); err != nil {
		return err
	}
	p.targets = p.cfg.targets()
	for _, topic := range p.targets {
		if _, err := discovery.Require(ctx, p.to, topic); err != nil {
			return fmt.Errorf("topic to send to: %w", err)
		}
	}
	if p.cfg.DeadLetterTopic != "" { // also, a Broker that connects late knows its cluster only after a request
		if _, err := discovery.Require(ctx, p.from, p.cfg.DeadLetterTopic); err != nil {
			return fmt.Errorf("dead-letter topic: %w", err)
		}
	} else if _, err := p.from.Bounds(ctx, p.cfg.Consumer.Topics...); err != nil {
		return err
	}
	p.cfg.Consumer.Commit = consumer.Manual
	oneCluster := sameCluster(p.from, p.to)
	if err := p.cfg.checkLoop(func(topic string) bool { return oneCluster || sameLog(ctx, p.from, p.to, topic) }); err != nil {
		return err
	}
	if oneCluster && hasTransactions(p.from) && hasTransactions(p.to) && !p.cfg.AtLeastOnce {
		// This comes first: it rolls back what the replica's last run left open, which the consumer would wait for.
		pool, err := sender.NewTransactions(ctx, p.to, sender.TxConfig{ID: p.cfg.TransactionalID, Concurrency: openTransactions, Timeout: p.cfg.TransactionTimeout})
		if err != nil {
			return err
		}
		p.batcher, p.cfg.Consumer.Commit = newBatcher(pool, p.cfg, &p.filling), consumer.Transactional
	}
	p.consumer, err = consumer.Open(ctx, p.from, p.cfg.Consumer)
	return err
}

func (p *Pipe) checkArgs(ctx context.Context) (err error) {
	if p.matcherArgs, err = matchargs.Encode(p.cfg.MatcherArgs, p.cfg.Matcher != nil); err != nil {
		return err
	}
	if p.transformArgs, err = matchargs.Encode(p.cfg.TransformArgs, true); err != nil {
		return fmt.Errorf("transform arguments: %w", errors.Unwrap(err))
	}
	if p.cfg.Matcher != nil {
		_, err = p.cfg.Matcher.Match(ctx, matchers.Request{Args: p.matcherArgs})
	}
	if p.cfg.Transform != nil && err == nil {
		_, err = p.cfg.Transform.Transform(ctx, transforms.Request{Args: p.transformArgs})
	}
	return err
}

func sameCluster(a, b broker.Broker) bool {
	if cluster := a.Caps().Cluster; cluster != "" {
		return cluster == b.Caps().Cluster
	}
	return reflect.ValueOf(a).Comparable() && a == b
}

// sameLog finds one topic behind two addresses of a server that has no id, as Iggy hasn't.
func sameLog(ctx context.Context, a, b broker.Broker, topic string) bool {
	id := func(on broker.Broker) string {
		bounds, _ := on.Bounds(ctx, topic) // both have just answered
		return bounds[broker.Partition{Topic: topic}].Log.ID
	}
	own := id(a)
	return own != "" && own == id(b)
}

func hasTransactions(b broker.Broker) bool {
	_, has := broker.As[broker.Transactor](b)
	return has
}

// Run moves messages until ctx ends or one fails for good. It waits out an outage of either broker.
// It then finishes what is being sent, and closes the consumer. After a clean shutdown it returns nil.
func (p *Pipe) Run(ctx context.Context) error {
	t := consumer.Trigger{Retry: p.cfg.Retry, DeadLetterTopic: p.cfg.DeadLetterTopic, DrainTimeout: p.cfg.DrainTimeout}
	return p.consumer.RunPipe(ctx, t, p.work)
}

// Close stops a running pipe with broker.ErrClosed, and releases its connections. It is idempotent, and
// leaves the Brokers, the matcher and the transform open.
func (p *Pipe) Close(ctx context.Context) (err error) {
	if p.consumer != nil {
		err = p.consumer.Close(ctx)
	}
	if p.batcher != nil {
		err = errors.Join(err, p.batcher.close(ctx))
	}
	return err
}

// ExactlyOnce reports whether the pipe commits its outputs, dead letters and offsets in one transaction.
// It does if both Brokers are of package kafka, and on one cluster.
func (p *Pipe) ExactlyOnce() bool { return p.batcher != nil }

// Consumer returns the pipe's consumer, for its Health and Lag. Don't read from it.
func (p *Pipe) Consumer() *consumer.Consumer { return p.consumer }

// An Error is a message's last failure: in the matcher, in the transform, or because an output was refused.
type Error struct {
	Message  broker.Message
	Attempts int
	Err      error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s failed, attempt %d: %v", e.Message.Place(), e.Attempts, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
