package sender_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func openPool(t *testing.T, b broker.Broker, cfg sender.TxConfig) *sender.Transactions {
	t.Helper()
	if cfg.ID == "" {
		cfg.ID = testbed.Name()
	}
	return testbed.Closing(t, expect.Must(sender.NewTransactions(expect.Context(t), b, cfg))(t))
}

// begin starts a transaction with one message for each value.
func begin(t *testing.T, pool *sender.Transactions, s *sender.Sender, values ...string) *sender.Tx {
	t.Helper()
	tx := expect.Must(pool.Begin(expect.Context(t)))(t)
	for _, value := range values {
		expect.OK(t, s.SendIn(expect.Context(t), tx, text(value)))
	}
	return tx
}

// expectValues waits for the markers, which the server writes after it has answered.
func expectValues(t *testing.T, read func() []broker.Message, want ...string) {
	t.Helper()
	expect.Eventually(t, "the messages are visible", func() bool { return len(read()) >= len(want) })
	expect.Equal(t, testbed.Values(read()), want)
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t))
	orders, readOrders := open(t, b, 1, sender.Config{Transactional: true, Key: "k"})
	audit, readAudit := open(t, b, 1, sender.Config{})
	pool := openPool(t, b, sender.TxConfig{Concurrency: 1})

	a := begin(t, pool, orders, "A")
	expect.OK(t, audit.SendIn(ctx, a, text("audit A")))
	expect.OK(t, a.Rollback(ctx))
	expect.Says(t, a.Commit(ctx), "rolled back")
	expect.Says(t, orders.SendIn(ctx, a, text("late")), "rolled back")

	tx := begin(t, pool, orders, "B1", "B2")
	expect.OK(t, audit.SendIn(ctx, tx, text("audit B")))
	expect.Equal(t, len(readOrders()), 0)
	expect.OK(t, tx.Commit(ctx))
	expect.OK(t, tx.Rollback(ctx))
	expectValues(t, readOrders, "B1", "B2")
	expectValues(t, readAudit, "audit B")
	receipts := tx.Receipts()
	expect.Equal(t, []any{len(receipts), receipts[1].Offset, string(receipts[1].Key), len(a.Receipts())}, []any{3, readOrders()[1].Offset, "k", 0})

	expect.OK(t, begin(t, pool, orders).Commit(ctx))
	expect.Is(t, pool.Do(ctx, func(tx *sender.Tx) error { return errors.Join(orders.SendIn(ctx, tx, text("C")), context.Canceled) }), context.Canceled)
	expect.OK(t, pool.Do(ctx, func(tx *sender.Tx) error { return orders.SendIn(ctx, tx, text("D")) }))
	expectValues(t, readOrders, "B1", "B2", "D")
}

func TestATransactionalSenderNeedsItsParent(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	s, read := open(t, testbed.Open(t, url), 1, sender.Config{Transactional: true})
	_, err := s.Send(ctx, text("a"))
	expect.Is(t, err, sender.ErrNoParent)
	_, err = s.SendBatch(ctx, []sender.Message{text("a")})
	expect.Is(t, err, sender.ErrNoParent)
	expect.Is(t, s.SendAsync(ctx, text("a"), nil), sender.ErrNoParent)
	expect.Is(t, s.SendIn(ctx, nil, text("a")), sender.ErrNoParent)
	expect.Says(t, s.SendIn(ctx, begin(t, openPool(t, testbed.Open(t, url), sender.TxConfig{}), s), text("a")), "another Broker")
	expect.Equal(t, len(read()), 0)

	_, err = sender.NewTransactions(ctx, answering(nil), sender.TxConfig{ID: "a"})
	expect.Is(t, err, errors.ErrUnsupported)
}

func TestOneRefusedMessageRollsBackTheRest(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t))
	s, read := open(t, b, 1, sender.Config{})
	pool := openPool(t, b, sender.TxConfig{Concurrency: 1})
	for range 3 { // so that each id is used again after a failure
		tx := begin(t, pool, s, "a")
		expect.Is(t, s.SendIn(ctx, tx, sender.Message{Value: make([]byte, 2<<20)}), broker.ErrTooLarge)
		err := tx.Commit(ctx)
		expect.Is(t, err, broker.ErrTooLarge)
		expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
	}
	expect.OK(t, begin(t, pool, s, "b").Commit(ctx))
	expectValues(t, read, "b")
}

func TestConcurrentTransactionsStayApart(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t))
	s, read := open(t, b, 2, sender.Config{})
	pool, undo := openPool(t, b, sender.TxConfig{Concurrency: 3}), errors.New("undo")
	var workers sync.WaitGroup
	for _, key := range testbed.Numbers(0, 6) {
		workers.Go(func() {
			for i, value := range testbed.Numbers(0, 10) {
				want := []error{nil, undo}[i%2]
				err := pool.Do(ctx, func(tx *sender.Tx) error {
					return errors.Join(s.SendIn(ctx, tx, sender.Message{Key: []byte(key), Value: []byte(value)}), want)
				})
				if !errors.Is(err, want) {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	expect.Eventually(t, "all are visible", func() bool { return len(read()) >= 30 })
	byKey := map[string]string{}
	for _, m := range read() {
		byKey[string(m.Key)] += string(m.Value)
	}
	for _, key := range testbed.Numbers(0, 6) {
		expect.Equal(t, byKey[key], "02468")
	}
}

func TestAReplicaWithTheSameIDFencesTheOlderOne(t *testing.T) {
	t.Parallel()
	ctx, b, cfg := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t)), sender.TxConfig{ID: testbed.Name(), Concurrency: 1}
	s, read := open(t, b, 1, sender.Config{})
	older := openPool(t, b, cfg)
	tx := begin(t, older, s, "older")
	newer := openPool(t, b, cfg)

	err := tx.Commit(ctx)
	expect.Is(t, err, broker.ErrFenced)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
	_, err = older.Begin(ctx)
	expect.Is(t, err, broker.ErrFenced)
	expect.OK(t, begin(t, newer, s, "newer").Commit(ctx))
	expectValues(t, read, "newer")
}

func TestATransactionThatOutlivesItsTimeoutIsRolledBack(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t))
	s, read := open(t, b, 1, sender.Config{})
	pool := openPool(t, b, sender.TxConfig{Concurrency: 1, Timeout: 3 * time.Second})
	forgotten := begin(t, pool, s, "forgotten")
	expect.OK(t, begin(t, pool, s, "next").Commit(ctx)) // it waits for the other's place
	expect.Is(t, forgotten.Commit(ctx), broker.ErrTxTimeout)
	expectValues(t, read, "next")
}

func TestACommitCutShortIsUnknownAndNeverFailed(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	b, network := testbed.FaultyKafka(t, testbed.KafkaURL(t))
	s, read := open(t, b, 1, sender.Config{})
	pool := openPool(t, b, sender.TxConfig{})

	tx := begin(t, pool, s, "withheld")
	network.Withhold()
	expect.KeepsDeadline(t, 200*time.Millisecond, func(ctx context.Context) { expect.Is(t, tx.Commit(ctx), broker.ErrOutcomeUnknown) })
	network.Heal()
	expect.OK(t, tx.Commit(ctx))

	// A context that has ended before the commit starts it no more.
	tx = begin(t, pool, s, "never")
	expect.Equal(t, broker.OutcomeOf(tx.Commit(expect.Within(t, 0))), broker.NotStored)
	expect.OK(t, begin(t, pool, s, "last").Commit(ctx))
	expectValues(t, read, "withheld", "last")
}

func TestCloseRollsBackWhatIsOpen(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), testbed.Open(t, testbed.KafkaURL(t))
	s, read := open(t, b, 1, sender.Config{})
	pool := openPool(t, b, sender.TxConfig{})
	tx := begin(t, pool, s, "open")
	expect.OK(t, pool.Close(ctx))
	expect.Is(t, tx.Commit(ctx), broker.ErrClosed)
	_, err := pool.Begin(ctx)
	expect.Is(t, err, broker.ErrClosed)
	expect.Must(s.Send(ctx, text("plain")))(t)
	expectValues(t, read, "plain")
}
