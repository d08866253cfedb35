// Package outbox makes a send part of a SQL transaction, on PostgreSQL and
// SQLite. The message becomes a row, which commits or rolls back with the rest
// of the transaction, and a relay takes committed rows to the broker.
//
// The package links no SQL driver and no backend.
package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
)

// Config says where the outbox is. The zero Config is the table waybill_outbox on PostgreSQL.
type Config struct {
	// Dialect defaults to PostgreSQL.
	Dialect Dialect
	// Table is taken as it is spelled, case and dots included. Three more tables have
	// this name with _held, _state and _relays after it. Default "waybill_outbox".
	Table string
	// Schema is for PostgreSQL. By default the search path decides.
	Schema string
	// MaxMessageBytes is the size above which a send is refused, with
	// broker.ErrTooLarge. The limit of the sender's Broker holds too. If neither
	// is known, it is 1 MiB.
	MaxMessageBytes int
}

// An Outbox is safe for concurrent use. It needs no closing.
type Outbox struct {
	db   *sql.DB
	cfg  Config
	sql  *statements
	name string // random, and the same for all who open these tables

	listeners sync.Map               // of destinations to the channel that wakes their relay in this process
	unnamed   atomic.Pointer[string] // the cluster that rows without a destination are for
}

// Open checks that the tables exist, and upgrades those of an earlier release. With
// a pgx pool, pass stdlib.OpenDBFromPool(pool).
func Open(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	return open(ctx, db, cfg, false)
}

// Setup is Open, but first creates the tables if they are missing. Any number
// of replicas can call it at once.
func Setup(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	return open(ctx, db, cfg, true)
}

func open(ctx context.Context, db *sql.DB, cfg Config, create bool) (*Outbox, error) {
	if cfg.MaxMessageBytes < 0 {
		return nil, errors.New("outbox: the size limit is negative")
	}
	s, err := newStatements(cfg)
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	o := &Outbox{db: db, cfg: cfg, sql: s}
	if err := o.checkDatabase(ctx); err != nil {
		return nil, o.failed("open", err)
	}
	if err := o.prepareTables(ctx, create); err != nil {
		return nil, o.failed("open", err)
	}
	return o, nil
}

// checkDatabase catches the wrong dialect, and a SQLite on which the relay's
// writes would make the application's fail.
func (o *Outbox) checkDatabase(ctx context.Context) error {
	if err := o.db.PingContext(ctx); err != nil {
		return err
	}
	var waits bool
	switch err := o.db.QueryRowContext(ctx, o.sql.waitsForLocks).Scan(&waits); {
	case behindPooler(err):
		return err
	case err != nil:
		return fmt.Errorf("the database doesn't answer as %s does, so check Config.Dialect: %w", o.sql.product, err)
	}
	if !waits && o.db.Stats().MaxOpenConnections != 1 {
		return errors.New("SQLite has no busy timeout, so the relay and the application would fail each other's writes: " +
			"set one in the data source name, such as _pragma=busy_timeout(10000)")
	}
	return nil
}

// failed says where an error comes from. It leaves nil as it is.
func (o *Outbox) failed(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox %q: %s: %w", o.sql.table, action, explainPooler(err))
}

// plainText reports whether both databases store s as it is in a text column.
func plainText(s string) bool { return s == asPlainText(s) }

func asPlainText(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}
