package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/waybill-go/waybill/await/durable"
)

// wholeLog is a look-back beyond any topic's oldest message.
const wholeLog = 20 * 365 * 24 * time.Hour

// upgrade starts a wait for each order that the first release left awaiting, with a cursor in its row.
// Dropping that column makes it happen once, and keeps replicas of that release from taking more orders.
// A service that starts from this example doesn't need this file.
func (o *orders) upgrade(ctx context.Context) error {
	if old, err := o.db.hasCursors(ctx); err != nil || !old {
		return err
	}
	err := o.db.transact(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `ALTER TABLE adapter_orders DROP COLUMN wait_cursor`); err != nil {
			return err
		}
		var open sql.NullString
		if err := tx.QueryRowContext(ctx, `SELECT string_agg(order_no, ' ') FROM adapter_orders WHERE state = 'awaiting'`).Scan(&open); err != nil {
			return err
		}
		for no := range strings.FieldsSeq(open.String) {
			if err := o.answer.Start(ctx, tx, durable.Wait{Key: no, Args: no, Deadline: time.Now().Add(o.deadline), LookBack: wholeLog}); err != nil {
				return err
			}
		}
		return nil
	})
	if old, checkErr := o.db.hasCursors(ctx); old || checkErr != nil {
		return errors.Join(err, checkErr)
	}
	return nil // done, if perhaps by another replica
}

func (s *store) hasCursors(ctx context.Context) (bool, error) {
	_, err := s.ExecContext(ctx, `SELECT wait_cursor FROM adapter_orders LIMIT 0`)
	if err != nil && strings.Contains(err.Error(), "wait_cursor") { // the drivers share no code for a missing column
		return false, nil
	}
	return err == nil, err
}
