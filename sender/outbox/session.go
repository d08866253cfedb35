package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
)

// A session is one of the package's own SQL transactions.
type session struct {
	ctx context.Context
	tx  *sql.Tx
}

func (o *Outbox) read(ctx context.Context, f func(session) error) error {
	return o.transact(ctx, true, f)
}

// write commits what f does, while no other relay or operator writes. It begins with
// the lock, since SQLite doesn't wait for one once a transaction has read.
func (o *Outbox) write(ctx context.Context, f func(session) error) error {
	return o.transact(ctx, false, func(tx session) error {
		var found int
		if err := tx.get(o.sql.lockState).Scan(&found); err != nil {
			return err
		}
		if err := checkVersion(found); err != nil {
			return err
		}
		return f(tx)
	})
}

func (o *Outbox) transact(ctx context.Context, readOnly bool, f func(session) error) error {
	conn, err := o.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close() // it waits for a rollback that ctx began, so no lock outlives the call
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: o.sql.isolation, ReadOnly: readOnly})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // after Commit it does nothing
	s := session{ctx, tx}
	if o.sql.prelude != "" {
		if err := s.exec(o.sql.prelude); err != nil {
			return err
		}
	}
	if err := f(s); err != nil {
		return err
	}
	return tx.Commit()
}

func (s session) exec(query string, args ...any) error {
	_, err := s.tx.ExecContext(s.ctx, query, args...)
	return err
}

// update returns missed if the statement changes no row.
func (s session) update(missed error, query string, args ...any) error {
	result, err := s.tx.ExecContext(s.ctx, query, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return missed
}

func (s session) get(query string, args ...any) *sql.Row {
	return s.tx.QueryRowContext(s.ctx, query, args...)
}

// each scans every row into dest, and calls f after each.
func (s session) each(dest []any, f func(), query string, args ...any) error {
	rows, err := s.tx.QueryContext(s.ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		f()
	}
	return rows.Err()
}

// column returns the only value of every row.
func column[T any](s session, query string, args ...any) (all []T, err error) {
	var value T
	err = s.each([]any{&value}, func() { all = append(all, value) }, query, args...)
	return all, err
}

// list writes a JSON array, which every driver can pass.
func list[T int64 | string](values []T) string {
	text, _ := json.Marshal(append([]T{}, values...)) // these can't fail, and nil would be "null"
	return string(text)
}
