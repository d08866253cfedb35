package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A row that can't be processed is parked, with a reason. Later rows with its ordering
// key are held, so that they don't overtake it. Both kinds move to the Held table, where
// polls don't scan them, and only the reason tells them apart.

// ErrNotParked is the error for an id that no parked row has.
var ErrNotParked = errors.New("no such parked row")

// Park parks the pending rows whose ids are in a JSONList. tx must be from Store.Write,
// and reason must be valid text.
func (q *Queue[P]) Park(tx Tx, ids, reason string) error {
	t := &q.tables
	copyRows := fmt.Sprintf(`INSERT INTO %s (%s, reason) SELECT %[2]s, ? FROM %s`, t.Held, t.columns(), t.Pending)
	if err := tx.Exec(q.store.WhereIn(copyRows, "id", ""), reason, ids); err != nil {
		return err
	}
	return q.Delete(tx, ids)
}

// Hold holds the rows whose ids are in a JSONList, which a poll of the destinations
// returned as Blocked. tx must be from Store.Write.
//
// A row whose ordering key has been released since that poll stays pending. In the
// Held table it would have no parked row ahead of it, and nothing would release it.
func (q *Queue[P]) Hold(tx Tx, ids string, destinations []string) error {
	t := &q.tables
	args := []any{ids}
	for _, name := range destinations {
		args = append(args, name)
	}
	stillBlocked := fmt.Sprintf(` AND EXISTS (SELECT 1 FROM %s AS h WHERE h.lane = p.lane AND h.destination IN (?%s))`,
		t.Held, strings.Repeat(", ?", len(destinations)-1))
	blocked, err := QueryColumn[int64](tx, q.store.WhereIn(`SELECT id FROM `+t.Pending+` AS p`, "id", stillBlocked), args...)
	if err != nil {
		return err
	}
	ids = JSONList(blocked)
	if err := tx.Exec(q.store.WhereIn(t.copyRows(t.Pending, t.Held), "id", ""), ids); err != nil {
		return err
	}
	return q.Delete(tx, ids)
}

func (q *queueTables) copyRows(from, to string) string {
	return fmt.Sprintf(`INSERT INTO %s (%s) SELECT %[2]s FROM %s`, to, q.columns(), from)
}

// Retry makes parked rows pending again, each ahead of the rows that it held.
// If an id isn't parked, nothing changes.
func (q *Queue[P]) Retry(ctx context.Context, ids []int64) error {
	return q.store.Write(ctx, func(tx Tx) error { return q.release(tx, q.clearReason(), ids) })
}

// RetryAll retries every parked row.
func (q *Queue[P]) RetryAll(ctx context.Context) error {
	return q.store.Write(ctx, func(tx Tx) error {
		ids, err := QueryColumn[int64](tx, q.store.Statement(`SELECT id FROM `+q.tables.Held+` WHERE reason IS NOT NULL`))
		if err != nil {
			return err
		}
		return q.release(tx, q.clearReason(), ids)
	})
}

// Discard deletes parked rows, and makes the rows that they held pending again.
// If an id isn't parked, nothing changes.
func (q *Queue[P]) Discard(ctx context.Context, ids []int64) error {
	return q.store.Write(ctx, func(tx Tx) error { return q.release(tx, `DELETE FROM `+q.tables.Held, ids) })
}

// Replace retries a parked row with another ordering key and payload, which edit returns.
// edit also gets the first row that it holds, or nil. The payload's values are in the
// order of QueueTables.Payload.
func (q *Queue[P]) Replace(ctx context.Context, id int64, edit func(row ParkedRow[P], next *ParkedRow[P]) (orderingKey int64, payload []any, err error)) error {
	t := &q.tables
	return q.store.Write(ctx, func(tx Tx) error {
		row, err := q.parkedRow(tx, id)
		if err != nil {
			return err
		}
		next, err := q.firstHeld(tx, row)
		if err != nil {
			return err
		}
		orderingKey, payload, err := edit(row, next)
		if err != nil {
			return err
		}
		// The release comes first, since it finds the held rows by the old ordering key.
		if err := q.release(tx, q.clearReason(), []int64{id}); err != nil {
			return err
		}
		update := fmt.Sprintf(`UPDATE %s SET %s = ?, lane = ? WHERE id = ?`, t.Pending, strings.Join(t.Payload, " = ?, "))
		return tx.Exec(q.store.Statement(update), append(payload, orderingKey, id)...)
	})
}

func (q *Queue[P]) clearReason() string { return `UPDATE ` + q.tables.Held + ` SET reason = NULL` }

// release applies the statement unpark to parked rows. Then it moves the rows with their
// ordering keys back to the Pending table. They keep their ids, and so their order.
func (q *Queue[P]) release(tx Tx, unpark string, ids []int64) error {
	t := &q.tables
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	idList := JSONList(ids)
	keys, err := QueryColumn[int64](tx, q.store.WhereIn(`SELECT lane FROM `+t.Held, "id", ` AND reason IS NOT NULL`), idList)
	if err != nil {
		return err
	}
	if len(keys) < len(ids) {
		return fmt.Errorf("%w: found %d of %d", ErrNotParked, len(keys), len(ids))
	}
	if err := tx.Exec(q.store.WhereIn(unpark, "id", ""), idList); err != nil {
		return err
	}
	// The rows come back below the Pollers' watermarks. This count makes those void.
	if err := tx.Exec(q.store.Statement(`UPDATE ` + t.state + ` SET edits = edits + 1`)); err != nil {
		return err
	}
	// Another Poller's destinations can have the same ordering key. Its parked row stays,
	// and it holds the others again.
	keyList := JSONList(keys)
	if err := tx.Exec(q.store.WhereIn(t.copyRows(t.Held, t.Pending), "lane", ` AND reason IS NULL`), keyList); err != nil {
		return err
	}
	return tx.Exec(q.store.WhereIn(`DELETE FROM `+t.Held, "lane", ` AND reason IS NULL`), keyList)
}
