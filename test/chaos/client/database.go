package client

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/test/chaos/history"
)

// Schema is the applications' own tables. Only appends are made to placed and applied, under the
// row's lock, so a row shows every repeat and the order of the commits. A note has no key, for the same reason.
const Schema = `
	CREATE SEQUENCE rounds;
	CREATE TABLE backlog AS SELECT false AS too_long, 0::bigint AS round;
	CREATE TABLE placed (order_no bigint PRIMARY KEY, events bigint[] NOT NULL);
	CREATE TABLE applied (LIKE placed INCLUDING ALL);
	CREATE TABLE mended (order_no bigint PRIMARY KEY);
	CREATE TABLE notes (wait bigint, change text, at bigint, deadline bigint, two_topics bool, reply bigint, ended text)`

// appendAll returns the statement that appends events to their orders, and its arguments.
// It locks the rows in one order, so that producers don't deadlock.
func appendAll(table string, entries []history.Entry) (statement string, orders, ids []int64) {
	for _, e := range entries {
		orders, ids = append(orders, e.ID.Order()), append(ids, int64(e.ID))
	}
	return `INSERT INTO ` + table + ` AS t SELECT order_no, array_agg(id ORDER BY n)
		FROM unnest($1::bigint[], $2::bigint[]) WITH ORDINALITY AS e (order_no, id, n)
		GROUP BY order_no ORDER BY order_no` + orAppend, orders, ids
}

const orAppend = ` ON CONFLICT (order_no) DO UPDATE SET events = t.events || excluded.events`

// openDatabase connects through the client's network for the database.
func (c *client) openDatabase() (*sql.DB, error) {
	cfg, err := pgx.ParseConfig(c.Database)
	if err != nil {
		return nil, err
	}
	cfg.DialFunc, cfg.Tracer = c.databaseNet.Dial, fenceTracer{c.Recorder}
	if c.Role == Producer { // or one that is frozen would stop the other
		cfg.RuntimeParams["idle_in_transaction_session_timeout"] = "2s"
	}
	connector := stdlib.GetConnector(*cfg)
	if c.Unfenced {
		connector = unfencedConnector{connector, c.Recorder}
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(10)
	return db, nil
}

// compareAndSet matches the statement with which an inbox begins a transaction. The groups are
// the statement without its comparison, and the revision that it compares with.
var compareAndSet = regexp.MustCompile(`(?s)^(\s*UPDATE \S*waybill_inbox"? SET .*\bAND )revision = (\$\d+)`)

// A fenceTracer records each compare-and-set that fails.
type fenceTracer struct{ recorder *history.Recorder }

type statementKey struct{}

func (fenceTracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	return context.WithValue(ctx, statementKey{}, query.SQL)
}

func (t fenceTracer) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, result pgx.TraceQueryEndData) {
	statement, _ := ctx.Value(statementKey{}).(string)
	if result.Err == nil && result.CommandTag.RowsAffected() == 0 && compareAndSet.MatchString(statement) {
		t.recorder.Record(history.Event{Kind: history.Fenced})
	}
}

// An unfencedConnector makes every compare-and-set succeed, and records each.
type unfencedConnector struct {
	driver.Connector
	recorder *history.Recorder
}

func (c unfencedConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return unfencedConn{conn.(*stdlib.Conn), c.recorder}, nil
}

type unfencedConn struct {
	*stdlib.Conn
	recorder *history.Recorder
}

func (c unfencedConn) ExecContext(ctx context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	if compareAndSet.MatchString(statement) {
		statement = compareAndSet.ReplaceAllString(statement, "$1$2::bigint IS NOT NULL")
		c.recorder.Record(history.Event{Kind: history.Unfenced})
	}
	return c.Conn.ExecContext(ctx, statement, args)
}
