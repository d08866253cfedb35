package client

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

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
	return c.playRounds(ctx, transactionsAtOnce, "SELECT nextval('rounds') FROM backlog WHERE NOT too_long", eventsPerRound, p.playRound)
}

// playRound is one transaction. Its number says which orders are open, so the producers share them.
func (p *producer) playRound(ctx context.Context, round int64) error {
	oldest, open := round*eventsPerRound/eventsPerOrder, 1+int64(p.Rate*orderLife.Seconds())/eventsPerOrder
	entries := make([]history.Entry, 1+rand.N(2*eventsPerRound-1))
	for i := range entries {
		entries[i].ID = (p.next + history.ID(p.events.Add(1))).Of(oldest + rand.N(open))
	}
	outcome, err := p.inTransaction(ctx, round%16 == 0, func(tx *sql.Tx) error { return p.place(ctx, tx, entries) })
	p.Record(history.Event{Kind: outcome, Messages: entries})
	return err
}

// place changes the orders, which locks them, and then sends their events.
func (p *producer) place(ctx context.Context, tx *sql.Tx, entries []history.Entry) error {
	statement, orders, ids := appendAll("placed", entries)
	if _, err := tx.ExecContext(ctx, statement, orders, ids); err != nil {
		return err
	}
	for _, e := range entries {
		if err := p.orders.SendIn(ctx, p.box.In(tx), sender.Message{Key: []byte(e.ID.Key()), Value: e.ID.Value()}); err != nil {
			return err
		}
	}
	return nil
}
