package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
)

var _ broker.Transactor = (*Broker)(nil)

// txLinger gathers a transaction's messages, since each request that reaches new partitions
// waits for the coordinator. Commit ends the wait, and no reader sees a message before that.
const txLinger = time.Millisecond

// A txProducer holds one transactional id.
type txProducer struct {
	*producer
	broker  *Broker
	id      string
	timeout time.Duration
	byHand  *client

	began   time.Time
	sent    atomic.Bool
	failure atomic.Pointer[error] // of the first message that wasn't stored
	offsets bool                  // whether the server may hold offsets of this transaction
}

// OpenTxProducer implements broker.Transactor.
func (b *Broker) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	p, err := newProducer(b.cfg.forTransactions(), kgo.TransactionalID(id), kgo.TransactionTimeout(timeout),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond), kgo.ProducerLinger(max(b.cfg.Linger, txLinger)))
	if err != nil {
		return nil, fmt.Errorf("transactional id %q: %w", id, err)
	}
	t := &txProducer{producer: p, broker: b, id: id, timeout: timeout}
	if t.byHand, err = newByHandClient(b.cfg, p); err != nil {
		return nil, errors.Join(fmt.Errorf("transactional id %q: %w", id, err), p.close(ctx))
	}
	// A cluster's first transactional id waits for the topic that holds them.
	err = retry(ctx, func() error { _, _, err := p.client.ProducerID(ctx); return err }, kerr.IsRetriable)
	if err = cmp.Or(err, b.adopt(t)); err != nil {
		return nil, errors.Join(fmt.Errorf("transactional id %q: %w", id, classify(err)), t.Close(ctx))
	}
	return t, nil
}

// forTransactions leaves out the settings that would weaken them.
func (c Config) forTransactions() Config {
	if c.DisableIdempotence {
		c.Acks, c.DisableIdempotence, c.Retries = AllReplicas, false, nil
	}
	return c
}

// Begin implements broker.TxProducer.
func (t *txProducer) Begin() error {
	t.began, t.offsets = time.Now(), false
	t.sent.Store(false)
	t.failure.Store(nil)
	return t.explain(t.client.BeginTransaction())
}

// Produce implements broker.TxProducer.
func (t *txProducer) Produce(m *broker.Message, route broker.Route, done func(error)) {
	t.sent.Store(true)
	t.produce(m, route, func(err error) {
		if err != nil {
			err = t.explain(err)
			t.failure.CompareAndSwap(nil, new(err))
		}
		done(err)
	})
}

// Commit implements broker.TxProducer.
func (t *txProducer) Commit(ctx context.Context, consumed ...broker.Consumed) error {
	if err := t.prepare(ctx, consumed); err != nil {
		_ = t.Abort(ctx) // if this fails too, the time-out or the id's next holder rolls back
		return fmt.Errorf("transaction %q rolled back: %w", t.id, certain{t.explain(err)})
	}
	err := t.end(ctx, kgo.TryCommit)
	switch {
	case err == nil:
		return nil
	case isAny(err, kerr.OperationNotAttempted, kerr.TransactionAbortable):
		_, _, cause := t.client.ProducerID(ctx)
		_ = t.Abort(ctx) // as above
		return fmt.Errorf("transaction %q rolled back: %w", t.id, t.explain(cmp.Or(cause, err)))
	case t.ends.Load() <= 1 && (fenced(err) || isAny(err, kerr.InvalidProducerIDMapping, kerr.TransactionalIDAuthorizationFailed)):
		// Only the answer to a first try is proof: an earlier one may have committed.
		return fmt.Errorf("transaction %q rolled back: %w", t.id, t.explain(err))
	}
	return fmt.Errorf("transaction %q: %w: %w", t.id, broker.ErrOutcomeUnknown, classify(err))
}

// prepare does all that comes before the commit request.
func (t *txProducer) prepare(ctx context.Context, consumed []broker.Consumed) error {
	if err := t.client.Flush(ctx); err != nil {
		return err
	}
	if failure := t.failure.Load(); failure != nil {
		return *failure
	}
	for _, c := range consumed {
		if err := t.sendOffsets(ctx, c); err != nil {
			return err
		}
	}
	if time.Since(t.began) >= t.timeout {
		return broker.ErrTxTimeout
	}
	return ctx.Err()
}

// Abort implements broker.TxProducer.
func (t *txProducer) Abort(ctx context.Context) error {
	err := t.client.AbortBufferedRecords(ctx)
	if err == nil {
		err = t.end(ctx, kgo.TryAbort)
	}
	if err == nil {
		// After some failures the producer id is renewed on next use. Begin has no deadline for that.
		_, _, err = t.client.ProducerID(ctx)
	}
	if err != nil {
		return fmt.Errorf("roll back transaction %q: %w", t.id, t.explain(err))
	}
	return nil
}

func (t *txProducer) end(ctx context.Context, how kgo.TransactionEndTry) error {
	t.ends.Store(0)
	if t.offsets && !t.sent.Load() {
		// Without a message franz-go believes that no transaction began.
		if err := t.endByHand(ctx, bool(how)); err != nil {
			return err
		}
	}
	return t.client.EndTransaction(ctx, how)
}

func fenced(err error) bool {
	return isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState)
}

// explain tells the two causes apart that the server reports alike.
func (t *txProducer) explain(err error) error {
	switch {
	case !fenced(err) || isAny(err, broker.ErrFenced, broker.ErrTxTimeout):
		return classify(err)
	case time.Since(t.began) >= t.timeout:
		return fmt.Errorf("%w after %v: %w", broker.ErrTxTimeout, t.timeout, err)
	}
	return fmt.Errorf("%w: %w", broker.ErrFenced, err)
}

// certain hides ErrOutcomeUnknown: a message in doubt is not stored once its transaction isn't.
type certain struct{ error }

func (c certain) Is(target error) bool {
	return target != broker.ErrOutcomeUnknown && errors.Is(c.error, target)
}

// Close implements broker.TxProducer.
func (t *txProducer) Close(ctx context.Context) error {
	t.broker.forget(t)
	err := t.close(ctx)
	t.byHand.close(ctx)
	return err
}
