package inbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrNotParked is the error for an id that no parked message has.
var ErrNotParked = sqlstore.ErrNotParked

// A Row is a parked message. Later messages with its group, topic and key are held
// until it has been handled or discarded.
type Row struct {
	// ID is never used for another message.
	ID    int64
	Group string
	// Message has only its topic, partition and offset if the row is damaged.
	Message broker.Message
	// Reason is the last error's text, cut to 1,000 characters.
	Reason   string
	Attempts int
	// Since is when it was parked.
	Since time.Time
	// NextRetry is zero if only an operator retries it, after consumer.Permanent.
	NextRetry time.Time
	// Held counts the messages behind it.
	Held int64
}

func newRow(id int64, from source, m broker.Message, v verdict, since int64, messages int) Row {
	row := Row{ID: id, Group: from.group, Message: m, Reason: v.reason, Attempts: v.attempts, Since: time.UnixMilli(since), Held: int64(messages - 1)}
	if v.due != never {
		row.NextRetry = time.UnixMilli(v.due)
	}
	return row
}

// A parkedRow is a Row with what is needed to change it.
type parkedRow struct {
	Row
	lane   int64
	stored storedMessage
}

// readParked returns the first parked rows with ids from first to last.
func (in *Inbox) readParked(tx sqlstore.Tx, first, last int64) (rows []parkedRow, err error) {
	query := in.store.Statement(`SELECT lane, head, consumer_group, messages, reason, attempts, since, due,
		topic, topic_partition, message_offset, revision, message FROM (
			SELECT lane, head, consumer_group, messages, reason, attempts, since, due FROM ` + in.tables.parked + `
			WHERE head BETWEEN ? AND ? AND reason IS NOT NULL ORDER BY head LIMIT 64
		) AS k JOIN (SELECT id, topic, topic_partition, message_offset, revision, message FROM ` + in.tables.held + `) AS m ON m.id = k.head ORDER BY head`)
	var (
		lane, since int64
		from        source
		count       int
		v           verdict
		m           storedMessage
		data        []byte
	)
	dest := []any{&lane, &m.row, &from.group, &count, &v.reason, &v.attempts, &since, &v.due, &m.Topic, &m.Partition, &m.Offset, &m.value, &data}
	err = tx.ForEachRow(dest, func() {
		m.decode(data)
		rows = append(rows, parkedRow{newRow(m.row, from, m.Message, v, since, count), lane, m})
	}, query, first, last)
	return rows, err
}

func (in *Inbox) findParked(tx sqlstore.Tx, id int64) (parkedRow, error) {
	rows, err := in.readParked(tx, id, id)
	if err != nil {
		return parkedRow{}, err
	}
	if len(rows) == 0 {
		return parkedRow{}, fmt.Errorf("%w: %d", ErrNotParked, id)
	}
	return rows[0], nil
}

// pages lists what read returns, until that is nothing or an error. Each call of read has its own transaction.
func pages[T any](ctx context.Context, in *Inbox, action string, read func(sqlstore.Tx) ([]T, error), yield func(T, error) bool) {
	for {
		var page []T
		err := in.store.Read(ctx, func(tx sqlstore.Tx) (err error) {
			page, err = read(tx)
			return err
		})
		if err != nil {
			yield(*new(T), in.wrapError(action, err))
			return
		}
		if len(page) == 0 || slices.ContainsFunc(page, func(item T) bool { return !yield(item, nil) }) {
			return
		}
	}
}

// Parked lists the parked messages of all groups, in the order in which they were stored, and
// ends after an error. The loop's body may call Retry, Replace and Discard.
func (in *Inbox) Parked(ctx context.Context) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var after int64
		pages(ctx, in, "list parked messages", func(tx sqlstore.Tx) (page []Row, _ error) {
			rows, err := in.readParked(tx, after+1, never)
			for _, row := range rows {
				page, after = append(page, row.Row), row.ID
			}
			return page, err
		}, yield)
	}
}

// Row returns one parked message.
func (in *Inbox) Row(ctx context.Context, id int64) (Row, error) {
	var row parkedRow
	err := in.store.Read(ctx, func(tx sqlstore.Tx) (err error) {
		row, err = in.findParked(tx, id)
		return err
	})
	return row.Row, in.wrapError("read a parked message", err)
}

// Held lists the messages behind a parked one, in order, and ends after an error.
func (in *Inbox) Held(ctx context.Context, id int64) iter.Seq2[broker.Message, error] {
	return func(yield func(broker.Message, error) bool) {
		var head parkedRow
		after := id
		pages(ctx, in, "list held messages", func(tx sqlstore.Tx) (page []broker.Message, err error) {
			if after == id {
				if head, err = in.findParked(tx, id); err != nil {
					return nil, err
				}
			}
			messages, err := in.keys.read(tx, head.lane, after, 256)
			for _, m := range messages {
				page, after = append(page, m.Message), m.row
			}
			return page, err
		}, yield)
	}
}

// Retry makes parked messages due at once. A running inbox looks every second, and
// tries them and then those that they held. If an id isn't parked, nothing changes.
func (in *Inbox) Retry(ctx context.Context, ids ...int64) error {
	return in.edit(ctx, "retry", ids, func(sqlstore.Tx, parkedRow) error { return nil })
}

// RetryAll retries every parked message.
func (in *Inbox) RetryAll(ctx context.Context) error {
	return in.wrapError("retry", in.store.Write(ctx, func(tx sqlstore.Tx) error {
		now := time.Now().UnixMilli()
		return tx.Exec(in.store.Statement(`UPDATE `+in.tables.parked+` SET due = ? WHERE due > ? AND reason IS NOT NULL`), now, now)
	}))
}

// Replace gives a parked message m's value and headers, and retries it. m.Key must be the
// same or nil, since the message keeps its place among those of its key.
func (in *Inbox) Replace(ctx context.Context, id int64, m broker.Message) error {
	return in.edit(ctx, "replace", []int64{id}, func(tx sqlstore.Tx, row parkedRow) error {
		edited := row.Message
		if row.stored.damage != nil {
			edited.Key = m.Key
		}
		if m.Key != nil && !bytes.Equal(m.Key, edited.Key) {
			return fmt.Errorf("the key is %q, and must stay %q", m.Key, edited.Key)
		}
		edited.Value, edited.Headers = m.Value, m.Headers
		return changeOne(tx, in.store.Statement(`UPDATE `+in.tables.held+` SET message = ?, revision = ? WHERE id = ?`),
			sqlstore.EncodeMessage(&edited, broker.Route{}), rand.Int64(), id)
	})
}

// Discard deletes parked messages, and lets those that they held go on. If an id isn't
// parked, nothing changes.
func (in *Inbox) Discard(ctx context.Context, ids ...int64) error {
	return in.edit(ctx, "discard", ids, func(tx sqlstore.Tx, row parkedRow) error {
		_, err := in.keys.remove(tx, row.lane, row.stored.revision, nil)
		return err
	})
}

// edit changes parked messages in one transaction, and makes their keys due. If a retry of
// one is running, change waits for its end.
func (in *Inbox) edit(ctx context.Context, action string, ids []int64, change func(sqlstore.Tx, parkedRow) error) error {
	makeDue := in.store.Statement(`UPDATE ` + in.tables.parked + ` SET due = ?, slow = FALSE WHERE lane = ?`)
	return in.wrapError(action, in.store.Write(ctx, func(tx sqlstore.Tx) error {
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			row, err := in.findParked(tx, id)
			if err == nil {
				err = change(tx, row)
			}
			if errors.Is(err, errStale) {
				err = fmt.Errorf("%w: %d has just been handled", ErrNotParked, id)
			}
			if err == nil {
				err = tx.Exec(makeDue, time.Now().UnixMilli(), row.lane)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}))
}
