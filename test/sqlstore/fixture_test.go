// Package sqlstore_test tests internal/sqlstore on real databases, through a small
// component that isn't the outbox: a queue of print jobs.
package sqlstore_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

func TestMain(m *testing.M) { databases.Main(m) }

// A database is an empty one of the test's own.
type database struct {
	*testing.T
	databases.DB
	ctx   context.Context
	db    *sql.DB
	names sqlstore.Names
}

// baseName has what a careless dialect would take for a quote or a placeholder.
const baseName = `it's "jobs"?`

func newDatabase(t *testing.T, on databases.DB, db *sql.DB, base string) database {
	t.Cleanup(func() { db.Close() })
	d := database{t, on, expect.Context(t), db, expect.Must(sqlstore.NewNames(on.Dialect, "", base, "_held_parked"))(t)}
	expect.OK(t, db.PingContext(d.ctx))
	return d
}

func onEachDatabase(t *testing.T, test func(database)) {
	databases.Each(t, func(t *testing.T, d databases.DB) { test(newDatabase(t, d, d.Connect(t), baseName)) })
}

func (d database) exec(statement string) {
	d.Helper()
	expect.Must(d.db.ExecContext(d.ctx, statement))(d)
}

func (d database) number(query string) (n int64) {
	d.Helper()
	expect.OK(d, d.db.QueryRowContext(d.ctx, query).Scan(&n))
	return n
}

// layout returns the print queue's tables as the release with this version had them. Version 2
// added the column pages. Version 3 added the table of printers, with one row.
func (d database) layout(version int) sqlstore.Layout {
	pending, held, printers := d.names.Table(""), d.names.Table("_held"), d.names.Table("_printers")
	pages := sqlstore.Column{Name: "pages", Type: sqlstore.Integer, Constraints: "NOT NULL DEFAULT 1"}
	shared := []sqlstore.Column{
		{Name: "lane", Type: sqlstore.BigInt}, {Name: "created", Type: sqlstore.BigInt},
		{Name: "destination", Type: sqlstore.IndexedText}, {Name: "document", Type: sqlstore.SizedBytes},
	}
	if version >= 2 {
		shared = append(shared, pages)
	}
	addPrinters := []sqlstore.Change{
		sqlstore.CreateTable{Name: printers, Columns: []sqlstore.Column{{Name: "online", Type: sqlstore.Boolean}}},
		sqlstore.SQL(`INSERT INTO ` + printers + ` VALUES (TRUE)`),
	}
	l := sqlstore.Layout{
		Title: "Print queue",
		Names: d.names,
		State: sqlstore.CreateTable{Name: d.names.Table("_state"), Columns: []sqlstore.Column{{Name: "edits", Type: sqlstore.BigInt, Constraints: "DEFAULT 0"}}},
		Create: []sqlstore.Change{
			sqlstore.CreateTable{Name: pending, Columns: append([]sqlstore.Column{{Name: "id", Type: sqlstore.SerialKey}}, shared...)},
			sqlstore.CreateIndex{Name: d.names.Index("_queue"), Table: pending, Columns: "destination, id"},
			sqlstore.CreateTable{Name: held, Columns: append([]sqlstore.Column{
				{Name: "id", Type: sqlstore.BigInt, Constraints: "PRIMARY KEY"}, {Name: "reason", Type: sqlstore.Text},
			}, shared...)},
			sqlstore.CreateIndex{Name: d.names.Index("_held_lane"), Table: held, Columns: "lane"},
			sqlstore.CreateIndex{Name: d.names.Index("_held_parked"), Table: held, Columns: "id", Where: "reason IS NOT NULL"},
		},
		Migrations: []sqlstore.Migration{
			{Lock: []string{pending, held}, Changes: []sqlstore.Change{sqlstore.AddColumn{Table: pending, Column: pages}, sqlstore.AddColumn{Table: held, Column: pages}}},
			{Changes: addPrinters},
		}[:version-1],
	}
	if version >= 3 {
		l.Create = append(l.Create, addPrinters...)
	}
	return l
}

func (d database) setup(version int) *sqlstore.Store {
	d.Helper()
	return expect.Must(sqlstore.Setup(d.ctx, d.db, d.layout(version)))(d)
}

type job struct {
	document []byte
	pages    int
}

// A printQueue has batches of up to 5 jobs or 20 bytes.
type printQueue struct {
	database
	store *sqlstore.Store
	*sqlstore.Queue[job]
}

func (d database) queue() printQueue {
	store := d.setup(3)
	return printQueue{d, store, sqlstore.NewQueue(store, sqlstore.QueueTables{
		Pending: d.names.Table(""), Held: d.names.Table("_held"), Payload: []string{"document", "pages"},
		SizeColumn: "document", BatchRows: 5, BatchBytes: 20,
	}, func(j *job) []any { return []any{&j.document, &j.pages} })}
}

// add commits a job for each document, whose first letter is its ordering key.
func (q printQueue) add(destination string, documents ...string) {
	q.Helper()
	tx := expect.Must(q.db.BeginTx(q.ctx, nil))(q)
	for _, document := range documents {
		expect.OK(q, q.Insert(q.ctx, sqlstore.FromSQL(tx), int64(document[0]), destination, []byte(document), len(document)))
	}
	expect.OK(q, tx.Commit())
}

// polls checks the documents of the next batch. A blocked one has "!" after it.
func (q printQueue) polls(p *sqlstore.Poller[job], want ...string) {
	q.Helper()
	var got []string
	expect.OK(q, p.Poll(q.ctx, func(row sqlstore.PendingRow[job]) {
		got = append(got, string(row.Payload.document)+map[bool]string{true: "!"}[row.Blocked])
	}))
	expect.Equal(q, got, want)
}

func (q printQueue) write(f func(sqlstore.Tx) error) error { return q.store.Write(q.ctx, f) }

func (q printQueue) park(reason string, ids ...int64) {
	q.Helper()
	expect.OK(q, q.write(func(tx sqlstore.Tx) error { return q.Park(tx, sqlstore.JSONList(ids), reason) }))
}

func (q printQueue) hold(destinations []string, ids ...int64) {
	q.Helper()
	expect.OK(q, q.write(func(tx sqlstore.Tx) error { return q.Hold(tx, sqlstore.JSONList(ids), destinations) }))
}
