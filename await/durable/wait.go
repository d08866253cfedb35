package durable

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/waybill-go/waybill/internal/matchargs"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/matchers"
)

// Errors that leave the transaction usable.
var (
	// ErrOpen says that the kind already has an open wait for the key.
	ErrOpen = errors.New("the wait is already open")
	// ErrNotOpen says that the wait has ended, or was never started.
	ErrNotOpen = errors.New("no such wait is open")
)

// A Wait is what to wait for. A kind has at most one open wait for each key.
type Wait struct {
	// Key is compared with the key that Config.Topics takes from each message. It has 1 to 1,024 bytes.
	Key string
	// Args go to the matcher and to the kind's functions, as up to 64 KiB of JSON.
	Args any
	// Deadline is a time in the log: a reply that was written by then ends the wait, however
	// late it is read. Zero is none.
	Deadline time.Time
	// LookBack also takes a reply that was written this long before the wait began.
	LookBack time.Duration
}

const (
	maxKeyBytes  = 1024
	maxArgsBytes = 64 << 10
	// never is the stored deadline of a wait that has none.
	never = math.MaxInt64
)

// A Tx is the caller's transaction: a *sql.Tx, or what Pgx returns. Only the caller commits it.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	Commit() error
}

// PgxTx is what Pgx needs of a pgx.Tx. Tag stands for pgconn.CommandTag, so that this package links no driver.
type PgxTx[Tag interface{ RowsAffected() int64 }] interface {
	Exec(ctx context.Context, sql string, args ...any) (Tag, error)
	Commit(ctx context.Context) error
}

// Pgx returns a pgx.Tx as a Tx.
func Pgx[Tag interface{ RowsAffected() int64 }](tx PgxTx[Tag]) Tx {
	if tx == nil {
		return nil
	}
	return pgxTx[Tag]{tx}
}

type pgxTx[Tag interface{ RowsAffected() int64 }] struct{ tx PgxTx[Tag] }

func (t pgxTx[Tag]) Commit() error { return t.tx.Commit(context.Background()) }

func (t pgxTx[Tag]) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tag, err := t.tx.Exec(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return driver.RowsAffected(tag.RowsAffected()), nil
}

// Start adds a wait in tx. It finds a reply that is written at any time from now on, also before
// tx commits. The process that starts a wait needn't call Run.
func (d *Definition) Start(ctx context.Context, tx Tx, wait Wait) error {
	return d.wrapError("start", wait.Key, d.start(ctx, tx, wait))
}

func (d *Definition) start(ctx context.Context, tx Tx, wait Wait) error {
	started := time.Now().UnixMilli()
	deadline, err := d.storedDeadline(wait.Deadline)
	if err != nil {
		return err
	}
	args, err := matchargs.Encode(wait.Args, true)
	switch {
	case err != nil:
		return err
	case wait.Key == "" || len(wait.Key) > maxKeyBytes:
		return fmt.Errorf("a key needs 1 to %d bytes, and this has %d", maxKeyBytes, len(wait.Key))
	case len(args) > maxArgsBytes:
		return fmt.Errorf("the arguments have %d bytes, and the limit is %d", len(args), maxArgsBytes)
	case wait.LookBack < 0:
		return errors.New("the look-back is negative")
	}
	if d.kind.Matcher != nil { // arguments that it refuses would later park the key's every message
		if _, err := d.kind.Matcher.Match(ctx, matchers.Request{Args: args}); err != nil {
			return err
		}
	}
	inLog := d.waits.enter(ctx, wait.Key)
	since := min(started, inLog) - wait.LookBack.Milliseconds()
	key := []byte(wait.Key)
	return changeOne(ctx, tx, ErrOpen, d.waits.rows.start, d.waits.lane(key), d.name, rand.Int64(), started, since, deadline, key, append([]byte{}, args...), inLog != never)
}

// storedDeadline also checks the definition.
func (d *Definition) storedDeadline(deadline time.Time) (int64, error) {
	switch err := d.problem(); {
	case err != nil:
		return 0, err
	case deadline.IsZero():
		return never, nil
	case d.kind.OnTimeout == nil:
		return 0, errors.New("a deadline needs the kind to have OnTimeout")
	case deadline.Year() < 1 || deadline.Year() > 9999:
		return 0, fmt.Errorf("the deadline is in the year %d", deadline.Year())
	}
	return deadline.UnixMilli(), nil
}

// SetDeadline gives an open wait a new deadline in tx, earlier or later. Zero is none.
func (d *Definition) SetDeadline(ctx context.Context, tx Tx, key string, deadline time.Time) error {
	d.waits.enter(ctx, key)
	stored, err := d.storedDeadline(deadline)
	if err == nil {
		err = changeOne(ctx, tx, ErrNotOpen, d.waits.rows.setDeadline, stored, d.waits.lane([]byte(key)), d.name)
	}
	return d.wrapError("set the deadline of", key, err)
}

// Cancel ends a wait in tx, and calls no function. If it returns nil and tx commits, no
// reply and no deadline has ended the wait, or ever will.
//
// Call it, and SetDeadline, before tx changes rows that the kind's functions change too, or the two can deadlock.
func (d *Definition) Cancel(ctx context.Context, tx Tx, key string) error {
	d.waits.enter(ctx, key)
	err := d.waits.cancel(d.name, key, func(statement sqlstore.Statement, args ...any) error {
		return changeOne(ctx, tx, ErrNotOpen, statement, args...)
	})
	if err == nil {
		d.ended[Cancelled].Add(1)
	}
	return d.wrapError("cancel", key, err)
}

// cancel runs its statements with change, which returns ErrNotOpen for one that changes no row.
func (w *Waits) cancel(kind, key string, change func(sqlstore.Statement, ...any) error) error {
	if !sqlstore.IsValidText(kind) {
		return ErrNotOpen
	}
	lane := w.lane([]byte(key))
	if err := change(w.rows.noteCancelled, time.Now().UnixMilli(), lane, kind); err != nil {
		return err
	}
	return change(w.rows.deleteOne, lane, kind)
}

// changeOne returns ifNone if the statement changes no row.
func changeOne(ctx context.Context, tx Tx, ifNone error, statement sqlstore.Statement, args ...any) error {
	if tx == nil || tx == (*sql.Tx)(nil) {
		return errors.New("the transaction is nil")
	}
	result, err := tx.ExecContext(ctx, string(statement), args...)
	if err != nil {
		return err
	}
	if rows, err := result.RowsAffected(); err != nil || rows > 0 {
		return err
	}
	return ifNone
}

func (d *Definition) wrapError(action, key string, err error) error {
	if err == nil {
		return nil
	}
	return d.waits.wrapError(fmt.Sprintf("%s %q for %.100q", action, d.name, key), err)
}
