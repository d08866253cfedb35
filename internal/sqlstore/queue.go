package sqlstore

import (
	"context"
	"fmt"
	"strings"
)

// QueueTables names the two tables of a Queue, which the component's Layout creates.
// Both need these columns, and those of the payload:
//
//	id           a SerialKey in Pending, and a BigInt primary key in Held
//	lane         BigInt: the row's ordering key
//	created      BigInt: the time of the insert, as Store.Now gives it
//	destination  IndexedText: which Poller reads the row
//
// Pending needs an index on (destination, id). Held also needs the Text column reason, an
// index on lane, and one on id where there is a reason. The state table needs the BigInt
// column edits, which counts the times that rows went back from Held to Pending.
type QueueTables struct {
	Pending, Held string
	// Payload has the component's own columns.
	Payload []string
	// A batch ends with the row that reaches BatchRows, or with which the lengths
	// of SizeColumn, which is SizedBytes in Pending, reach BatchBytes.
	SizeColumn            string
	BatchRows, BatchBytes int
}

// A Queue is a table of pending rows, and a second one for the rows that are parked or
// held. Rows with the same ordering key are to be processed in the order of their ids.
// P is the payload, the part of a row that only the component understands.
type Queue[P any] struct {
	store  *Store
	tables queueTables
	fields func(*P) []any
	ops    queueOps

	deleteRows Statement
}

// NewQueue returns the Queue in two of s's tables. fields returns pointers to a
// payload's fields, in the order of tables.Payload.
func NewQueue[P any](s *Store, tables QueueTables, fields func(*P) []any) *Queue[P] {
	q := &Queue[P]{store: s, tables: queueTables{tables, s.layout.State.Name, &s.layout}, fields: fields}
	q.ops = s.dialect.queueOps(&q.tables)
	q.deleteRows = s.WhereIn(`DELETE FROM `+tables.Pending, "id", "")
	return q
}

// Insert adds a pending row in the application's transaction, with one statement.
// The payload's values are in the order of QueueTables.Payload.
func (q *Queue[P]) Insert(ctx context.Context, tx AppTx, orderingKey int64, destination string, payload ...any) error {
	values := append(make([]any, 0, 2+len(payload)), orderingKey, destination)
	return q.ops.insert(ctx, tx, append(values, payload...))
}

// Delete deletes the pending rows whose ids are in a JSONList, with one statement.
func (q *Queue[P]) Delete(tx Tx, ids string) error { return tx.Exec(q.deleteRows, ids) }

// queueTables is what a dialect needs to write a Queue's statements.
type queueTables struct {
	QueueTables
	state  string
	layout *Layout
}

// columns lists the columns that both tables have.
func (q *queueTables) columns() string {
	return "id, lane, created, destination, " + strings.Join(q.Payload, ", ")
}

// insertStatement returns the statement for queueOps.insert. now is an expression for the time.
func (q *queueTables) insertStatement(now string) string {
	return fmt.Sprintf(`INSERT INTO %s (lane, created, destination, %s) VALUES (?, %s, ?%s)`,
		q.Pending, strings.Join(q.Payload, ", "), now, strings.Repeat(", ?", len(q.Payload)))
}

// batchQuery returns the query for queueOps.poll, whose columns are the fields of a PendingRow.
// heads selects the id and size of each destination's first rows, and isPolled is the
// test that a destination is one of the Poller's. isPolled is used twice, so a dialect whose
// placeholders have no numbers must pass its arguments twice.
//
// A poll can't go on after the last id that it saw, because ids become visible out of order.
func (q *queueTables) batchQuery(heads, isPolled string) Statement {
	return Statement(fmt.Sprintf(`WITH batch AS (
			SELECT min(id) AS lowest, max(id) AS highest FROM (
				SELECT id, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS ahead
				FROM (SELECT * FROM (%[1]s) AS heads ORDER BY id LIMIT %[2]d) AS sizes
			) AS sums WHERE ahead < %[3]d
		) SELECT %[4]s,
			EXISTS (SELECT 1 FROM %[5]s AS h WHERE h.lane = p.lane AND h.destination %[6]s)
		FROM %[7]s AS p WHERE id BETWEEN (SELECT lowest FROM batch) AND (SELECT highest FROM batch)
		AND destination %[6]s ORDER BY id`, heads, q.BatchRows, q.BatchBytes, q.columns(), q.Held, isPolled, q.Pending))
}
