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

// A txProducer holds one transactional id.
type txProducer struct {
	broker  *Broker
	id      string
	timeout time.Duration
	clients atomic.Pointer[txClients] // replaced when the id has expired

	life       context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	// gate keeps new messages from overtaking those that a renewal sends again.
	gate   sync.RWMutex
	paused bool

	// The rest is about the current transaction.
	mu       sync.Mutex
	renewal  *renewal
	began    time.Time
	sent     atomic.Uint64
	accepted atomic.Bool           // whether the server has taken a message or a group
	failure  atomic.Pointer[error] // of the first message that wasn't stored
	offsets  bool                  // whether the server may hold offsets
}

// OpenTxProducer implements broker.Transactor.
func (b *Broker) OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (broker.TxProducer, error) {
	clients, err := openTxClients(ctx, b.cfg, id, timeout)
	if err != nil {
		return nil, fmt.Errorf("transactional id %q: %w", id, err)
	}
	t := &txProducer{broker: b, id: id, timeout: timeout}
	t.clients.Store(clients)
	t.life, t.stop = context.WithCancel(context.Background())
	t.background.Go(t.watchHolder)
	if err := b.adopt(t); err != nil {
		return nil, errors.Join(fmt.Errorf("transactional id %q: %w", id, err), t.Close(ctx))
	}
	return t, nil
}

// Begin implements broker.TxProducer.
func (t *txProducer) Begin() error {
	t.mu.Lock()
	t.began, t.offsets, t.renewal = time.Now(), false, nil
	t.mu.Unlock()
	t.sent.Store(0)
	t.accepted.Store(false)
	t.failure.Store(nil)
	return t.explain(t.clients.Load().client.BeginTransaction())
}

// Produce implements broker.TxProducer.
func (t *txProducer) Produce(m *broker.Message, route broker.Route, done func(error)) {
	t.gate.RLock()
	defer t.gate.RUnlock()
	s := txSend{t.sent.Add(1), m, route, done}
	if !t.paused || !t.renewFor(s) {
		t.send(s)
	}
}

func (t *txProducer) send(s txSend) {
	t.clients.Load().produce(s.message, s.route, func(err error) {
		// The embedded broker's answer to a message with an expired id is "invalid state".
		stale := expired(err) || errors.Is(err, kerr.InvalidTxnState) && !t.accepted.Load()
		if !stale || !t.renewFor(s) {
			t.finish(s, err)
		}
	})
}

func (t *txProducer) finish(s txSend, err error) {
	if err == nil {
		t.accepted.Store(true)
	} else {
		err = t.explain(err)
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
	case c.ends.Load() > 1:
		// Only the answer to a first try is proof: an earlier one may have committed.
	case expired(err):
		return t.rollBack(ctx, err)
	case fenced(err), isAny(err, kerr.TransactionalIDAuthorizationFailed):
		return fmt.Errorf("transaction %q rolled back: %w", t.id, t.explain(err))
	}
	return fmt.Errorf("transaction %q: %w: %w", t.id, broker.ErrOutcomeUnknown, classify(err))
}

// prepare does all that comes before the commit request.
func (t *txProducer) prepare(ctx context.Context, consumed []broker.Consumed) error {
	if err := t.withLiveID(ctx, func(c *txClients) error { return c.flush(ctx) }); err != nil {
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

// rollBack ends a commit that can't succeed. If it fails too, the time-out or the id's next holder rolls back.
func (t *txProducer) rollBack(ctx context.Context, cause error) error {
	if expired(cause) {
		t.renewFor() // it finds out who holds the id
	}
	if err := t.abort(ctx); errors.Is(err, errTakenWhileIdle) || err != nil && expired(cause) {
		cause = err
	}
	return fmt.Errorf("transaction %q rolled back: %w", t.id, t.explain(cause))
}

// Abort implements broker.TxProducer.
func (t *txProducer) Abort(ctx context.Context) error {
	if err := t.abort(ctx); err != nil {
		return fmt.Errorf("roll back transaction %q: %w", t.id, t.explain(err))
	}
	return nil
}

func (t *txProducer) abort(ctx context.Context) error {
	err := t.withLiveID(ctx, func(c *txClients) error { return c.abort(ctx) })
	if err == nil {
		err = t.withLiveID(ctx, func(c *txClients) error { return t.end(ctx, c, kgo.TryAbort) })
	}
	if err == nil {
		// After some failures the producer id is renewed on next use. Begin has no deadline for that.
		_, _, err = t.clients.Load().client.ProducerID(ctx)
	}
	return err
}

func (t *txProducer) end(ctx context.Context, c *txClients, how kgo.TransactionEndTry) error {
	c.ends.Store(0)
	if t.offsets && t.sent.Load() == 0 {
		// Without a message franz-go believes that no transaction began.
		if err := t.endByHand(ctx, c, bool(how)); err != nil {
			return err
		}
		t.offsets = false
	}
	return c.client.EndTransaction(ctx, how)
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

// Close implements broker.TxProducer.
func (t *txProducer) Close(ctx context.Context) error {
	t.broker.forget(t)
	t.mu.Lock() // so that no renewal starts after the wait
	t.stop()
	t.mu.Unlock()
	t.background.Wait()
	return t.clients.Load().close(ctx)
}
