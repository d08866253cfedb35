package sqlstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// mysql is the Dialect of MySQL 8.0.13 and MariaDB 10.6, and later. What it sends means the same on
// both, in every sql_mode, and whatever character set the connection or the database has.
type mysql struct{}

// mysqlNow is the time in milliseconds since 1970. unix_timestamp(now()) is an hour off when the clocks go back.
const mysqlNow = `(timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(3)) DIV 1000)`

func (d mysql) checkDatabase(ctx context.Context, db *sql.DB) error {
	if err := db.QueryRowContext(ctx, `SELECT @@version FROM `+d.pairs(), "[[1,2]]").Scan(new(string)); err != nil {
		return wrongDialect("MySQL 8 or MariaDB 10.6", err)
	}
	return nil
}

// checkDurable can only look, since a session can't change these settings for itself.
func (mysql) checkDurable(tx Tx) error {
	var flushes, hasBinlog, syncsBinlog int
	if err := tx.QueryRow(`SELECT @@innodb_flush_log_at_trx_commit, @@log_bin, @@sync_binlog`).Scan(&flushes, &hasBinlog, &syncsBinlog); err != nil {
		return err
	}
	switch {
	case flushes != 1 && flushes != 3: // 3 is MariaDB's, and flushes twice
		return fmt.Errorf("%w: innodb_flush_log_at_trx_commit is %d, and must be 1", ErrNotDurable, flushes)
	case hasBinlog == 1 && syncsBinlog != 1: // recovery rolls back what the binary log lacks
		return fmt.Errorf("%w: sync_binlog is %d, and must be 1", ErrNotDurable, syncsBinlog)
	}
	return nil
}

// isolation also keeps the Store from locking gaps, in which the application's inserts would wait.
func (mysql) isolation() sql.IsolationLevel { return sql.LevelReadCommitted }

func (mysql) bind(query string) Statement { return Statement(query) }
func (mysql) explain(err error) error     { return err }

func (d mysql) configure(tx Tx, readOnly bool) error {
	if readOnly {
		return nil
	}
	return d.changeSession(tx, 10*time.Second, "")
}

// beginShared also limits waits for locks. The server goes on with one after its client has given up.
func (d mysql) beginShared(tx Tx, maxIdle time.Duration) error {
	return d.changeSession(tx, maxIdle, `, innodb_lock_wait_timeout = CAST(least(@@innodb_lock_wait_timeout, %[1]d) AS UNSIGNED),
		lock_wait_timeout = CAST(least(@@lock_wait_timeout, %[1]d) AS UNSIGNED)`)
}

// changeSession is needed since there are no settings for one transaction. A deadlock or DDL
// ends the transaction, and with autocommit each later statement would then commit by itself.
func (mysql) changeSession(tx Tx, maxIdle time.Duration, more string) error {
	const longestWait = 24 * 24 * time.Hour // on Windows
	return tx.Exec(Statement(fmt.Sprintf(`SET @waybill_autocommit = @@autocommit, @waybill_wait = @@wait_timeout, @waybill_lock_wait = @@lock_wait_timeout,
		@waybill_row_wait = @@innodb_lock_wait_timeout, autocommit = 0, wait_timeout = %[1]d`+more, min(maxIdle, longestWait)/time.Second+1)))
}

// endWrite closes the connection if it can't put the settings back. It must not outlast ctx:
// the rollback that the end of ctx began may still be to come, and turning autocommit on commits.
func (mysql) endWrite(ctx context.Context, conn *sql.Conn) {
	_, err := conn.ExecContext(ctx, `SET autocommit = @waybill_autocommit, wait_timeout = @waybill_wait,
		lock_wait_timeout = @waybill_lock_wait, innodb_lock_wait_timeout = @waybill_row_wait`)
	if err != nil {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // this is how database/sql is told
	}
}

// forceIndexes has nothing to do, because the statements name their indexes.
func (mysql) forceIndexes(Tx, bool) error { return nil }

// The error codes of MySQL and MariaDB.
const (
	mysqlRowChanged      = 1020 // MariaDB's serialization failure
	mysqlTableExists     = 1050
	mysqlColumnExists    = 1060
	mysqlIndexExists     = 1061
	mysqlNothingToDrop   = 1091
	mysqlNoSuchTable     = 1146
	mysqlLockWaitTimeout = 1205
	mysqlDeadlock        = 1213
)

// lastErrorIs reports whether tx's last statement failed with one of the codes. It
// asks the server, because the driver has the code only in a field of its own type.
func lastErrorIs(tx Tx, codes ...int) (found bool) {
	var code int
	err := tx.ForEachRow([]any{new(string), &code, new(string)}, func() { found = found || slices.Contains(codes, code) }, `SHOW ERRORS`)
	return found && err == nil
}

func (mysql) isConflict(tx Tx, _ error) bool {
	return lastErrorIs(tx, mysqlDeadlock, mysqlLockWaitTimeout, mysqlRowChanged)
}

func (mysql) pairs() string {
	return `JSON_TABLE(?, '$[*]' COLUMNS (a bigint PATH '$[0]', b bigint PATH '$[1]')) AS pairs`
}

// mysqlTarget divides a statement into what comes before its table, the table, its alias and an UPDATE's SET.
var mysqlTarget = regexp.MustCompile(strings.ReplaceAll(`(?s)^(.*?(?:FROM|UPDATE) )(NAME(?:\.NAME)?)( AS \w+)?(\s+SET (?:NAME|[^?\x60])*)?$`, "NAME", "(?:`[^`]*`)+"))

// whereIn joins the list to the table, and looks each row up in an index. With IN, the server scans a table
// that it takes to be small. It then locks every row, and so waits for the application's open transactions.
func (mysql) whereIn(l *Layout, statement, column string) string {
	parts := mysqlTarget.FindStringSubmatch(statement)
	if parts == nil {
		panic("sqlstore: WhereIn can't limit " + statement)
	}
	verb, table, alias, set := parts[1], parts[2], parts[3], parts[4]
	if verb == "DELETE FROM " {
		verb = "DELETE " + table + " FROM "
	}
	return verb + `(SELECT DISTINCT item FROM JSON_TABLE(?, '$[*]' COLUMNS (item bigint PATH '$')) AS items) AS list STRAIGHT_JOIN ` +
		table + alias + forceIndex(l, table, column) + set + ` WHERE ` + column + ` = item`
}

// forceIndex returns the hint that has a table searched by a column, or "" if no index has the column.
func forceIndex(l *Layout, table, column string) string {
	var indexes []string
	for _, change := range l.Create {
		switch c := change.(type) {
		case CreateTable:
			isKey := slices.ContainsFunc(c.Columns, func(c Column) bool { return c.Name == column && c.isPrimaryKey() })
			if c.Name == table && (isKey || slices.Contains(c.Key, column)) {
				return " FORCE INDEX (PRIMARY)"
			}
		case CreateIndex:
			if c.Table == table && slices.Contains(strings.Split(strings.ReplaceAll(c.Columns, " ", ""), ","), column) {
				indexes = append(indexes, c.Name)
			}
		}
	}
	if indexes == nil {
		return ""
	}
	return " FORCE INDEX (" + strings.Join(indexes, ", ") + ")"
}

func (mysql) insertRows(i Insert, rows string) string {
	if i.Replace {
		return "REPLACE" + i.into() + rows
	}
	return "INSERT IGNORE" + i.into() + rows
}

func (mysql) clock() string { return mysqlNow }

func (mysql) versionLocker(state string) func(Tx) (int, error) {
	return intQuery(Statement(`SELECT version FROM ` + state + ` FOR UPDATE`))
}
