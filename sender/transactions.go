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
	// idle is a queue, so ids take turns: an id is slow just after its last commit.
	idle chan *slot
	open chan struct{} // a token for each running transaction

	life    context.Context // its cause is why no transaction can begin
	stop    context.CancelCauseFunc
	cut     context.Context // ends the commits that Close can't wait for
	cutOff  context.CancelFunc
	closing sync.Once
}

// A slot is one transactional id. Whoever took it from idle owns it.
type slot struct {
	id       string
	producer broker.TxProducer // nil after a failure
}

// NewTransactions takes the ids, which rolls back whatever an earlier run of this
// replica left open. On a backend without transactions the error is errors.ErrUnsupported.
func NewTransactions(ctx context.Context, b broker.Broker, cfg TxConfig) (*Transactions, error) {
	cfg.Concurrency, cfg.Timeout = cmp.Or(cfg.Concurrency, 4), cmp.Or(cfg.Timeout, time.Minute)
	switch _, able := broker.As[broker.Transactor](b); {
	case !able:
		return nil, fmt.Errorf("transactions on this backend: %w; the outbox works on all", errors.ErrUnsupported)
	case cfg.ID == "":
		return nil, errors.New("transactions: no ID")
	case cfg.Concurrency < 0 || cfg.Timeout < 0:
		return nil, errors.New("transactions: a limit or duration is negative")
	}
	ids := cfg.Concurrency + 1
	t := &Transactions{broker: b, cfg: cfg, idle: make(chan *slot, ids), open: make(chan struct{}, cfg.Concurrency)}
	t.life, t.stop = context.WithCancelCause(context.Background())
	t.cut, t.cutOff = context.WithCancel(context.Background())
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

func (t *Transactions) connect(ctx context.Context, s *slot) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.life, cancel)()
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
	case t.open <- struct{}{}:
	case <-ctx.Done():
		return nil, fmt.Errorf("begin: %w", ctx.Err())
	case <-t.life.Done():
		return nil, fmt.Errorf("begin: %w", context.Cause(t.life))
	}
	s := <-t.idle
	err := cmp.Or(context.Cause(t.life), ctx.Err())
	if err != nil {
		t.release(s, nil)
		return nil, fmt.Errorf("begin: %w", err)
	}
	if err = t.connect(ctx, s); err == nil {
		err = s.producer.Begin()
	}
	if err != nil {
		t.release(s, err)
		return nil, fmt.Errorf("begin: %w", err)
	}
	return newTx(t, s), nil
}

// release returns a slot to the pool. With a failure, its producer is spent.
func (t *Transactions) release(s *slot, failure error) {
	if errors.Is(failure, broker.ErrFenced) {
		t.stop(failure) // taking the id back would only fence the newer replica
	}
	if failure != nil && s.producer != nil {
		s.disconnect()
	}
	t.idle <- s
	<-t.open
}

func (s *slot) disconnect() {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.producer.Close(now) // outside a transaction it holds nothing worth waiting for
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
	t.closing.Do(func() {
		t.stop(fmt.Errorf("transactions %w", broker.ErrClosed))
		late, cancel := wait.Outlast(ctx, callbackGrace)
		defer cancel()
		defer t.cutOff()
		defer context.AfterFunc(late, t.cutOff)()
		for range t.cfg.Concurrency {
			t.open <- struct{}{}
		}
		if t.cut.Err() != nil {
			err = fmt.Errorf("close: a transaction was cut off, and ends with its time-out: %w", ctx.Err())
		}
		for _, s := range t.slots {
			if s.producer != nil {
				s.disconnect()
			}
		}
	})
	return err
}
