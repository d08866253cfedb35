package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
)

// effects is a table that counts each key's messages, in SQL that every database takes.
type effects struct {
	db      *sql.DB
	update  string
	start   atomic.Pointer[time.Time]
	handled chan struct{}
}

func newEffects(db *sql.DB, dialect inbox.Dialect) *effects {
	e := &effects{db: db, handled: make(chan struct{}, inboxBacklog), update: "UPDATE effects SET applied = applied + 1 WHERE id = ? AND applied = ?"}
	if dialect == inbox.PostgreSQL {
		e.update = "UPDATE effects SET applied = applied + 1 WHERE id = $1 AND applied = $2"
	}
	rows := make([]string, inboxKeys)
	for id := range rows {
		rows[id] = "(" + strconv.Itoa(id) + ", 0)"
	}
	rig.Must(db.Exec("CREATE TABLE effects (id integer PRIMARY KEY, applied integer NOT NULL)"))
	rig.Must(db.Exec("INSERT INTO effects VALUES " + strings.Join(rows, ", ")))
	return e
}

// handle ends the program on a message that isn't its key's next.
func (e *effects) handle(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
	if e.start.Load() == nil {
		e.start.CompareAndSwap(nil, new(time.Now()))
	}
	header, _ := d.Header("n")
	n := rig.Must(strconv.Atoi(string(header)))
	result, err := tx.ExecContext(ctx, e.update, n%inboxKeys, n/inboxKeys)
	if err != nil {
		return err
	}
	if rig.Must(result.RowsAffected()) != 1 {
		log.Fatalf("%s is repeated or out of order", d.Place())
	}
	select {
	case e.handled <- struct{}{}:
	default: // a transaction was repeated
	}
	return nil
}

// await returns when query gives want. It first waits for calls of the handler, so that asking doesn't slow them.
func (e *effects) await(calls int, query string, want int) {
	waiting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range calls {
		select {
		case <-e.handled:
		case <-waiting.Done():
			rig.OK(errors.New("a message didn't reach the inbox's handler within a minute"))
		}
	}
	for got := -1; got != want; {
		rig.OK(e.db.QueryRowContext(waiting, query).Scan(&got))
	}
}
