package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A row is a pending message, and how its latest send ended.
type row struct {
	id, lane    int64
	held        bool // its lane has a parked row
	destination string
	message     broker.Message
	route       broker.Route
	insertTime  bool // the message's time seems to be that of its insert, and not its own

	sent   bool
	err    error
	blamed bool // it has been refused with no other row to blame
}

func idsOf(rows []*row) string {
	ids := make([]int64, len(rows))
	for i, r := range rows {
		ids[i] = r.id
	}
	return list(ids)
}

// clockSkew is how far the application's clock may have been from the database's.
const clockSkew = 5 * time.Minute

// pending returns the next batch, in order. A damaged row comes with its error.
func (t *turn) pending(ctx context.Context) (rows []*row, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var (
		r       row
		created int64
		topic   string
		data    []byte
	)
	args := []any{list(t.names)}
	if t.sql.lastID != "" {
		args = append(args, t.floor.epoch, t.floor.id)
	}
	err = t.read(ctx, func(tx session) error {
		return tx.each([]any{&r.id, &r.lane, &created, &r.destination, &topic, &data, &r.held}, func() {
			r.message, r.route, r.err = decode(topic, data)
			r.insertTime = r.err == nil && data[0] == 1 && r.message.Time.Sub(time.UnixMilli(created)).Abs() < clockSkew
			rows = append(rows, new(r))
		}, t.sql.pending, args...)
	})
	if err != nil {
		return nil, fmt.Errorf("read pending rows: %w", err)
	}
	t.floor.polled(rows)
	return rows, nil
}

// dropInsertTimes lets the broker give the rows their time, and reports whether that changes any.
func dropInsertTimes(rows []*row) (changed bool) {
	for _, r := range rows {
		if r.insertTime {
			r.message.Time, r.insertTime, changed = time.Time{}, false, true
		}
	}
	return changed
}

// setAside moves rows out of the pending table: parked if there is a reason, and otherwise held.
func (t *turn) setAside(ctx context.Context, rows []*row, reason sql.NullString) error {
	if len(rows) == 0 {
		return nil
	}
	return t.guarded(ctx, "set rows aside", func(tx session) error {
		moved, err := column[int64](tx, t.sql.copyAside, idsOf(rows), reason, t.number)
		if err != nil {
			return err
		}
		return tx.exec(t.sql.remove, list(moved))
	})
}

func firstError(rows []*row) error {
	for _, r := range rows {
		if r.err != nil {
			return fmt.Errorf("send row %d to %q: %w", r.id, r.message.Topic, r.err)
		}
	}
	return nil
}

func split(rows []*row, test func(*row) bool) (yes, no []*row) {
	for _, r := range rows {
		if test(r) {
			yes = append(yes, r)
		} else {
			no = append(no, r)
		}
	}
	return yes, no
}

func topicsOf(rows []*row) (topics []string) {
	for _, r := range rows {
		topics = append(topics, r.message.Topic)
	}
	return topics
}
