// Package sqlstore is the SQL layer for the components that keep tables in the
// application's database, such as the outbox. It imports no driver.
//
// A component picks [Names] for its tables, describes them in a [Layout], and calls
// [Open]. It writes its own statements in the SQL that all databases share, with ? for
// each argument. Whatever differs between databases is an operation of a [Dialect].
//
//	store.go       Store, and the transactions that it begins
//	tx.go          Tx for those, and AppTx for the application's
//	rows.go        inserting and locking many rows at once
//	shared.go      a transaction in which the application's handler runs too
//	message.go     how a message is stored
//	names.go       table names
//	layout.go      descriptions of tables and migrations, and their DDL
//	migrate.go     creating and upgrading tables
//	queue.go       a table of rows that wait to be processed
//	poller.go      reading that table in batches
//	watermark.go   the id from which a poll may start
//	parked.go      rows that failed, and the rows that they hold back
//	parked_list.go reading those rows
//	inspect.go     looking at tables without opening them
//	dialect.go     what a database must supply
//	standard.go    standard SQL that dialects share
//	postgres.go    the PostgreSQL dialect
//	sqlite.go      the SQLite dialect
//	mysql*.go      the dialect of MySQL and MariaDB
//
// Tests that need a database are in test/sqlstore.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// A Store is one component's tables in one database. It is safe for concurrent use,
// and needs no closing.
type Store struct {
	db      *sql.DB
	dialect Dialect
	layout  Layout
	id      string

	lockVersion func(Tx) (version int, err error)
}

// Open checks that the tables exist, and upgrades those of an older version.
// Any number of replicas can call it at once.
func Open(ctx context.Context, db *sql.DB, layout Layout) (*Store, error) {
	return open(ctx, db, layout, false)
}

// Setup is Open, but first creates the tables if they are missing.
func Setup(ctx context.Context, db *sql.DB, layout Layout) (*Store, error) {
	return open(ctx, db, layout, true)
}

func open(ctx context.Context, db *sql.DB, layout Layout, create bool) (*Store, error) {
	d := layout.Names.dialect
	s := &Store{db: db, dialect: d, layout: layout, lockVersion: d.versionLocker(layout.State.Name)}
	if err := db.PingContext(ctx); err != nil {
		return nil, err
	}
	if err := d.checkDatabase(ctx, db); err != nil {
		return nil, err
	}
	if err := s.ensureTables(ctx, create); err != nil {
		return nil, err
	}
	if err := s.ensureVersion(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// ID is a random name that the tables got when they were created. All replicas see the same.
func (s *Store) ID() string { return s.id }

// A Statement is SQL with its dialect's placeholders.
type Statement string

// Statement converts SQL that has a ? for each argument. Call it once, and keep the result.
func (s *Store) Statement(query string) Statement { return s.dialect.bind(query) }

// WhereIn is Statement for the rows whose integer column is in a JSONList. query has no
// WHERE yet, the list is one more argument, and rest follows that condition. query ends with its
// one table and perhaps "AS alias", or is an UPDATE with no arguments. An index must have the column.
func (s *Store) WhereIn(query, column, rest string) Statement {
	return s.Statement(s.dialect.whereIn(&s.layout, query, column) + rest)
}

// Pairs returns a table for a FROM clause, with the integer columns a and b. Its rows are
// one argument, a JSONList of pairs.
func (s *Store) Pairs() string { return s.dialect.pairs() }

// Size returns an expression for the length of a SizedBytes column.
func (s *Store) Size(column string) string { return s.dialect.size(column) }

// Read runs f in a read-only transaction. It takes no lock and doesn't check the version.
func (s *Store) Read(ctx context.Context, f func(Tx) error) error {
	return s.transact(ctx, true, f)
}

// Write commits what f does. Only one Write on these tables runs at a time, across all
// replicas, so f can read a row and then change it. If the tables have been upgraded
// since Open, it returns ErrVersion and doesn't call f.
func (s *Store) Write(ctx context.Context, f func(Tx) error) error {
	return s.transact(ctx, false, func(tx Tx) error {
		// The lock comes first, because SQLite doesn't wait for one once a transaction has read.
		version, err := s.lockVersion(tx)
		if err != nil {
			return err
		}
		if err := s.layout.checkVersion(version); err != nil {
			return err
		}
		return f(tx)
	})
}

// ErrNotDurable is the error of CheckDurable.
var ErrNotDurable = errors.New("a crash of the database can undo its commits")

// CheckDurable returns ErrNotDurable, with the setting at fault, if a crash can undo a Write.
func (s *Store) CheckDurable(ctx context.Context) error { return s.Read(ctx, s.dialect.checkDurable) }

func (s *Store) transact(ctx context.Context, readOnly bool, f func(Tx) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() // it waits for a rollback that the end of ctx began, so no lock outlives the call
	sqlTx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: s.dialect.isolation(), ReadOnly: readOnly})
	if err != nil {
		return err
	}
	if !readOnly {
		defer s.dialect.endWrite(ctx, conn)
	}
	defer func() { _ = sqlTx.Rollback() }() // after Commit it does nothing
	tx := Tx{ctx, sqlTx}
	if err := s.dialect.configure(tx, readOnly); err != nil {
		return err
	}
	if err := f(tx); err != nil {
		return err
	}
	return sqlTx.Commit()
}

// Clock returns an expression for what Now returns.
func (s *Store) Clock() string { return s.dialect.clock() }

// Now returns the database's time, in milliseconds since 1970. Stored times use this
// clock, because those of the replicas may differ.
func (s *Store) Now(tx Tx) (now int64, _ error) {
	if err := tx.QueryRow(Statement(`SELECT ` + s.Clock())).Scan(&now); err != nil {
		return 0, fmt.Errorf("read the database's clock: %w", err)
	}
	return now, nil
}
