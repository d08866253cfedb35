package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// Errors of Store.Share, which say nothing about the work in the transaction.
var (
	// ErrConflict is a deadlock or a serialization failure.
	ErrConflict = errors.New("the transaction conflicted with another")
	// ErrDisconnected is a transaction whose connection was lost.
	ErrDisconnected = errors.New("the connection to the database was lost")
)

// A Shared is a transaction in which a component runs its own statements, and between
// them the application's handler. It has the database's default isolation.
type Shared struct {
	Tx
	store *Store
	conn  *sql.Conn
	after *[]func()
}

// Share commits what f does. It takes no lock, so f's first statement must be a write. The
// server gives up if the client is silent, or a statement waits, for maxIdle.
//
// If the commit's reply is lost, the error is ErrDisconnected, and it may have succeeded.
func (s *Store) Share(ctx context.Context, maxIdle time.Duration, f func(Shared) error) error {
	if s.OneWriter() {
		defer leaveGap(time.Now())
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	sqlTx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer s.dialect.endWrite(ctx, conn)
	defer func() { _ = sqlTx.Rollback() }() // for a panic in f
	tx := Shared{Tx{ctx, sqlTx}, s, conn, new([]func())}
	if err = s.dialect.beginShared(tx.Tx, maxIdle); err == nil {
		err = f(tx)
	}
	if err == nil {
		if err = sqlTx.Commit(); err == nil {
			for _, f := range *tx.after {
				f()
			}
			return nil
		}
	}
	if s.dialect.isConflict(tx.Tx, err) {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	// The error can't tell whose connection was lost: a handler may have others of its own.
	_ = sqlTx.Rollback()
	if ctx.Err() == nil && conn.PingContext(ctx) != nil {
		return fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return err
}

// A oneWriter is a Dialect whose database lets one transaction at a time write.
type oneWriter interface{ locksAll() }

func (sqlite) locksAll() {}

// OneWriter reports whether a transaction that writes keeps all others out. Run one Share at a time then.
func (s *Store) OneWriter() bool {
	_, is := s.dialect.(oneWriter)
	return is
}

// leaveGap pauses after a long transaction. Writers that wait for a oneWriter's lock only
// try for it now and then, and would never get it during a backlog.
func leaveGap(began time.Time) {
	if took := time.Since(began); took > 2*time.Millisecond {
		time.Sleep(min(took/4, 100*time.Millisecond))
	}
}

// HandOver prepares the transaction for the application's statements, and returns it. The
// context is ctx, with the transaction for SharedOf.
func (t Shared) HandOver(ctx context.Context) (context.Context, *sql.Tx, error) {
	return context.WithValue(ctx, sharedKey{}, t), t.tx, t.store.dialect.forceIndexes(t.Tx, false)
}

// TakeBack undoes HandOver. Only statements that search a large table need it.
func (t Shared) TakeBack() error { return t.store.dialect.forceIndexes(t.Tx, true) }

// Ended reports whether the transaction has been committed or rolled back.
func (t Shared) Ended() bool {
	// Tx.Stmt is the one method that tells without asking the server.
	return errors.Is(t.tx.Stmt(new(sql.Stmt)).Close(), sql.ErrTxDone)
}

// AfterCommit has f called once the transaction is known to have committed.
func (t Shared) AfterCommit(f func()) { *t.after = append(*t.after, f) }

// Conn returns the transaction's connection.
func (t Shared) Conn() *sql.Conn { return t.conn }

type sharedKey struct{}

// SharedOf returns the transaction that was handed over with ctx. Without one, its Conn is nil.
func SharedOf(ctx context.Context) Shared {
	t, _ := ctx.Value(sharedKey{}).(Shared)
	return t
}
