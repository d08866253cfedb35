package client

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// TxTimeout is short enough for a pause to outlast it.
const TxTimeout = 5 * time.Second

func (c *client) openPool(ctx context.Context) (*sender.Transactions, error) {
	return sender.NewTransactions(ctx, c.broker, sender.TxConfig{ID: c.Name, Concurrency: 1, Timeout: TxTimeout})
}

// transact commits what stage adds, or one time in eight rolls it back.
func (c *client) transact(ctx context.Context, pool *sender.Transactions, stage func(*sender.Tx) error) ([]sender.Receipt, error) {
	tx, err := pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	err = stage(tx)
	if err == nil && c.round%8 == 3 {
		time.Sleep(tick / 2) // for the messages to reach the log
		err = errRollback
	}
	if err != nil {
		if err := tx.Rollback(ctx); err != nil {
			log.Print(err)
		}
		return nil, err
	}
	commitCtx, cancel := c.sometimesShortContext(ctx)
	defer cancel()
	err = tx.Commit(commitCtx)
	if broker.OutcomeOf(err) == broker.Unknown {
		// Only transactions that don't overlap keep their order.
		err = tx.Commit(ctx)
	}
	return tx.Receipts(), err
}

// onlyFenced returns the one failure that a pool doesn't outlast. No two clients share an ID, so none should meet it.
func onlyFenced(err error) error {
	if errors.Is(err, broker.ErrFenced) {
		return err
	}
	return nil
}

func (c *client) sendTransactions(ctx context.Context) error {
	pool, err := Retry(ctx, c.openPool)
	if err != nil {
		return err
	}
	defer closeAndLog(pool)
	return c.sendAtRate(ctx, func(s Sender, entries []history.Entry) error {
		messages := s.begin(entries, true)
		receipts, err := c.transact(ctx, pool, func(tx *sender.Tx) error {
			for _, m := range messages {
				if err := s.SendIn(ctx, tx, m); err != nil {
					return err
				}
			}
			return nil
		})
		s.end(entries, receipts, err)
		return onlyFenced(err)
	})
}

// copyOrders records nothing: the copies are its record.
func (c *client) copyOrders(ctx context.Context) error {
	copies, err := sender.New(c.broker, sender.Config{Topic: c.Copies, Transactional: true})
	if err != nil {
		return err
	}
	pool, err := Retry(ctx, c.openPool)
	if err != nil {
		return err
	}
	defer closeAndLog(pool)
	copyBatch := func(batch *consumer.Batch) error {
		_, err := c.transact(ctx, pool, func(tx *sender.Tx) error {
			for _, m := range batch.Messages {
				if err := copies.SendIn(ctx, tx, sender.Message{Key: m.Key, Value: m.Value, Partition: &m.Partition}); err != nil {
					return err
				}
			}
			return tx.Consume(batch)
		})
		c.round++
		if err != nil && !errors.Is(err, errRollback) {
			log.Print(err)
		}
		return errors.Join(onlyFenced(err), wait.Sleep(ctx, tick))
	}
	for {
		err := c.eachBatch(ctx, consumer.Config{Commit: consumer.Transactional}, copyBatch)
		if !errors.Is(err, broker.ErrOutcomeUnknown) { // after which only a new consumer can go on
			return err
		}
	}
}
