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

// A producer sends messages through one franz-go client. The Broker has one for ordinary sends, and each
// transactional id has its own. It is also that client's hook, and counts the requests that were written and
// answered, which is how attempt.failure tells "not stored" from "unknown".
type producer struct {
	client          *client
	maxBytes        int
	requestCapacity int // the bytes that a request has for one batch and its topic's name
	transactional   bool
	deliveryTimeout time.Duration
	idleLimit       time.Duration
	topics          sync.Map                   // of *topicQueue, by name
	recent          atomic.Pointer[topicQueue] // saves the map look-up while one topic is sent to
	closed          atomic.Bool
	// dropErr is set during an abort and after close. Queued messages then fail with it.
	dropErr atomic.Pointer[error]
	// onTopicDeleted, if set, is called when a topic that this producer has sent to was deleted.
	onTopicDeleted func(*producer, string)

	queued         atomic.Int64  // messages that went into a topicQueue and have no result yet
	written        atomic.Uint32 // produce requests that reached a socket
	unanswered     atomic.Uint32 // those among them whose reply was lost
	endTxnRequests atomic.Uint32 // those written for the current transaction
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
	p.requestCapacity = cfg.maxRequestBytes() - requestOverhead - len(cfg.ClientID) - len(txID)
	return p, nil
}

func (p *producer) produce(m *broker.Message, route broker.Route, done func(error)) {
	if p.closed.Load() {
		done(errClosed)
		return
	}
	// franz-go would refuse it too, but only after later messages had been queued behind it.
	if size, limit := batchSize(m), min(p.maxBytes, p.requestCapacity-len(m.Topic)); size > limit {
		done(fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, size, limit))
		return
	}
	a := newAttempt(m, route, done)
	// The topic can switch between sending directly and queueing at any moment, so try until one way takes the
	// message.
	for {
		a.topic = p.topic(m.Topic)
		if a.topic.sendDirect(a) || a.topic.enqueue(a) {
			return
		}
	}
}

// checkTopicDeleted has the producer replaced for a deleted topic. Call it only after the failed messages'
// callbacks: the replacement could otherwise store a later message before the caller knows of the failure.
func (p *producer) checkTopicDeleted(topic string, failure error) {
	if p.onTopicDeleted != nil && errors.Is(failure, kerr.UnknownTopicID) {
		p.onTopicDeleted(p, topic)
	}
}

// flush waits until every message has its result. Batches don't linger meanwhile.
func (p *producer) flush(ctx context.Context) error {
	for {
		if err := p.client.Flush(ctx); err != nil || p.queued.Load() == 0 {
			return err
		}
		if err := wait.Sleep(ctx, 200*time.Microsecond); err != nil {
			return err
		}
	}
}

// abort fails what hasn't been sent, and waits for the rest.
func (p *producer) abort(ctx context.Context) error {
	p.dropErr.Store(&kgo.ErrAborting)
	if err := cmp.Or(p.client.AbortBufferedRecords(ctx), p.flush(ctx)); err != nil {
		return err
	}
	p.dropErr.CompareAndSwap(&kgo.ErrAborting, nil)
	return nil
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (p *producer) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, bytes int, _, _ time.Duration, _ error) {
	if key == kmsg.Produce.Int16() && bytes > 0 {
		p.written.Add(1)
	}
	if key == kmsg.EndTxn.Int16() && bytes > 0 {
		p.endTxnRequests.Add(1)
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
	left := max(p.client.BufferedProduceRecords(), p.queued.Load())
	p.dropErr.Store(&errClosed)
	p.client.close(ctx)
	// Closing has failed what was left; this waits for those callbacks.
	_ = p.flush(context.WithoutCancel(ctx))
	if err != nil && left > 0 {
		return fmt.Errorf("kafka: closed with %d messages unconfirmed: %w", left, err)
	}
	return nil
}
