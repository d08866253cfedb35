package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// sqlite is the Dialect of SQLite.
type sqlite struct{ standardSQL }

// sqliteNow is the time in milliseconds since 1970.
const sqliteNow = `CAST((julianday('now') - 2440587.5) * 86400000 AS integer)`

func (sqlite) checkDatabase(ctx context.Context, db *sql.DB) error {
	var waitsForLocks bool
	if err := db.QueryRowContext(ctx, `SELECT timeout > 0 FROM pragma_busy_timeout`).Scan(&waitsForLocks); err != nil {
		return wrongDialect("SQLite", err)
	}
	if !waitsForLocks && db.Stats().MaxOpenConnections != 1 {
		return errors.New("SQLite has no busy timeout, so Waybill and the application would fail each other's writes: " +
			"set one in the data source name, such as _pragma=busy_timeout(10000)")
	}
	return nil
}

func (sqlite) isolation() sql.IsolationLevel { return sql.LevelDefault }
func (sqlite) checkDurable(Tx) error         { return nil }
func (sqlite) configure(Tx, bool) error      { return nil }
func (sqlite) bind(query string) Statement   { return Statement(query) }
func (sqlite) explain(err error) error       { return err }

func (sqlite) beginShared(Tx, time.Duration) error { return nil }
func (sqlite) endWrite(context.Context, *sql.Conn) {}
func (sqlite) forceIndexes(Tx, bool) error         { return nil }

// isConflict is never true, since a shared transaction has the only write lock from its first statement on.
func (sqlite) isConflict(Tx, error) bool { return false }

func (sqlite) pairs() string {
	return `(SELECT json_extract(value, '$[0]') AS a, json_extract(value, '$[1]') AS b FROM json_each(?)) AS pairs`
}

func (sqlite) whereIn(_ *Layout, statement, column string) string {
	return statement + " WHERE " + column + " IN (SELECT value FROM json_each(?))"
}

func (sqlite) insertRows(i Insert, rows string) string {
	if i.Replace {
		return "REPLACE" + i.into() + rows
	}
	return "INSERT OR IGNORE" + i.into() + rows
}

func (sqlite) clock() string { return sqliteNow }

// versionLocker uses an update that changes nothing, since SQLite has no FOR UPDATE.
func (sqlite) versionLocker(state string) func(Tx) (int, error) {
	return intQuery(Statement(`UPDATE ` + state + ` SET name = name RETURNING version`))
}

func (sqlite) checkSchema(string) error {
	return fmt.Errorf("a schema on SQLite: %w", errors.ErrUnsupported)
}

func (sqlite) hasTables(tx Tx, state string) (exists bool, err error) {
	err = tx.QueryRow(`SELECT count(*) > 0 FROM sqlite_master WHERE '"' || replace(name, '"', '""') || '"' = ? COLLATE NOCASE`, state).Scan(&exists)
	return exists, err
}

var sqliteTypes = typeNames{
	SerialKey:   "INTEGER PRIMARY KEY AUTOINCREMENT", // without AUTOINCREMENT, the ids of deleted rows are used again
	Bytes:       "blob",
	SizedBytes:  "blob",
	IndexedText: "text",
}

func (sqlite) createTable(t CreateTable) string { return sqliteTypes.createTable(t) }
func (sqlite) addColumn(c AddColumn) string     { return sqliteTypes.addColumn(c) }

func (sqlite) insertState(state string, version int) string {
	return fmt.Sprintf("INSERT INTO %s (version, name) VALUES (%d, lower(hex(randomblob(16))))", state, version)
}

// lockTables has nothing to do, because a writer locks the whole database.
func (sqlite) lockTables([]string) []string { return nil }
func (sqlite) isLockTimeout(error) bool     { return false }

func (sqlite) changeSchema(tx Tx, _ string, plan func() ([]string, error)) error {
	// database/sql has no other way to begin with the write lock. The transaction has done nothing yet.
	return changeSchemaInTx(tx, `COMMIT; BEGIN IMMEDIATE`, plan)
}

type sqliteQueue struct{ insertRow, nextBatch Statement }

func (d sqlite) queueOps(q *queueTables) queueOps {
	heads := fmt.Sprintf(`SELECT p.id, length(%[1]s) AS size FROM json_each(?1) AS names CROSS JOIN %[2]s AS p
		WHERE p.id IN (SELECT id FROM %[2]s WHERE destination = names.value ORDER BY id LIMIT %[3]d)`, q.SizeColumn, q.Pending, q.BatchRows)
	return &sqliteQueue{
		insertRow: d.bind(q.insertStatement(sqliteNow)),
		nextBatch: q.batchQuery(heads, `IN (SELECT * FROM (SELECT value FROM json_each(?1)))`),
	}
}

func (q *sqliteQueue) insert(ctx context.Context, tx AppTx, values []any) error {
	return tx.Exec(ctx, q.insertRow, values...)
}

func (q *sqliteQueue) poll(tx Tx, destinations string, _ *watermark, dest []any, f func()) error {
	return tx.ForEachRow(dest, f, q.nextBatch, destinations)
}
