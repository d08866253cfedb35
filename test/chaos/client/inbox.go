package client

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/consumer/inbox/pgxinbox"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// HandlerTimeout is the inboxes'. One that is frozen keeps its rows locked for 5 s more.
const HandlerTimeout = 3 * time.Second

var inboxConfig = inbox.Config{Timeout: HandlerTimeout, Backoff: 5 * tick, MaxBackoff: 2 * time.Second}

func (c *client) runInbox(ctx context.Context) error {
	in, err := Retry(ctx, func(ctx context.Context) (*inbox.Inbox, error) { return inbox.Open(ctx, c.db, inboxConfig) })
	if err != nil {
		return err
	}
	orders, err := c.openConsumer(ctx, consumer.Config{Partition: c.Partition, CommitInterval: c.CommitInterval})
	if err != nil {
		return err
	}
	if c.Role == BatchInbox {
		return in.RunBatch(ctx, orders, pgxinbox.BatchHandler(applyBatch))
	}
	return in.Run(ctx, orders, apply)
}

// The handlers append whatever they get, and fail only after that, so that a missing rollback shows too.
func apply(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
	entries := history.Entries(d.Message)
	for _, e := range entries {
		if _, err := tx.ExecContext(ctx, `INSERT INTO applied AS t VALUES ($1, ARRAY[$2::bigint])`+orAppend, e.ID.Order(), int64(e.ID)); err != nil {
			return err
		}
	}
	return failUnlessMended(entries, queryRowIn(ctx, tx))
}

func applyBatch(ctx context.Context, tx pgx.Tx, batch []consumer.Delivery) error {
	var entries []history.Entry
	for _, d := range batch {
		entries = append(entries, history.Entries(d.Message)...)
	}
	statement, orders, ids := appendAll("applied", entries)
	if _, err := tx.Exec(ctx, statement, orders, ids); err != nil {
		return err
	}
	return failUnlessMended(entries, func(query string, order int64) row { return tx.QueryRow(ctx, query, order) })
}

type row interface{ Scan(...any) error }

type rowQuery func(query string, order int64) row

func queryRowIn(ctx context.Context, tx *sql.Tx) rowQuery {
	return func(query string, order int64) row { return tx.QueryRowContext(ctx, query, order) }
}

var errTroubled = errors.New("failed on purpose")

// failUnlessMended fails for half the events of one order in a hundred. The other half would
// succeed, and so overtake if they weren't held.
func failUnlessMended(entries []history.Entry, queryRow rowQuery) error {
	for _, e := range entries {
		order := e.ID.Order()
		if order%100 != order/100%100 || e.ID%2 == 0 {
			continue
		}
		if err := failOnPurpose(order, order/100, queryRow); err != nil {
			return err
		}
	}
	return nil
}

// failOnPurpose fails in one of three ways, until the order is mended.
func failOnPurpose(order, way int64, queryRow rowQuery) error {
	query, failure := "SELECT count(*) FROM mended WHERE order_no = $1", errTroubled
	switch way % 3 {
	case 1: // an error of the database, which aborts the transaction
		query = "SELECT 1 / count(*) FROM mended WHERE order_no = $1"
	case 2: // it takes an operator's Retry
		failure = consumer.Permanent(failure)
	}
	var mended int
	if err := queryRow(query, order).Scan(&mended); err != nil || mended > 0 {
		return err
	}
	return failure
}

// An idHider takes the outbox's id off the events of one order in oneIn. The inbox drops a
// message whose id it knows, which would cover up for a position that is wrong.
type idHider struct {
	broker.Wrapper
	oneIn byte
}

func (b idHider) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := b.Broker.Subscribe(ctx, sub)
	if err != nil {
		return nil, err
	}
	return idHidingReader{broker.ReaderWrapper{Reader: r}, b.oneIn}, nil
}

type idHidingReader struct {
	broker.ReaderWrapper
	oneIn byte
}

func (r idHidingReader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	fetched, err := r.Reader.Fetch(ctx, wait)
	for _, chunk := range fetched.Chunks {
		for i, m := range chunk.Messages {
			if len(m.Key) > 0 && m.Key[len(m.Key)-1]%r.oneIn == 0 {
				chunk.Messages[i].Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h broker.Header) bool { return h.Key == outbox.IDHeader })
			}
		}
	}
	return fetched, err
}
