package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// TxConfig is the settings of Transactions. Only ID is required.
type TxConfig struct {
	// ID names this replica: the same after each restart, and unlike any other
	// running replica's. The transactional ids are ID-0, ID-1 and so on.
	ID string
	// Concurrency is how many transactions can be open at once. Default 4.
	Concurrency int
	// Timeout is how long one may stay open before it is rolled back. Readers of
	// its partitions wait that long for one whose process died. Default 1 min.
	Timeout time.Duration
}

// Transactions runs broker transactions from a pool of transactional ids. It is
// safe for concurrent use.
type Transactions struct {
	broker broker.Broker
	cfg    TxConfig
	slots  []*slot
	// idle is first in, first out, and there is one id more than Concurrency. So ids take
	// turns, which matters because Kafka refuses an id for a moment after its last commit.
	idle    chan *slot
	running chan struct{} // a semaphore, with a token for each open transaction

	stopped     context.Context // ends at Close or when fenced; its cause is why no transaction can begin
	stop        context.CancelCauseFunc
	commitCtx   context.Context // for commits and rollbacks; ends when Close can't wait for them any longer
	stopCommits context.CancelFunc
	closeOnce   sync.Once
}

// A slot is one transactional id and its producer. Whoever took it from idle owns it.
type slot struct {
	id       string
	producer broker.TxProducer // nil after a failure
}

// NewTransactions registers the transactional ids, which rolls back whatever an earlier run of this
// replica left open. On a backend without transactions the error is errors.ErrUnsupported.
func NewTransactions(ctx context.Context, b broker.Broker, cfg TxConfig) (*Transactions, error) {
	cfg.Concurrency, cfg.Timeout = cmp.Or(cfg.Concurrency, 4), cmp.Or(cfg.Timeout, time.Minute)
	switch _, supported := broker.As[broker.Transactor](b); {
	case !supported:
		return nil, fmt.Errorf("transactions on this backend: %w; the outbox works on all", errors.ErrUnsupported)
	case cfg.ID == "":
		return nil, errors.New("transactions: no ID")
	case cfg.Concurrency < 0 || cfg.Timeout < 0:
		return nil, errors.New("transactions: a limit or duration is negative")
	}
	ids := cfg.Concurrency + 1
	t := &Transactions{broker: b, cfg: cfg, idle: make(chan *slot, ids), running: make(chan struct{}, cfg.Concurrency)}
	t.stopped, t.stop = context.WithCancelCause(context.Background())
	t.commitCtx, t.stopCommits = context.WithCancel(context.Background())
	var group errgroup.Group
	for i := range ids {
		s := &slot{id: fmt.Sprintf("%s-%d", cfg.ID, i)}
		t.slots = append(t.slots, s)
		t.idle <- s
		group.Go(func() error { return t.connect(ctx, s) })
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(fmt.Errorf("transactions: %w", err), t.Close(ctx))
	}
	return t, nil
}

// connect opens the producer of a slot that has none, which fences any earlier producer with its id.
func (t *Transactions) connect(ctx context.Context, s *slot) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.stopped, cancel)()
	if s.producer == nil {
		transactor, _ := broker.As[broker.Transactor](t.broker)
		s.producer, err = transactor.OpenTxProducer(ctx, s.id, t.cfg.Timeout)
	}
	return err
}

// Begin starts a transaction, and waits if Concurrency are open. ctx covers only
// that. Once one has failed with broker.ErrFenced, so does every Begin.
func (t *Transactions) Begin(ctx context.Context) (*Tx, error) {
	select {
	case t.running <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("begin: %w", ctx.Err())
	case <-t.stopped.Done():
		return nil, fmt.Errorf("begin: %w", context.Cause(t.stopped))
	}
	s := <-t.idle
	err := cmp.Or(context.Cause(t.stopped), ctx.Err())
	if err != nil {
		t.release(s, nil)
		return nil, fmt.Errorf("begin: %w", err)
	}
	err = t.connect(ctx, s)
	if err == nil {
		err = s.producer.Begin()
	}
	if err != nil {
		t.release(s, err)
		return nil, fmt.Errorf("begin: %w", err)
	}
	return newTx(t, s), nil
}

// release returns a slot to the pool. After a failure its producer is closed, and the next Begin opens another.
func (t *Transactions) release(s *slot, failure error) {
	if errors.Is(failure, broker.ErrFenced) {
		t.stop(failure) // taking the id back would only fence the newer replica
	}
	if failure != nil && s.producer != nil {
		s.disconnect()
	}
	t.idle <- s
	<-t.running
}

func (s *slot) disconnect() {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.producer.Close(cancelled) // outside a transaction it holds nothing worth waiting for
	s.producer = nil
}

// Do runs f in a transaction. It commits if f returns nil, and otherwise rolls back.
func (t *Transactions) Do(ctx context.Context, f func(*Tx) error) error {
	tx, err := t.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx) //nolint:errcheck // without a commit nothing is stored, whatever this returns
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Close rolls back the open transactions, and waits for running commits until
// ctx ends. It is idempotent, and leaves the Broker open.
func (t *Transactions) Close(ctx context.Context) (err error) {
	t.closeOnce.Do(func() {
		t.stop(fmt.Errorf("transactions %w", broker.ErrClosed))
		withGrace, cancel := wait.Outlast(ctx, closeGrace)
		defer cancel()
		defer t.stopCommits()
		defer context.AfterFunc(withGrace, t.stopCommits)()
		for range t.cfg.Concurrency { // with every token taken, no transaction is open
			t.running <- struct{}{}
		}
		if t.commitCtx.Err() != nil {
			err = fmt.Errorf("close: a transaction was still open, and the server will end it at its time-out: %w", ctx.Err())
		}
		for _, s := range t.slots {
			if s.producer != nil {
				s.disconnect()
			}
		}
	})
	return err
}
