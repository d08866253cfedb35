package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
)

// A tracedQueue is on PostgreSQL, and records each statement that is sent.
type tracedQueue struct {
	printQueue
	config *pgx.ConnConfig
	poller *sqlstore.Poller[job]
	trace  []pgx.TraceQueryStartData
}

func newTracedQueue(t *testing.T) *tracedQueue {
	d := databases.PostgreSQL(t)
	q := &tracedQueue{config: expect.Must(pgx.ParseConfig(d.Source))(t)}
	q.config.Tracer = q
	q.printQueue = newDatabase(t, d, stdlib.OpenDB(*q.config), "jobs").queue()
	q.poller = q.NewPoller([]string{"ours"})
	return q
}

func (q *tracedQueue) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	q.trace = append(q.trace, data)
	return ctx
}

func (*tracedQueue) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// statementsOf returns the statements that f sends.
func (q *tracedQueue) statementsOf(f func()) []pgx.TraceQueryStartData {
	q.trace = nil
	f()
	return slices.Clone(q.trace)
}

// poll returns the number of rows in the next batch.
func (q *tracedQueue) poll() (rows int) {
	expect.OK(q, q.poller.Poll(q.ctx, func(sqlstore.PendingRow[job]) { rows++ }))
	return rows
}

func (q *tracedQueue) observeAndPoll() int {
	expect.OK(q, q.poller.ObserveInserts(q.write))
	return q.poll()
}

// nextPoll returns a poll's query and its arguments, the last of which is the watermark.
func (q *tracedQueue) nextPoll() (query string, args []any) {
	poll := q.statementsOf(func() { q.poll() })[2] // after BEGIN and the settings
	return poll.SQL, poll.Args[len(poll.Args)-3:]  // the driver puts options of its own first
}

// pagesPerPoll returns how many pages the database reads for a poll.
func (q *tracedQueue) pagesPerPoll() (pages int) {
	query, args := q.nextPoll()
	expect.OK(q, q.store.Read(q.ctx, func(tx sqlstore.Tx) error {
		var plan string
		if err := tx.QueryRow(sqlstore.Statement("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) "+query), args...).Scan(&plan); err != nil {
			return err
		}
		return tx.QueryRow(`SELECT (p ->> 'Shared Hit Blocks')::int + (p ->> 'Shared Read Blocks')::int
			FROM (SELECT $1::text::json -> 0 -> 'Plan') AS plan (p)`, plan).Scan(&pages)
	}))
	return pages
}

func insert(destination string, rows int) string {
	return fmt.Sprintf(`INSERT INTO jobs (lane, created, document, destination)
		SELECT n, 0, repeat('x', 200)::bytea, '%s' FROM generate_series(1, %d) AS n`, destination, rows)
}

func TestAnIdlePollStaysCheapUnderAnOldSnapshotAndBesideABacklog(t *testing.T) {
	q := newTracedQueue(t)
	q.exec(insert("ours", 50_000))
	q.exec(`ANALYZE jobs`)
	backup := expect.Must(q.db.BeginTx(q.ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}))(t)
	expect.Must(backup.ExecContext(q.ctx, `SELECT 1`))(t)
	q.exec(`DELETE FROM jobs`)
	q.exec(insert("partner", 20_000))

	before := q.pagesPerPoll()
	expect.Equal(t, q.observeAndPoll(), 0)
	after := q.pagesPerPoll()
	t.Logf("an empty poll reads %d pages with no watermark, and %d with one", before, after)
	expect.Equal(t, []bool{before > 1000, after < 20}, []bool{true, true})
	expect.OK(t, backup.Rollback())
}

func TestRowsThatAppearAmongOldIDsAreFound(t *testing.T) {
	q := newTracedQueue(t)
	raise := func() {
		q.exec(insert("ours", 10))
		q.exec(`DELETE FROM jobs`)
		expect.Equal(t, q.observeAndPoll()+q.observeAndPoll(), 0)
	}

	raise()
	slow := expect.Must(q.db.BeginTx(q.ctx, nil))(t)
	expect.Must(slow.ExecContext(q.ctx, insert("ours", 1)))(t)
	raise()
	_, args := q.nextPoll()
	expect.Equal(t, args[2], any(int64(10)))
	expect.OK(t, slow.Commit())
	expect.Equal(t, q.observeAndPoll(), 1)

	raise()
	q.exec(`INSERT INTO jobs_held (id, reason, lane, created, destination, document) VALUES (3, 'jam', 3, 0, 'ours', '')`)
	expect.OK(t, q.RetryAll(q.ctx))
	expect.Equal(t, q.poll(), 1)

	raise()
	q.exec(`TRUNCATE jobs RESTART IDENTITY`)
	q.exec(insert("ours", 1))
	expect.Equal(t, q.observeAndPoll(), 1)

	raise()
	q.exec(`TRUNCATE jobs RESTART IDENTITY`)
	q.exec(insert("ours", 1))
	expect.Equal(t, q.poll(), 0)
	q.poller.ResetWatermark()
	expect.Equal(t, q.poll(), 1)
}

func TestInsertPollAndDeleteTakeOneStatementEach(t *testing.T) {
	q := newTracedQueue(t)
	expect.Equal(t, len(q.statementsOf(func() { q.add("ours", "a") })), 3) // with BEGIN and COMMIT
	expect.Equal(t, len(q.statementsOf(func() { q.poll() })), 4)           // and with the settings
	expect.Equal(t, len(q.statementsOf(func() {
		expect.OK(t, q.write(func(tx sqlstore.Tx) error { return q.Delete(tx, "[1]") }))
	})), 5) // and with the lock
}

func TestARowCommitsOrRollsBackWithAPgxTransaction(t *testing.T) {
	q := newTracedQueue(t)
	conn := expect.Must(pgx.ConnectConfig(q.ctx, q.config))(t)
	defer conn.Close(q.ctx)
	for document, end := range map[string]func(pgx.Tx, context.Context) error{"rolled back": pgx.Tx.Rollback, "committed": pgx.Tx.Commit} {
		tx := expect.Must(conn.Begin(q.ctx))(t)
		expect.OK(t, q.Insert(q.ctx, sqlstore.FromPgx(tx), 1, "ours", []byte(document), 1))
		expect.OK(t, end(tx, q.ctx))
	}
	q.polls(q.poller, "committed")
}
