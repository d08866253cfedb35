// Package inbox applies each message to a SQL database exactly once, and in the order
// of its key. It works on PostgreSQL, MySQL, MariaDB and SQLite, and on every backend.
//
// The handler runs in a transaction that also moves the partition's position, which is
// a row. A message that keeps failing is parked in a table, and later ones of its key
// are held behind it. All others go on.
//
// The package links no SQL driver. Package pgxinbox gives handlers a pgx.Tx.
//
// # Files
//
//	run.go          Run and RunBatch
//	partition.go    the loop that turns one partition's messages into transactions
//	batch.go        one such transaction: what to handle, hold or drop
//	transaction.go  the compare-and-set around it
//	calls.go        the calls of the matcher and the handler in it
//	sizer.go        how many messages share a transaction
//	failure.go      when a message is to blame
//	outage.go       when no message is
//	lookahead.go    telling that from a run of bad messages
//	retrier.go      the loop that finds the parked messages that are due
//	retry.go        one key's retry
//	parked.go       an operator's calls for those
//	stats.go        counts for monitoring
//	tables.go       the tables, with their statements in positions.go, keys.go and ids.go
//
// Tests that need a database are in test/inbox.
package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/matchers"
)

// A Dialect is a kind of database. It is the same type as outbox.Dialect.
type Dialect = sqlstore.Kind

// The dialects.
const (
	PostgreSQL Dialect = sqlstore.PostgreSQL
	SQLite     Dialect = sqlstore.SQLite
	// MySQL is for MariaDB too.
	MySQL Dialect = sqlstore.MySQL
)

// Config says where the inbox is, and how Run works. The zero Config is the table
// waybill_inbox on PostgreSQL. Several Inboxes with different settings can share the tables.
type Config struct {
	// Dialect defaults to PostgreSQL.
	Dialect Dialect
	// Table is taken as it is spelled, case and dots included. Four more tables have this
	// name with _parked, _held, _ids and _state after it. Default "waybill_inbox".
	Table string
	// Schema is where the tables are. By default the connection decides.
	Schema string

	// Matcher, if set, picks the messages to handle. If it fails on a message, that counts
	// as the handler's failure. Args are its arguments.
	Matcher matchers.Matcher
	Args    any

	// Concurrency is how many partitions can have a transaction open at once. A quarter
	// as many more transactions retry parked messages. Default 8, and always 1 on SQLite.
	Concurrency int
	// MaxBatch is how many messages can share a transaction. Default 1,000.
	MaxBatch int
	// Timeout is when a handler's context ends. Its message is then parked. Default 30 s.
	Timeout time.Duration
	// DrainTimeout is how long a running handler may go on at shutdown. Default 10 s.
	DrainTimeout time.Duration

	// Backoff is the time until a parked message's first retry, and doubles up to MaxBackoff.
	// Each pause is shortened at random by up to a fifth. Defaults 1 s and 10 minutes.
	Backoff, MaxBackoff time.Duration
	// NoOutageRule parks whatever fails. By default, a partition waits once nearly every message fails.
	NoOutageRule bool
	// OnParked, if set, is called when a message has been parked, and not again when its retries
	// fail. It may be called from several goroutines.
	OnParked func(Row)

	// KeepIDs is how long a message's outbox id is kept, to drop a relay's repeats. Default 7 days.
	KeepIDs time.Duration

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

func (c Config) withDefaults() (Config, error) {
	c.Table = cmp.Or(c.Table, "waybill_inbox")
	c.Concurrency = cmp.Or(c.Concurrency, 8)
	c.MaxBatch = cmp.Or(c.MaxBatch, 1000)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 10*time.Second)
	c.Backoff = cmp.Or(c.Backoff, time.Second)
	c.MaxBackoff = cmp.Or(c.MaxBackoff, max(10*time.Minute, c.Backoff))
	c.KeepIDs = cmp.Or(c.KeepIDs, 7*24*time.Hour)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case min(c.Concurrency, c.MaxBatch) < 0, min(c.Timeout, c.DrainTimeout, c.Backoff, c.MaxBackoff, c.KeepIDs) < 0:
		return c, errors.New("inbox: a limit or duration is negative")
	case c.Timeout > 24*time.Hour:
		return c, errors.New("inbox: the time-out is longer than a day")
	}
	return c, nil
}

// An Inbox is the inbox's tables in one database, for any number of groups and topics.
// It is safe for concurrent use, and needs no closing.
type Inbox struct {
	cfg       Config
	tables    tables
	store     *sqlstore.Store
	positions positionTable
	keys      keyTable
	ids       idTable
}

// Open checks that the tables exist. With a pgx pool, pass stdlib.OpenDBFromPool(pool).
func Open(ctx context.Context, db *sql.DB, cfg Config) (*Inbox, error) {
	return open(ctx, db, cfg, sqlstore.Open)
}

// Setup is Open, but first creates the tables if they are missing. Any number
// of replicas can call it at once.
func Setup(ctx context.Context, db *sql.DB, cfg Config) (*Inbox, error) {
	return open(ctx, db, cfg, sqlstore.Setup)
}

func open(ctx context.Context, db *sql.DB, cfg Config, openStore func(context.Context, *sql.DB, sqlstore.Layout) (*sqlstore.Store, error)) (*Inbox, error) {
	in, err := describe(cfg)
	if err != nil {
		return nil, err
	}
	if in.store, err = openStore(ctx, db, in.tables.layout()); err != nil {
		return nil, in.wrapError("open", err)
	}
	if in.store.OneWriter() {
		in.cfg.Concurrency = 1
	}
	in.positions, in.keys, in.ids = newPositionTable(in.store, in.tables), newKeyTable(in.store, in.tables), newIDTable(in.store, in.tables)
	return in, nil
}

// describe returns an Inbox that has only its settings and table names.
func describe(cfg Config) (*Inbox, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	n, err := sqlstore.NewNames(cfg.Dialect, cfg.Schema, cfg.Table, "_parked_head")
	if err != nil {
		return nil, fmt.Errorf("inbox: %w", err)
	}
	return &Inbox{cfg: cfg, tables: tables{n, n.Table(""), n.Table("_parked"), n.Table("_held"), n.Table("_ids")}}, nil
}

// wrapError says which inbox and which action an error comes from. It returns nil for nil.
func (in *Inbox) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inbox %q: %s: %w", in.cfg.Table, action, in.tables.names.Explain(err))
}
