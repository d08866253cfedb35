package sqlstore

import (
	"context"
	"database/sql"
	"time"
)

// A Kind is a kind of database. The components export it as their type Dialect.
type Kind int

// The kinds of database.
const (
	PostgreSQL Kind = iota
	SQLite
	MySQL
)

var dialects = map[Kind]Dialect{PostgreSQL: postgres{}, SQLite: sqlite{}, MySQL: mysql{}}

// A Dialect does the things that differ between kinds of database. No other code asks
// which database it is on.
//
// To add a database:
//
//  1. Write a file like sqlite.go, and let the compiler list the missing methods. Embed
//     standardSQL only if the database has double-quoted names and partial indexes.
//  2. Check that it takes each component's column constraints, such as a default on text.
//     createTable and addColumn can translate those that it doesn't.
//  3. Add a Kind and an entry in the map dialects, and export the Kind from the outbox and the inbox.
//  4. Add it to test/databases. The test of the tables in test/outbox needs its tables
//     in testdata, and a query for its catalog.
type Dialect interface {
	connectionOps
	sharedOps
	schemaOps
	// queueOps returns the operations on one Queue's table.
	queueOps(q *queueTables) queueOps
	// explain adds the likely cause and the fix to an error, if it knows them.
	explain(err error) error
}

// connectionOps is the part of a Dialect that runs statements.
type connectionOps interface {
	// checkDatabase returns an error if db is another kind of database, or has settings that won't work.
	checkDatabase(ctx context.Context, db *sql.DB) error
	// checkDurable returns ErrNotDurable if a crash can undo a Write, whatever configure does.
	checkDurable(tx Tx) error
	// isolation is the level at which each statement in a Write sees what earlier Writes committed.
	isolation() sql.IsolationLevel
	// configure is called first in each of the Store's own transactions.
	configure(tx Tx, readOnly bool) error
	// endWrite is called after each that isn't read-only, a Shared too, and before conn goes back to its pool.
	endWrite(ctx context.Context, conn *sql.Conn)
	// bind converts a statement's ? placeholders to the database's own. It leaves quoted text alone.
	bind(query string) Statement
	// whereIn limits a statement, which has no WHERE yet, to the rows whose integer column
	// is in a JSONList. The list is one more ? argument. The caller may add "AND ...".
	whereIn(l *Layout, statement, column string) string
	// pairs is a table for a FROM clause, with the integer columns a and b. Its rows are
	// in one ? argument, as JSON: [[1,2],[3,4]].
	pairs() string
	// size is an expression for the length of a SizedBytes column.
	size(column string) string
	// insertRows returns the statement that inserts rows, which are a VALUES list or a query.
	insertRows(i Insert, rows string) string
	// clock is an expression for the database's time, in milliseconds since 1970.
	clock() string
	// versionLocker returns a function that locks the state table's one row until the
	// transaction ends, and returns the row's version.
	versionLocker(state string) func(Tx) (int, error)
}

// sharedOps is the part of a Dialect for a Shared transaction, in which the application's
// statements run too. Its settings must not change how those run, or outlast the transaction.
type sharedOps interface {
	// beginShared is called first. It calls forceIndexes, and has the server give up after maxIdle
	// on a silent client or a statement that waits, so that a frozen replica's locks are freed.
	beginShared(tx Tx, maxIdle time.Duration) error
	// forceIndexes turns on or off what keeps the planner from scanning a table that it takes to be small.
	forceIndexes(tx Tx, on bool) error
	// isConflict reports whether err, which a statement of tx has just returned, is a deadlock or the
	// like, so that the same transaction may succeed next time. tx hasn't been rolled back yet.
	isConflict(tx Tx, err error) bool
}

// schemaOps is the part of a Dialect that creates and upgrades tables. Table and index
// names come quoted. DDL is returned as text, since users can also run it by hand.
type schemaOps interface {
	// quote returns name as an identifier.
	quote(name string) string
	// checkSchema returns an error if tables can't be put in a schema of this name.
	checkSchema(name string) error
	// hasTables reports whether a Layout's creation, which ends with the state table, is complete.
	hasTables(tx Tx, state string) (bool, error)

	createTable(t CreateTable) string
	createIndex(i CreateIndex) string
	addColumn(c AddColumn) string
	// insertState returns the statement that gives the state table its row, with a random name.
	insertState(state string, version int) string
	// lockTables returns the statements that keep all others out of the tables during an upgrade.
	// They must give up soon, with an error that isLockTimeout knows.
	lockTables(tables []string) []string
	isLockTimeout(err error) bool

	// changeSchema takes a lock that keeps other replicas from changing the schema's tables, calls plan,
	// and runs the statements that plan returns. plan sees what the lock's last holder did.
	// A database whose DDL commits must hold the lock past those commits, and must pass over
	// statements that an interrupted call has already run. The version is always written last.
	changeSchema(tx Tx, schema string, plan func() (statements []string, err error)) error
}

// queueOps is the statements that run for each row or batch of a Queue. A dialect
// writes them itself, because their speed depends on the query plan.
type queueOps interface {
	// insert adds a row with the database's time in created. The values are the ordering
	// key, the destination and the payload.
	insert(ctx context.Context, tx AppTx, values []any) error
	// poll runs the query for the next batch of the destinations in a JSONList, as Tx.ForEachRow
	// does. queueTables.batchQuery has the columns. Only an insertWatcher gets a watermark.
	poll(tx Tx, destinations string, from *watermark, dest []any, f func()) error
}

// An insertWatcher is the queueOps of a database whose polls are slowed by deleted rows.
// It lets a Poller keep a watermark, and so skip those rows.
type insertWatcher interface {
	// watchInserts reads the last id first, and the open transactions after that.
	watchInserts(tx Tx) (insertState, error)
}
