package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
)

var _ broker.Transactor = (*Broker)(nil)

// A txProducer is the broker.TxProducer for one transactional id. Package sender calls Begin, Produce, and
// Commit or Abort, for one transaction at a time.
type txProducer struct {
	broker  *Broker
	id      string
	timeout time.Duration
	clients atomic.Pointer[txClients] // replaced when the id has expired

	ctx        context.Context // ends with Close
	stop       context.CancelFunc
	background sync.WaitGroup

	// sendLock and paused keep new messages from overtaking those that a renewal sends again.
	sendLock sync.RWMutex
	paused   bool

	// The rest is about the current transaction.
	mu         sync.Mutex
	renewal    *renewal
	began      time.Time
	sent       atomic.Uint64
	accepted   atomic.Bool           // whether the server has taken a message or a group
	failure    atomic.Pointer[error] // of the first message that wasn't stored
	hasOffsets bool                  // whether the server may have offsets of this transaction
}

// OpenTxProducer implements broker.Transactor.
func (b *Broker) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	clients, err := openTxClients(ctx, b.cfg, id, timeout)
	if err != nil {
		return nil, fmt.Errorf("transactional id %q: %w", id, err)
	}
	t := &txProducer{broker: b, id: id, timeout: timeout}
	t.clients.Store(clients)
	t.ctx, t.stop = context.WithCancel(context.Background())
	t.background.Go(t.watchOwner)
	if err := b.register(t); err != nil {
		return nil, errors.Join(fmt.Errorf("transactional id %q: %w", id, err), t.Close(ctx))
	}
	return t, nil
}

// Begin implements broker.TxProducer.
func (t *txProducer) Begin() error {
	t.mu.Lock()
	t.began, t.hasOffsets, t.renewal = time.Now(), false, nil
	t.mu.Unlock()
	t.sent.Store(0)
	t.accepted.Store(false)
	t.failure.Store(nil)
	return t.classifyTx(t.clients.Load().client.BeginTransaction())
}

// Produce implements broker.TxProducer.
func (t *txProducer) Produce(m *broker.Message, route broker.Route, done func(error)) {
	t.sendLock.RLock()
	defer t.sendLock.RUnlock()
	s := txSend{t.sent.Add(1), m, route, done}
	if !t.paused || !t.startRenewal(s) {
		t.send(s)
	}
}

// send produces the message. If the id turns out to have expired, a renewal takes the message over.
func (t *txProducer) send(s txSend) {
	t.clients.Load().produce(s.message, s.route, func(err error) {
		// The embedded broker's answer to a message with an expired id is "invalid state".
		stale := idExpired(err) || errors.Is(err, kerr.InvalidTxnState) && !t.accepted.Load()
		if !stale || !t.startRenewal(s) {
			t.finish(s, err)
		}
	})
}

func (t *txProducer) finish(s txSend, err error) {
	if err == nil {
		t.accepted.Store(true)
	} else {
		err = t.classifyTx(err)
		t.failure.CompareAndSwap(nil, new(err))
	}
	s.done(err)
}

// Commit implements broker.TxProducer.
func (t *txProducer) Commit(ctx context.Context, consumed ...broker.Consumed) error {
	if err := t.prepare(ctx, consumed); err != nil {
		return t.rollBack(ctx, err)
	}
	c := t.clients.Load()
	err := t.end(ctx, c, kgo.TryCommit)
	switch {
	case err == nil:
		return nil
	case isAny(err, kerr.OperationNotAttempted, kerr.TransactionAbortable):
		_, _, cause := c.client.ProducerID(ctx)
		return t.rollBack(ctx, cmp.Or(cause, err))
	case c.endTxnRequests.Load() > 1:
	// The request was retried. An earlier try may have committed, so this error proves nothing.
	case idExpired(err):
		return t.rollBack(ctx, err)
	case fenced(err), isAny(err, kerr.TransactionalIDAuthorizationFailed):
		return fmt.Errorf("transaction %q rolled back: %w", t.id, t.classifyTx(err))
	}
	return fmt.Errorf("transaction %q: %w: %w", t.id, broker.ErrOutcomeUnknown, classify(err))
}

// prepare waits for the messages and sends the offsets. An error means that the transaction can't commit.
func (t *txProducer) prepare(ctx context.Context, consumed []broker.Consumed) error {
	if err := t.withRenewal(ctx, func(c *txClients) error { return c.flush(ctx) }); err != nil {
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

// rollBack aborts a transaction that can't commit, and returns Commit's error. If the abort fails too, the
// server rolls back at the time-out, or when the id is next opened.
func (t *txProducer) rollBack(ctx context.Context, cause error) error {
	if idExpired(cause) {
		t.startRenewal() // which finds out whether another producer has the id
	}
	if err := t.abort(ctx); errors.Is(err, errTakenWhileIdle) || err != nil && idExpired(cause) {
		cause = err
	}
	return fmt.Errorf("transaction %q rolled back: %w", t.id, t.classifyTx(cause))
}

// Abort implements broker.TxProducer.
func (t *txProducer) Abort(ctx context.Context) error {
	if err := t.abort(ctx); err != nil {
		return fmt.Errorf("roll back transaction %q: %w", t.id, t.classifyTx(err))
	}
	return nil
}

func (t *txProducer) abort(ctx context.Context) error {
	err := t.withRenewal(ctx, func(c *txClients) error { return c.abort(ctx) })
	if err == nil {
		err = t.withRenewal(ctx, func(c *txClients) error { return t.end(ctx, c, kgo.TryAbort) })
	}
	if err == nil {
		// After some failures franz-go gets a new producer id on its next use. Do that now, since Begin has no
		// deadline.
		_, _, err = t.clients.Load().client.ProducerID(ctx)
	}
	return err
}

func (t *txProducer) end(ctx context.Context, c *txClients, how kgo.TransactionEndTry) error {
	c.endTxnRequests.Store(0)
	if t.hasOffsets && t.sent.Load() == 0 {
		// Without a message franz-go believes that no transaction began, and would send no EndTxn.
		if err := t.endWithoutMessages(ctx, c, bool(how)); err != nil {
			return err
		}
		t.hasOffsets = false
	}
	return c.client.EndTransaction(ctx, how)
}

func fenced(err error) bool {
	return isAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState)
}

// classifyTx is classify for a transaction. The server reports fencing and a time-out with the same codes, so
// the transaction's age decides which it was.
func (t *txProducer) classifyTx(err error) error {
	switch {
	case !fenced(err) || isAny(err, broker.ErrFenced, broker.ErrTxTimeout):
		return classify(err)
	case time.Since(t.began) >= t.timeout:
		return fmt.Errorf("%w after %v: %w", broker.ErrTxTimeout, t.timeout, err)
	}
	return fmt.Errorf("%w: %w", broker.ErrFenced, err)
}

// Close implements broker.TxProducer.
func (t *txProducer) Close(ctx context.Context) error {
	t.broker.unregister(t)
	t.mu.Lock() // so that no renewal starts after the wait
	t.stop()
	t.mu.Unlock()
	t.background.Wait()
	return t.clients.Load().close(ctx)
}
