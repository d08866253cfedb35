// Package outbox makes a send part of a SQL transaction, on PostgreSQL, MySQL,
// MariaDB and SQLite. The message becomes a row, which commits or rolls back with the
// rest of the transaction, and a relay takes committed rows to the broker.
//
// The package links no SQL driver and no backend.
//
// # Files
//
// In the order in which a message passes through them:
//
//	tables.go         the tables, which internal/sqlstore creates and upgrades
//	stage.go          the insert in the application's transaction
//	relay.go          the relay's settings and its outer loop
//	target.go         which rows go to which broker
//	lease.go          the leases that elect one replica as leader
//	leader.go         the leader's loop, which polls and sends
//	batch.go          one batch of rows, divided among the targets
//	refusals.go       finding the row that the broker refuses, and parking it
//	report.go         what OnAttempt is told
//	exactly_once.go   publishing in broker transactions
//	at_least_once.go  publishing without them
//	batch_record.go   recovery from a crash during a broker transaction's commit
//	batch_places.go   where in the log a batch was written
//	batch_search.go   the search for a batch in doubt
//	doubt.go          an operator's calls for a batch in doubt
//	parked.go         an operator's calls for parked rows
//	stats.go          counts for monitoring
//
// Tests that need a database are in test/outbox.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A Dialect is a kind of database.
type Dialect = sqlstore.Kind

// The dialects.
const (
	PostgreSQL Dialect = sqlstore.PostgreSQL
	SQLite     Dialect = sqlstore.SQLite
	// MySQL is for MariaDB too.
	MySQL Dialect = sqlstore.MySQL
)

// Config says where the outbox is. The zero Config is the table waybill_outbox on PostgreSQL.
type Config struct {
	// Dialect defaults to PostgreSQL.
	Dialect Dialect
	// Table is taken as it is spelled, case and dots included. Three more tables have
	// this name with _held, _state and _relays after it. Default "waybill_outbox".
	Table string
	// Schema is PostgreSQL's schema or MySQL's database. By default the connection decides.
	Schema string
	// MaxMessageBytes is the size above which a send is refused, with
	// broker.ErrTooLarge. The limit of the sender's Broker holds too. If neither
	// is known, it is 1 MiB.
	MaxMessageBytes int
}

func (c Config) table() string { return cmp.Or(c.Table, "waybill_outbox") }

// An Outbox is the outbox's tables in one database. The application sends through In or
// InPgx, and runs Relay. An Outbox is safe for concurrent use, and needs no closing.
type Outbox struct {
	cfg    Config
	tables tables
	store  *sqlstore.Store
	queue  *sqlstore.Queue[payload]
	leases leaseTable
	// batches has the batch that each leader is committing.
	batches batchTable

	wakeups        sync.Map               // maps a destination to the channel that wakes its relay in this process
	unnamedCluster atomic.Pointer[string] // the cluster that rows without a destination are for
}

// Open checks that the tables exist, and upgrades those of an earlier release. With
// a pgx pool, pass stdlib.OpenDBFromPool(pool).
func Open(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	return open(ctx, db, cfg, sqlstore.Open)
}

// Setup is Open, but first creates the tables if they are missing. Any number
// of replicas can call it at once.
func Setup(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	return open(ctx, db, cfg, sqlstore.Setup)
}

func open(ctx context.Context, db *sql.DB, cfg Config, openStore func(context.Context, *sql.DB, sqlstore.Layout) (*sqlstore.Store, error)) (*Outbox, error) {
	if cfg.MaxMessageBytes < 0 {
		return nil, errors.New("outbox: the size limit is negative")
	}
	t, err := newTables(cfg)
	if err != nil {
		return nil, err
	}
	o := &Outbox{cfg: cfg, tables: t}
	o.store, err = openStore(ctx, db, t.layout())
	if err != nil {
		return nil, o.wrapError("open", err)
	}
	o.queue = t.newQueue(o.store)
	o.leases = newLeaseTable(o.store, t)
	o.batches = newBatchTable(o.store, t)
	return o, nil
}

// wrapError says which outbox and which action an error comes from. It returns nil for nil.
func (o *Outbox) wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox %q: %s: %w", o.cfg.table(), action, o.explain(err))
}

func (o *Outbox) explain(err error) error { return o.tables.names.Explain(err) }
