package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A producer sends records, and watches the wire to tell "not stored" from "unknown".
type producer struct {
	client          *client
	maxBytes        int
	roomInRequest   int // for one batch and its topic's name
	transactional   bool
	deliveryTimeout time.Duration
	idleLimit       time.Duration
	topics          sync.Map                   // of *topicQueue, by name
	recent          atomic.Pointer[topicQueue] // spares one topic the look-up
	closed          atomic.Bool
	// dropping, if set, is the error for all that the topics hold.
	dropping atomic.Pointer[error]
	// topicGone, if set, hears of a topic that this producer has known and that was deleted.
	topicGone func(*producer, string)

	held       atomic.Int64  // messages that a topic has held, and that have no result yet
	written    atomic.Uint32 // produce requests that reached a socket
	unanswered atomic.Uint32 // those among them whose reply was lost
	ends       atomic.Uint32 // requests to end the current transaction
}

var errClosed = fmt.Errorf("broker %w", broker.ErrClosed)

func newProducer(cfg Config, extra ...kgo.Opt) (p *producer, err error) {
	p = &producer{maxBytes: cfg.MaxMessageBytes, deliveryTimeout: cfg.DeliveryTimeout, idleLimit: defaultIdleLimit}
	p.client, err = newClient(cfg, slices.Concat(cfg.producerOptions(), extra, []kgo.Opt{
		kgo.WithHooks(p),
		kgo.RecordPartitioner(partitioner{}),
		kgo.MaxBufferedRecords(math.MaxInt32), // Produce must not block; its callers bound their queues
	})...)
	if err != nil {
		return nil, err
	}
	txID, _ := p.client.OptValue(kgo.TransactionalID).(string)
	p.transactional = txID != ""
	p.roomInRequest = cfg.maxRequestBytes() - requestOverhead - len(cfg.ClientID) - len(txID)
	return p, nil
}

func (p *producer) produce(m *broker.Message, route broker.Route, done func(error)) {
	if p.closed.Load() {
		done(errClosed)
		return
	}
	// franz-go would say so too, but only after later messages have been queued.
	if size, limit := batchSize(m), min(p.maxBytes, p.roomInRequest-len(m.Topic)); size > limit {
		done(fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, size, limit))
		return
	}
	s := newSend(m, route, done)
	for {
		s.topic = p.topic(m.Topic)
		if s.topic.pass(s) || s.topic.hold(s) {
			return
		}
	}
}

// noteGone follows a failure's callbacks, since a successor would store what comes after it.
func (p *producer) noteGone(topic string, failure error) {
	if p.topicGone != nil && errors.Is(failure, kerr.UnknownTopicID) {
		p.topicGone(p, topic)
	}
}

// flush waits until every message has its result, and cuts lingering short meanwhile.
func (p *producer) flush(ctx context.Context) error {
	for {
		if err := p.client.Flush(ctx); err != nil || p.held.Load() == 0 {
			return err
		}
		if err := wait.Sleep(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
}

// abort fails what hasn't been sent, and waits for the rest.
func (p *producer) abort(ctx context.Context) error {
	p.dropping.Store(&kgo.ErrAborting)
	if err := cmp.Or(p.client.AbortBufferedRecords(ctx), p.flush(ctx)); err != nil {
		return err
	}
	p.dropping.CompareAndSwap(&kgo.ErrAborting, nil)
	return nil
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (p *producer) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, bytes int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() && bytes > 0 {
		p.written.Add(1)
	}
	if key == kmsg.EndTxn.Int16() && bytes > 0 {
		p.ends.Add(1)
	}
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (p *producer) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.Produce.Int16() && e2e.BytesWritten > 0 && e2e.Err() != nil {
		p.unanswered.Add(1)
	}
}

func (p *producer) close(ctx context.Context) error {
	if p.closed.Swap(true) {
		return nil
	}
	err := p.flush(ctx)
	left := max(p.client.BufferedProduceRecords(), p.held.Load())
	p.dropping.Store(&errClosed)
	p.client.close(ctx)
	// Closing has failed what was left; this waits for those callbacks.
	_ = p.flush(context.WithoutCancel(ctx))
	if err != nil && left > 0 {
		return fmt.Errorf("kafka: closed with %d messages unconfirmed: %w", left, err)
	}
	return nil
}
