package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/sender/outbox"
)

var errNotFound = errors.New("no such order")

// Every statement here means the same to PostgreSQL and SQLite.
const schema = `
CREATE TABLE IF NOT EXISTS adapter_orders (
	order_no  TEXT PRIMARY KEY,
	document  BYTEA NOT NULL,
	state     TEXT NOT NULL DEFAULT 'awaiting',
	ship_date TEXT NOT NULL DEFAULT '',
	reason    TEXT NOT NULL DEFAULT ''
)`

// A store is the orders' table, and the outbox and the waits beside it.
type store struct {
	*sql.DB
	outbox *outbox.Outbox
	waits  *durable.Waits
}

func openStore(ctx context.Context, cfg config) (*store, error) {
	driver, source, dialect, connections := "pgx", cfg.database, outbox.PostgreSQL, 16
	if source == "" {
		source = filepath.Join(cfg.data, "orders.db") + "?_pragma=journal_mode(wal)&_pragma=busy_timeout(10000)"
		driver, dialect, connections = "sqlite", outbox.SQLite, 1
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	s := &store{DB: db}
	if s.outbox, err = outbox.Setup(ctx, db, outbox.Config{Dialect: dialect}); err == nil {
		s.waits, err = durable.Setup(ctx, db, durable.Config{
			Dialect: dialect, Group: "adapter-" + cfg.statusTopic,
			Topics: map[string]await.Key{cfg.statusTopic: await.ByXPath("/OrderStatus/@OrderNo", nil)},
			// An answer stands alone, and an order whose answer was deleted unread is escalated.
			AcceptGap: true,
		})
	}
	if err == nil {
		_, err = db.ExecContext(ctx, schema)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// insert adds the order, unless its number is taken.
func insert(ctx context.Context, tx *sql.Tx, o order) (added bool, err error) {
	err = tx.QueryRowContext(ctx, `INSERT INTO adapter_orders (order_no, document) VALUES ($1, $2)
		ON CONFLICT DO NOTHING RETURNING true`, o.No, o.document).Scan(&added)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return added, err
}

func (s *store) get(ctx context.Context, no string) (order, error) {
	o := order{No: no}
	err := s.QueryRowContext(ctx, `SELECT document, state, ship_date, reason FROM adapter_orders WHERE order_no = $1`, no).
		Scan(&o.document, &o.State, &o.ShipDate, &o.Reason)
	if errors.Is(err, sql.ErrNoRows) {
		err = errNotFound
	}
	return o, err
}

func setOutcome(ctx context.Context, tx *sql.Tx, no string, o outcome) error {
	_, err := tx.ExecContext(ctx, `UPDATE adapter_orders SET state = $1, ship_date = $2, reason = $3 WHERE order_no = $4`,
		o.State, o.ShipDate, o.Reason, no)
	return err
}

func (s *store) transact(ctx context.Context, work func(*sql.Tx) error) error {
	tx, err := s.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // after a commit it does nothing
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
