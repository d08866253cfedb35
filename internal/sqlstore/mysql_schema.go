package sqlstore

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

func (mysql) quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
func (mysql) checkSchema(string) error { return nil }

// hasTables looks for the state table's row, since the table itself is committed ahead of it.
func (mysql) hasTables(tx Tx, state string) (exist bool, err error) {
	err = tx.QueryRow(Statement(`SELECT count(*) > 0 FROM ` + state)).Scan(&exist)
	if err != nil && lastErrorIs(tx, mysqlNoSuchTable) {
		return false, nil
	}
	return exist, err
}

// mysqlTypes stores text as bytes. Then no collation takes two names for one, and no
// connection's character set turns an emoji into a question mark.
var mysqlTypes = typeNames{
	SerialKey:   "bigint AUTO_INCREMENT PRIMARY KEY",
	Text:        "longblob",
	Bytes:       "longblob",
	SizedBytes:  "longblob",
	IndexedText: fmt.Sprintf("varbinary(%d)", MaxIndexedText),
}

var textDefault = regexp.MustCompile(`DEFAULT ('[^']*')`)

func (mysql) size(column string) string { return column + "_size" }

// mysqlColumns returns the columns that stand for c.
func mysqlColumns(c Column) []Column {
	if c.Type == Text { // a blob's default must be an expression
		c.Constraints = textDefault.ReplaceAllString(c.Constraints, "DEFAULT ($1)")
	}
	if c.Type == SizedBytes { // the server reads a whole blob to find its length
		return []Column{c, {mysql{}.size(c.Name), BigInt, "AS (length(" + c.Name + ")) STORED"}}
	}
	return []Column{c}
}

func (mysql) createTable(t CreateTable) string {
	var columns []Column
	for _, c := range t.Columns {
		columns = append(columns, mysqlColumns(c)...)
	}
	t.Columns = columns
	return mysqlTypes.createTable(t) + " ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
}

func (mysql) createIndex(i CreateIndex) string {
	i.Where = ""
	return standardSQL{}.createIndex(i)
}

func (mysql) addColumn(c AddColumn) string {
	var definitions []string
	for _, column := range mysqlColumns(c.Column) {
		definitions = append(definitions, mysqlTypes.define(column, 0))
	}
	return "ALTER TABLE " + c.Table + " ADD COLUMN (" + strings.Join(definitions, ", ") + ")"
}

func (mysql) insertState(state string, version int) string {
	return fmt.Sprintf("INSERT INTO %s (version, name) VALUES (%d, uuid())", state, version)
}

// lockTables leaves the locking to each ALTER, and has that wait as briefly as
// it can, because the application's inserts queue behind a waiting lock.
func (mysql) lockTables([]string) []string { return []string{"SET lock_wait_timeout = 1"} }

var errTableInUse = errors.New("a table is in use")

func (mysql) isLockTimeout(err error) bool { return errors.Is(err, errTableInUse) }

// changeSchema takes a lock of the session's, which the commits of DDL don't end.
func (mysql) changeSchema(tx Tx, schema string, plan func() ([]string, error)) error {
	// All of a server's databases share the names of locks, which must be short.
	const lock = `concat('waybill ', crc32(lower(coalesce(nullif(?, ''), database()))))`
	for locked := false; !locked; {
		if err := tx.QueryRow(`SELECT get_lock(`+lock+`, 3600)`, schema).Scan(&locked); err != nil {
			return err
		}
	}
	// If this fails, so does endWrite, which then closes the connection.
	defer func() { _ = tx.Exec(`DO release_lock(`+lock+`)`, schema) }()
	statements, err := plan()
	if err != nil {
		return err
	}
	for _, statement := range append(statements, "COMMIT") {
		switch err := tx.Exec(Statement(statement)); {
		case err == nil, lastErrorIs(tx, mysqlTableExists, mysqlColumnExists, mysqlIndexExists, mysqlNothingToDrop):
		case lastErrorIs(tx, mysqlLockWaitTimeout, mysqlDeadlock):
			return fmt.Errorf("%w: %w", errTableInUse, err)
		default:
			return err
		}
	}
	return nil
}
