// Package pgxinbox gives an inbox's handlers a pgx.Tx, with pgx's own types, batches and COPY.
//
// The inbox's *sql.DB must be pgx's: from stdlib.OpenDBFromPool, or sql.Open("pgx", url).
package pgxinbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// Handler adapts handle for Inbox.Run. tx is the inbox's transaction, and is valid until
// handle returns. Its Commit and Rollback fail, and its Begin makes a savepoint.
func Handler(handle func(ctx context.Context, tx pgx.Tx, d consumer.Delivery) error) inbox.Handler {
	return Func(handle)
}

// BatchHandler is Handler for Inbox.RunBatch.
func BatchHandler(handle func(ctx context.Context, tx pgx.Tx, batch []consumer.Delivery) error) inbox.BatchHandler {
	return Func(handle)
}

// Func is Handler for any function that an inbox calls, such as those of a durable.Kind.
func Func[T any](handle func(context.Context, pgx.Tx, T) error) func(context.Context, *sql.Tx, T) error {
	if handle == nil {
		return nil
	}
	return func(ctx context.Context, _ *sql.Tx, messages T) (err error) {
		conn := sqlstore.SharedOf(ctx).Conn()
		if conn == nil {
			return errors.New("pgxinbox: the context isn't from an inbox")
		}
		// Raw closes the connection after a panic or a bad connection's error, and for that
		// would wait for our own transaction. So neither may pass through it.
		var panicked any
		rawErr := conn.Raw(func(driverConn any) error {
			defer func() {
				if value := recover(); value != nil {
					panicked = fmt.Sprintf("%v\n\n%s", value, debug.Stack())
				}
			}()
			stdlib, ok := driverConn.(interface{ Conn() *pgx.Conn })
			if !ok {
				return fmt.Errorf("pgxinbox: the database's connection is a %T, and not pgx's", driverConn)
			}
			err = handle(ctx, sharedTx{stdlib.Conn(), stdlib.Conn(), ctx}, messages)
			return nil
		})
		if panicked != nil {
			panic(panicked)
		}
		return cmp.Or(rawErr, err)
	}
}

// statements is what a transaction and its connection have in common.
type statements interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
	Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error)
}

// A sharedTx is the pgx.Tx for a connection on which the inbox has begun a transaction.
type sharedTx struct {
	statements
	conn *pgx.Conn
	ctx  context.Context
}

var errNotYours = errors.New("pgxinbox: only the inbox ends its transaction")

func (sharedTx) Commit(context.Context) error   { return errNotYours }
func (sharedTx) Rollback(context.Context) error { return errNotYours }
func (t sharedTx) Conn() *pgx.Conn              { return t.conn }

// own returns pgx's own Tx for the transaction that is already open.
func (t sharedTx) own(ctx context.Context) (pgx.Tx, error) {
	return t.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: ";"})
}

func (t sharedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	tx, err := t.own(ctx)
	if err != nil {
		return nil, err
	}
	return tx.Begin(ctx)
}

func (t sharedTx) LargeObjects() pgx.LargeObjects {
	tx, err := t.own(t.ctx)
	if err != nil {
		panic(err) // the method has no error result, and the inbox takes a panic as the handler's failure
	}
	return tx.LargeObjects()
}
