package sqlstore

import (
	"math/bits"
	"strings"
)

// An Insert describes a statement that adds rows, some of which may have a primary key that is taken.
type Insert struct {
	Table string
	// Key has the columns of the primary key, and Others the rest.
	Key, Others []string
	// Replace overwrites a row that has the key. By default that row stays, and isn't counted as changed.
	Replace bool
}

func (i Insert) into() string {
	return " INTO " + i.Table + " (" + strings.Join(i.Key, ", ") + ", " + strings.Join(i.Others, ", ") + ") "
}

func (i Insert) width() int { return len(i.Key) + len(i.Others) }

// InsertSelect returns the statement that inserts a query's rows.
func (s *Store) InsertSelect(i Insert, query string) Statement {
	return s.Statement(s.dialect.insertRows(i, query))
}

// An Inserter has an Insert's statements for 1, 2, 4 and more rows. Drivers keep each
// statement prepared, so there is not one for every number.
type Inserter struct {
	width      int
	statements [9]Statement
}

// Inserter returns i's statements. Call it once, and keep the result.
func (s *Store) Inserter(i Insert) *Inserter {
	in := &Inserter{width: i.width()}
	row := ", (?" + strings.Repeat(", ?", in.width-1) + ")"
	for power := range in.statements {
		in.statements[power] = s.InsertSelect(i, "VALUES"+strings.Repeat(row, 1<<power)[1:])
	}
	return in
}

// Insert adds rows, whose values follow each other. No two may have the same key.
func (in *Inserter) Insert(tx Tx, values []any) error {
	for len(values) > 0 {
		power := min(bits.Len(uint(len(values)/in.width)), len(in.statements)) - 1
		if err := tx.Exec(in.statements[power], values[:in.width<<power]...); err != nil {
			return err
		}
		values = values[in.width<<power:]
	}
	return nil
}

// ForUpdate returns the clause that ends a query and locks its rows.
func (s *Store) ForUpdate() string { return s.lockClause(" FOR UPDATE") }

// SkipLocked is ForUpdate, but the query leaves out the rows that it would have to wait for.
func (s *Store) SkipLocked() string { return s.lockClause(" FOR UPDATE SKIP LOCKED") }

func (s *Store) lockClause(clause string) string {
	if s.OneWriter() {
		return ""
	}
	return clause
}
