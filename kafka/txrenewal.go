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

// A renewal takes an expired transactional id again, within the transaction that
// finds it expired. The coordinator has then accepted nothing of that transaction,
// so its messages go out again under the new producer id, and the caller sees only
// a delay. A transaction has at most one.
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

// expired is also the answer when the id has expired and another producer has taken it since.
func expired(err error) bool { return errors.Is(err, kerr.InvalidProducerIDMapping) }

// watchHolder looks who holds the id. Once that has expired the coordinator
// can't say, and a producer that was fenced while idle would take it back.
func (t *txProducer) watchHolder() {
	for wait.Sleep(t.life, t.broker.cfg.RefreshInterval) == nil {
		_ = t.clients.Load().refreshHolder(t.life, t.id) // a renewal asks again
	}
}

// renewFor starts the renewal if need be, and reports whether that has taken over the sends.
func (t *txProducer) renewFor(sends ...txSend) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.renewal == nil && t.life.Err() == nil {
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

func (t *txProducer) renew(r *renewal) {
	defer close(r.done)
	ctx, cancel := context.WithTimeout(t.life, t.timeout)
	defer cancel()
	t.gate.Lock()
	t.paused = true
	t.gate.Unlock()

	old := t.clients.Load()
	fresh, err := t.replacement(ctx, old)
	if err == nil {
		t.clients.Store(fresh)
		_ = old.close(ctx) // it has no messages left
		err = fresh.client.BeginTransaction()
	}

	t.gate.Lock()
	defer t.gate.Unlock()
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

// replacement takes the id again, unless another producer has had it.
func (t *txProducer) replacement(ctx context.Context, old *txClients) (*txClients, error) {
	if err := old.flush(ctx); err != nil {
		return nil, err
	}
	err := retry(ctx, func() error { return old.refreshHolder(ctx, t.id) }, func(err error) bool {
		return errors.Is(classify(err), broker.ErrUnavailable)
	})
	id, epoch, _ := old.client.ProducerID(ctx) // its error is that the id has expired
	switch holder := old.holder.Load(); {
	case ctx.Err() != nil:
		return nil, errors.Join(ctx.Err(), err)
	case holder != nil && holder.ProducerID != id:
		return nil, errTakenWhileIdle
	case t.accepted.Load(), time.Since(t.began) >= t.timeout:
		// The server has rolled back what it had accepted, and the rest must not commit without that.
		return nil, fmt.Errorf("%w after %v", broker.ErrTxTimeout, t.timeout)
	case holder != nil && holder.ProducerEpoch > epoch:
		return nil, errTakenWhileIdle
	case err != nil:
		return nil, fmt.Errorf("the id has expired, and the server doesn't say who holds it: %w", err)
	}
	return openTxClients(ctx, t.broker.cfg, t.id, t.timeout)
}

// withLiveID runs step, and again after a renewal. So step must be safe to repeat.
func (t *txProducer) withLiveID(ctx context.Context, step func(*txClients) error) error {
	err := step(t.clients.Load())
	if expired(err) {
		t.renewFor()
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
