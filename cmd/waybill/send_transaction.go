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

// sendInTransaction stores all of the messages or none, and prints the receipts after the commit.
func (s *sendRun) sendInTransaction() error {
	cfg := s.settings.transactions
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
	err = s.cmd.eachMessage(s.app, &s.settings.sender, func(it inputMessage) error {
		to, err := s.senderFor(it.topic)
		if err != nil {
			return err
		}
		origins = append(origins, origin{it.file, it.line})
		count.Add(1)
		return to.SendIn(s.ctx, tx, it.Message)
	})
	err = cmp.Or(err, s.ctx.Err())
	if err == nil {
		// An interrupt can't take a commit back, so wait briefly for its outcome.
		committing, cancel := wait.Outlast(s.ctx, cleanUpTimeout)
		defer cancel()
		err = tx.Commit(committing)
	}
	stopProgress()
	if err != nil {
		return fmt.Errorf("%s: %w", map[broker.Outcome]string{
			broker.NotStored: "nothing is stored", broker.Unknown: "all is stored or nothing",
		}[broker.OutcomeOf(err)], s.withHint(err))
	}
	var out bytes.Buffer
	for i, r := range tx.Receipts() {
		origins[i].appendReceipt(&out, r)
	}
	_, err = out.WriteTo(s.stdout)
	return err
}
