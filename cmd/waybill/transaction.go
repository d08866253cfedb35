package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

// inTransaction stores all of the messages or none, and prints the receipts after the commit.
func (s *shipment) inTransaction() error {
	cfg := s.plan.transactions
	// A run has an id of its own, so that it fences neither another run nor the application.
	cfg.ID, cfg.Concurrency = cmp.Or(cfg.ID, "waybill")+"-send-"+rand.Text()[:10], 1
	cfg.Timeout = cmp.Or(cfg.Timeout, min(s.cmd.Timeout, 15*time.Minute)) // the most that a default server allows
	pool, err := request(s.ctx, func(ctx context.Context) (*sender.Transactions, error) {
		return sender.NewTransactions(ctx, s.broker, cfg)
	})
	if err != nil {
		return err
	}
	defer s.cleanUp(pool.Close) //nolint:errcheck // it only rolls back, and the outcome is known by then
	tx, err := pool.Begin(s.ctx)
	if err != nil {
		return err
	}
	var origins []origin
	count, stopProgress := s.progress(false)
	err = s.cmd.eachMessage(s.app, &s.plan.sender, func(it inputMessage) error {
		to, err := s.senderFor(it.topic)
		if err != nil {
			return err
		}
		origins = append(origins, origin{it.file, it.line})
		count.Add(1)
		return to.SendIn(s.ctx, tx, it.Message)
	})
	if err = cmp.Or(err, s.ctx.Err()); err == nil {
		// An interrupt can't take a commit back, so it gets a moment to learn its outcome.
		late, cancel := wait.Outlast(s.ctx, cleanUpTimeout)
		defer cancel()
		err = tx.Commit(late)
	}
	stopProgress()
	if err != nil {
		return fmt.Errorf("%s: %w", map[broker.Outcome]string{
			broker.NotStored: "nothing is stored", broker.Unknown: "all is stored or nothing",
		}[broker.OutcomeOf(err)], s.hint(err))
	}
	var out bytes.Buffer
	for i, r := range tx.Receipts() {
		origins[i].appendReceipt(&out, r)
	}
	_, err = out.WriteTo(s.stdout)
	return err
}
