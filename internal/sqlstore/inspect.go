package sqlstore

import (
	"context"
	"database/sql"
)

// Inspect is for a tool that must neither create nor upgrade tables. It returns the version in
// the state table, which has the given suffix, or 0 if the tables are missing. It also returns
// that table's columns, which tell one component from another.
func (n Names) Inspect(ctx context.Context, db *sql.DB, suffix string) (version int, columns []string, err error) {
	state := n.Table(suffix)
	s := &Store{db: db, dialect: n.dialect, layout: Layout{State: CreateTable{Name: state}}}
	err = s.Read(ctx, func(tx Tx) error {
		if exist, err := n.dialect.hasTables(tx, state); err != nil || !exist {
			return err
		}
		if version, err = s.readState(tx); err != nil {
			return err
		}
		rows, err := tx.tx.QueryContext(ctx, `SELECT * FROM `+state)
		if err != nil {
			return err
		}
		defer rows.Close()
		if columns, err = rows.Columns(); err != nil {
			return err
		}
		return rows.Err()
	})
	return version, columns, n.Explain(err)
}
