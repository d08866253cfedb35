package client

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/chaos/history"
)

const (
	// These are averages.
	eventsPerRound = 20
	eventsPerOrder = 10
	// orderLife is how long an order gets events for.
	orderLife = 3 * time.Second
	// transactionsAtOnce, in each producer, make the outbox's rows commit out of the order of their ids.
	transactionsAtOnce = 3
)

func (c *client) openOutbox(ctx context.Context) (*outbox.Outbox, error) {
	return Retry(ctx, func(ctx context.Context) (*outbox.Outbox, error) { return outbox.Open(ctx, c.db, outbox.Config{}) })
}

func (c *client) relay(ctx context.Context) error {
	box, err := c.openOutbox(ctx)
	if err != nil {
		return err
	}
	return box.Relay(ctx, c.broker, outbox.RelayConfig{Takeover: 2 * time.Second})
}

type producer struct {
	*client
	box    *outbox.Outbox
	orders *sender.Sender
	events atomic.Int64
}

func (c *client) produce(ctx context.Context) (err error) {
	runtime.GOMAXPROCS(1) // it only waits for round trips, and more threads would take time from the inboxes
	p := &producer{client: c}
	if p.box, err = c.openOutbox(ctx); err != nil {
		return err
	}
	if p.orders, err = sender.New(c.broker, sender.Config{Topic: c.Orders}); err != nil {
		return err
	}
	defer closeAndLog(p.orders)
	var loops errgroup.Group
	for range transactionsAtOnce {
		loops.Go(func() error {
			for ctx.Err() == nil {
				if err := p.playRound(ctx); err != nil {
					log.Print(err)
					time.Sleep(tick)
				}
			}
			return ctx.Err()
		})
	}
	return loops.Wait()
}

// playRound is one transaction. All producers draw their rounds from one sequence, and a round's number says
// when it is due and which orders are open. So they share the orders, and make up for an outage.
func (p *producer) playRound(ctx context.Context) error {
	var round int64
	switch err := p.db.QueryRowContext(ctx, "SELECT nextval('rounds') FROM backlog WHERE NOT too_long").Scan(&round); {
	case errors.Is(err, sql.ErrNoRows):
		return wait.Sleep(ctx, tick)
	case err != nil:
		return err
	}
	due := p.Start.Add(time.Duration(float64(round*eventsPerRound) / p.Rate * float64(time.Second)))
	if err := wait.Sleep(ctx, time.Until(due)); err != nil {
		return err
	}
	oldest, open := round*eventsPerRound/eventsPerOrder, 1+int64(p.Rate*orderLife.Seconds())/eventsPerOrder
	entries := make([]history.Entry, 1+rand.N(2*eventsPerRound-1))
	for i := range entries {
		entries[i].ID = (p.next + history.ID(p.events.Add(1))).Of(oldest + rand.N(open))
	}
	outcome, err := p.place(ctx, entries, round%16 == 0)
	p.Record(history.Event{Kind: outcome, Messages: entries})
	return err
}

// place changes the orders, which locks them, and then sends their events.
func (p *producer) place(ctx context.Context, entries []history.Entry, rollBack bool) (outcome history.Kind, _ error) {
	tx, err := p.db.BeginTx(ctx, nil)
	if err != nil {
		return history.Failed, err
	}
	statement, orders, ids := appendAll("placed", entries)
	_, err = tx.ExecContext(ctx, statement, orders, ids)
	if err == nil {
		err = p.sendIn(ctx, tx, entries)
	}
	switch {
	case err != nil:
		return history.Failed, errors.Join(err, tx.Rollback())
	case rollBack:
		return history.RolledBack, tx.Rollback()
	}
	if err := tx.Commit(); err != nil {
		return history.Unknown, err
	}
	return history.Done, nil
}

func (p *producer) sendIn(ctx context.Context, tx *sql.Tx, entries []history.Entry) error {
	for _, e := range entries {
		if err := p.orders.SendIn(ctx, p.box.In(tx), sender.Message{Key: []byte(e.ID.Key()), Value: e.ID.Value()}); err != nil {
			return err
		}
	}
	return nil
}
