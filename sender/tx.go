package sender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Tx is one broker transaction. Any senders on its Broker can share it, from
// any goroutines. Readers see all of its messages and offsets, or none.
type Tx struct {
	pool    *Transactions
	slot    *slot
	limiter limiter
	cancel  context.CancelFunc // ends the time-out
	ended   chan struct{}      // closed once err is final

	mu       sync.Mutex
	endCause error // why nothing can be added: errCommitted, errRolledBack or a failure; nil while open
	messages []*stagedMessage
	consumed []broker.Consumed
	onEnd    []func(error) // tell the sources the result
	err      error         // the result of the commit or rollback
}

// A stagedMessage is the transaction's copy of a message. Its value and headers are
// dropped once the broker has answered, and the rest is kept for Receipts.
type stagedMessage struct {
	broker.Message
	partition int32
	tooLarge  tooLargeCatcher
}

var (
	errCommitted  = errors.New("the transaction has been committed")
	errRolledBack = errors.New("the transaction has been rolled back")
)

func newTx(pool *Transactions, s *slot) *Tx {
	open, cancel := context.WithTimeoutCause(pool.stopped, pool.cfg.Timeout, broker.ErrTxTimeout)
	tx := &Tx{pool: pool, slot: s, cancel: cancel, ended: make(chan struct{})}
	tx.limiter = newLimiter(open, defaultQueuedMessages, defaultQueuedBytes)
	// A forgotten transaction must not keep its id, or hold up readers.
	context.AfterFunc(open, func() { tx.end(context.Cause(open)) })
	return tx
}

// Stage implements Parent.
func (tx *Tx) Stage(ctx context.Context, m *broker.Message, route broker.Route) error {
	permit, err := tx.limiter.acquire(ctx, m.Size())
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if err != nil || tx.endCause != nil {
		if err == nil {
			tx.limiter.release(permit)
		}
		return cmp.Or(tx.endCause, err)
	}
	s := &stagedMessage{Message: *m}
	buf := make(buffer, 0, m.Size())
	s.Key, s.Value, s.Headers = bytes.Clone(m.Key), buf.copy(m.Value), buf.copyHeaders(nil, m.Headers)
	if route.Partition != nil {
		s.partition, route.Partition = *route.Partition, &s.partition
	}
	tx.messages = append(tx.messages, s)
	tx.slot.producer.Produce(&s.Message, route, func(err error) { // Commit reports a failure
		s.Value, s.Headers = nil, nil
		s.tooLarge.catch(err)
		tx.limiter.release(permit)
	})
	return s.tooLarge.collect()
}

// Lend is Stage for many messages, without copies and without waiting. Until the transaction has ended, the
// messages and their bytes are the broker's. A commit sets their Partition and Offset, and Receipts leaves them out.
func (tx *Tx) Lend(messages []broker.Message, route broker.Route) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.endCause != nil {
		return tx.endCause
	}
	for i := range messages {
		tx.slot.producer.Produce(&messages[i], route, func(error) {}) // Commit reports a failure
	}
	return nil
}

// A Source is consumed messages whose offsets a transaction can store. A
// *consumer.Batch is one.
type Source interface {
	// Enlist returns the offsets, and a function to call once with the result of
	// the transaction, in which nil is a commit.
	Enlist() (consumed broker.Consumed, ended func(error), err error)
}

// Consume makes the source's offsets part of the transaction, also of one without messages.
func (tx *Tx) Consume(source Source) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.endCause != nil {
		return fmt.Errorf("consume: %w", tx.endCause)
	}
	consumed, ended, err := source.Enlist()
	if err != nil {
		return fmt.Errorf("consume: %w", err)
	}
	tx.consumed, tx.onEnd = append(tx.consumed, consumed), append(tx.onEnd, ended)
	return nil
}

// Commit stores the transaction, and broker.OutcomeOf tells from its error how
// that went. If ctx ends once the commit is under way, the outcome is unknown:
// the commit goes on, and calling Commit again waits for its result.
func (tx *Tx) Commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		tx.end(err)
	} else {
		tx.end(errCommitted)
	}
	_, waitErr := wait.For(ctx, tx.ended)
	tx.mu.Lock()
	defer tx.mu.Unlock()
	switch {
	case !errors.Is(tx.endCause, errCommitted):
		return fmt.Errorf("commit: nothing is stored: %w", tx.endCause)
	case waitErr != nil:
		return fmt.Errorf("commit: %w", errNoAnswer(ctx))
	case tx.err != nil:
		return fmt.Errorf("commit: %w", tx.err)
	}
	return nil
}

// Rollback discards the transaction. After Commit it does nothing, so it can be
// deferred. If ctx ends first, the rollback goes on.
func (tx *Tx) Rollback(ctx context.Context) error {
	if !tx.end(errRolledBack) {
		return nil
	}
	if _, err := wait.For(ctx, tx.ended); err != nil {
		return fmt.Errorf("roll back: %w", err)
	}
	return tx.err
}

// Receipts returns where the messages are stored, in the order sent. It is nil
// unless Commit has succeeded.
func (tx *Tx) Receipts() []Receipt {
	select {
	case <-tx.ended:
	default:
		return nil
	}
	if tx.err != nil || !errors.Is(tx.endCause, errCommitted) {
		return nil
	}
	receipts := make([]Receipt, len(tx.messages))
	for i, m := range tx.messages {
		receipts[i] = Receipt{m.Topic, m.Partition, m.Offset, m.Time, m.Key}
	}
	return receipts
}

// end starts the commit or the rollback, unless one has begun. That has its own goroutine,
// because a caller who gives up must not leave the transaction open on the server.
func (tx *Tx) end(cause error) (first bool) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.endCause != nil {
		return false
	}
	tx.endCause = cause
	tx.cancel()
	go tx.commitOrAbort(cause)
	return true
}

func (tx *Tx) commitOrAbort(cause error) {
	ctx, cancel := context.WithTimeout(tx.pool.commitCtx, tx.pool.cfg.Timeout+5*time.Second)
	defer cancel()
	var err error
	if errors.Is(cause, errCommitted) {
		err = tx.slot.producer.Commit(ctx, tx.consumed...)
		cause = err
	} else {
		err = tx.slot.producer.Abort(ctx)
	}
	for _, ended := range tx.onEnd {
		ended(cause)
	}
	tx.pool.release(tx.slot, err)
	tx.mu.Lock()
	tx.err = err
	tx.mu.Unlock()
	close(tx.ended)
}
