package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
)

// An AppTx is a transaction that the application began and will end, with
// database/sql or with pgx. A component adds its rows to it.
type AppTx interface {
	Exec(ctx context.Context, statement Statement, args ...any) error
}

// FromSQL returns tx as an AppTx.
func FromSQL(tx *sql.Tx) AppTx { return sqlTx{tx} }

type sqlTx struct{ tx *sql.Tx }

func (t sqlTx) Exec(ctx context.Context, statement Statement, args ...any) error {
	_, err := t.tx.ExecContext(ctx, string(statement), args...)
	return err
}

// PgxTx is the part of pgx.Tx that an AppTx needs. Tag stands for pgconn.CommandTag,
// which can't be named without importing pgx.
type PgxTx[Tag any] interface {
	Exec(ctx context.Context, sql string, args ...any) (Tag, error)
}

// FromPgx returns a pgx.Tx as an AppTx.
func FromPgx[Tag any](tx PgxTx[Tag]) AppTx { return pgxTx[Tag]{tx} }

type pgxTx[Tag any] struct{ tx PgxTx[Tag] }

func (t pgxTx[Tag]) Exec(ctx context.Context, statement Statement, args ...any) error {
	_, err := t.tx.Exec(ctx, string(statement), args...)
	return err
}

// A Tx is a transaction that a Store began. Its statements use that call's context.
type Tx struct {
	ctx context.Context
	tx  *sql.Tx
}

// Exec runs a statement that returns no rows.
func (t Tx) Exec(statement Statement, args ...any) error {
	return sqlTx{t.tx}.Exec(t.ctx, statement, args...)
}

// Change runs a statement, and returns how many rows it has changed. Some databases don't
// count a row that an UPDATE leaves as it was.
func (t Tx) Change(statement Statement, args ...any) (rows int64, err error) {
	result, err := t.tx.ExecContext(t.ctx, string(statement), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// QueryRow runs a query that returns one row.
func (t Tx) QueryRow(query Statement, args ...any) *sql.Row {
	return t.tx.QueryRowContext(t.ctx, string(query), args...)
}

// ForEachRow runs a query. It scans each row into dest, and then calls f.
func (t Tx) ForEachRow(dest []any, f func(), query Statement, args ...any) error {
	rows, err := t.tx.QueryContext(t.ctx, string(query), args...)
	if err != nil {
		return err
	}
	return forEachRow(rows, dest, f)
}

// Scan is Tx.ForEachRow for a query that reads a whole table, which a Tx would do through an index.
func (s *Store) Scan(ctx context.Context, dest []any, f func(), query Statement, args ...any) error {
	rows, err := s.db.QueryContext(ctx, string(query), args...)
	if err != nil {
		return err
	}
	return forEachRow(rows, dest, f)
}

func forEachRow(rows *sql.Rows, dest []any, f func()) error {
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		f()
	}
	return rows.Err()
}

// QueryColumn runs a query with one column, and returns its values.
func QueryColumn[T any](tx Tx, query Statement, args ...any) (values []T, err error) {
	var value T
	err = tx.ForEachRow([]any{&value}, func() { values = append(values, value) }, query, args...)
	return values, err
}

// JSONList returns values as a JSON array. Lists are passed and stored in this form,
// because every driver can pass a string.
func JSONList[T int64 | string | [2]int64](values []T) string {
	if values == nil {
		return "[]"
	}
	text, _ := json.Marshal(values) // numbers and strings can't fail
	return string(text)
}
