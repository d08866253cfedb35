package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A renewal opens an expired transactional id again. A server forgets an id that has been idle, and the next
// transaction finds that out. The coordinator has accepted nothing of that transaction, so its messages are
// sent again under a new producer id, and the caller sees only a delay. A transaction has at most one renewal.
type renewal struct {
	done    chan struct{}
	err     error
	waiting []txSend // the messages to send again
	over    bool
}

// A txSend is one call of Produce.
type txSend struct {
	number  uint64
	message *broker.Message
	route   broker.Route
	done    func(error)
}

var errTakenWhileIdle = fmt.Errorf("%w while this one was idle", broker.ErrFenced)

// idExpired reports whether the coordinator no longer knows our producer id. Another producer may have taken
// the transactional id since.
func idExpired(err error) bool { return errors.Is(err, kerr.InvalidProducerIDMapping) }

// watchOwner keeps asking who has the transactional id. After it expires the coordinator can't say, and
// without the last answer a producer that was fenced while idle would take the id back.
func (t *txProducer) watchOwner() {
	for wait.Sleep(t.ctx, t.broker.cfg.RefreshInterval) == nil {
		_ = t.clients.Load().refreshOwner(t.ctx, t.id) // a renewal asks again
	}
}

// startRenewal starts this transaction's renewal unless it has one. It reports whether the renewal has taken
// over the sends, which it can't once it is over.
func (t *txProducer) startRenewal(sends ...txSend) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.renewal == nil && t.ctx.Err() == nil {
		r := &renewal{done: make(chan struct{})}
		t.renewal = r
		t.background.Go(func() { t.renew(r) })
	}
	if t.renewal == nil || t.renewal.over {
		return false
	}
	t.renewal.waiting = append(t.renewal.waiting, sends...)
	return true
}

// renew replaces the clients, and then sends the waiting messages again in their order, or fails them.
func (t *txProducer) renew(r *renewal) {
	defer close(r.done)
	ctx, cancel := context.WithTimeout(t.ctx, t.timeout)
	defer cancel()
	t.sendLock.Lock()
	t.paused = true
	t.sendLock.Unlock()

	old := t.clients.Load()
	fresh, err := t.reopen(ctx, old)
	if err == nil {
		t.clients.Store(fresh)
		_ = old.close(ctx) // it has no messages left
		err = fresh.client.BeginTransaction()
	}

	t.sendLock.Lock()
	defer t.sendLock.Unlock()
	t.paused = false
	t.mu.Lock()
	waiting := r.waiting
	r.waiting, r.over, r.err = nil, true, err
	t.mu.Unlock()
	slices.SortFunc(waiting, func(a, b txSend) int { return cmp.Compare(a.number, b.number) })
	for _, s := range waiting {
		if err == nil {
			t.send(s)
		} else {
			t.finish(s, err)
		}
	}
}

// reopen opens the id again, unless another producer has had it or the transaction can no longer commit.
func (t *txProducer) reopen(ctx context.Context, old *txClients) (*txClients, error) {
	if err := old.flush(ctx); err != nil {
		return nil, err
	}
	err := retryCoordinator(ctx, func() error { return old.refreshOwner(ctx, t.id) }, func(err error) bool {
		return errors.Is(classify(err), broker.ErrUnavailable)
	})
	id, epoch, _ := old.client.ProducerID(ctx) // its error is that the id has expired
	switch owner := old.owner.Load(); {
	case ctx.Err() != nil:
		return nil, errors.Join(ctx.Err(), err)
	case owner != nil && owner.ProducerID != id:
		return nil, errTakenWhileIdle
	case t.accepted.Load(), time.Since(t.began) >= t.timeout:
		// The server has rolled back what it had accepted, and the rest must not commit without that.
		return nil, fmt.Errorf("%w after %v", broker.ErrTxTimeout, t.timeout)
	case owner != nil && owner.ProducerEpoch > epoch:
		return nil, errTakenWhileIdle
	case err != nil:
		return nil, fmt.Errorf("the id has expired, and the server doesn't say who holds it: %w", err)
	}
	return openTxClients(ctx, t.broker.cfg, t.id, t.timeout)
}

// withRenewal runs step. If the transaction has a renewal by then, it waits for that and runs step again, so
// step must be safe to repeat.
func (t *txProducer) withRenewal(ctx context.Context, step func(*txClients) error) error {
	err := step(t.clients.Load())
	if idExpired(err) {
		t.startRenewal()
	}
	t.mu.Lock()
	r := t.renewal
	t.mu.Unlock()
	if r == nil {
		return err
	}
	if _, late := wait.For(ctx, r.done); late != nil {
		return late
	}
	if r.err != nil {
		return r.err
	}
	// The messages may have been sent again after step, even if it had the new clients.
	return step(t.clients.Load())
}
