package durable

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A Filter selects open waits. The zero Filter selects all.
type Filter struct {
	Kind, Key string
	// Overdue selects those whose deadline has passed. They end within a second, unless no replica
	// runs or has their kind, a partition lags, or their key has a parked message.
	Overdue bool
}

// List lists the open waits, the soonest deadline first, and ends after an error. It reads them in pages, each
// in a transaction of its own, so the loop's body may change them.
func (w *Waits) List(ctx context.Context, filter Filter) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		last := int64(never)
		if filter.Overdue {
			last = time.Now().UnixMilli() - 1
		}
		for after, more := (storedWait{deadline: -never}), true; more; {
			var page []openWait
			err := w.store.Read(ctx, func(tx sqlstore.Tx) (err error) {
				page, err = w.listPage(tx, filter.Key, after, last)
				return err
			})
			if err != nil {
				yield(Row{}, w.wrapError("list", err))
				return
			}
			for _, wait := range page {
				selected := (filter.Kind == "" || wait.kind == filter.Kind) && (filter.Key == "" || string(wait.key) == filter.Key)
				if selected && !yield(wait.row(wait.key), nil) {
					return
				}
				after = wait.storedWait
			}
			more = len(page) > 0 && filter.Key == ""
		}
	}
}

// listPage returns all of a key's waits, or else the next after one, up to a last deadline.
func (w *Waits) listPage(tx sqlstore.Tx, key string, after storedWait, last int64) (page []openWait, _ error) {
	const order = ` ORDER BY deadline, token LIMIT 500`
	var row openWait
	read := func(condition string, args ...any) error {
		return tx.ForEachRow([]any{&row.kind, &row.key, &row.args, &row.token, &row.started, &row.deadline}, func() { page = append(page, row) },
			w.store.Statement(`SELECT kind, wait_key, args, token, started, deadline FROM `+w.tables.open+` WHERE `+condition), args...)
	}
	if key != "" {
		err := read(`lane = ? AND deadline + 0 <= ? ORDER BY deadline + 0`, w.lane([]byte(key)), last)
		return page, err
	}
	// One comparison of both columns would use the index on some databases only.
	err := read(`deadline = ? AND token > ?`+order, after.deadline, after.token)
	if err == nil && len(page) < 500 {
		err = read(`deadline > ? AND deadline <= ?`+order, after.deadline, last)
	}
	return page, err
}

// Cancel is for operators. It cancels a kind's waits in a transaction of its own, and calls
// no function. If one isn't open, the error is ErrNotOpen and nothing changes.
func (w *Waits) Cancel(ctx context.Context, kind string, keys ...string) error {
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	// A Write would keep the replicas from storing their progress while it waits for a row.
	err := w.store.Share(ctx, operationTimeout, func(tx sqlstore.Shared) error {
		for _, key := range keys {
			err := w.cancel(kind, key, func(statement sqlstore.Statement, args ...any) error {
				if rows, err := tx.Change(statement, args...); err != nil || rows > 0 {
					return err
				}
				return ErrNotOpen
			})
			if errors.Is(err, ErrNotOpen) {
				return fmt.Errorf("%w: kind %q, key %.100q", err, kind, key)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	if d := w.definition(kind); d != nil && err == nil {
		d.ended[Cancelled].Add(int64(len(keys)))
	}
	return w.wrapError("cancel", err)
}

// Stats are the counts of a kind's open waits.
type Stats struct {
	// Overdue are those of the Open waits whose deadline has passed.
	Open, Overdue int64
	// Oldest is how long the most overdue has been so, or 0.
	Oldest time.Duration
}

// Stats has each kind that is defined or has open waits. It reads all of those once. Any replica can call it.
func (w *Waits) Stats(ctx context.Context) (map[string]Stats, error) {
	all := map[string]Stats{}
	for name := range w.defined() {
		all[name] = Stats{}
	}
	var (
		kind  string
		s     Stats
		first int64
	)
	now := time.Now().UnixMilli()
	query := w.store.Statement(`SELECT kind, count(*), count(CASE WHEN deadline < ? THEN 1 END), min(deadline) FROM ` + w.tables.open + ` GROUP BY kind`)
	err := w.store.Scan(ctx, []any{&kind, &s.Open, &s.Overdue, &first}, func() {
		s.Oldest = 0
		if s.Overdue > 0 {
			s.Oldest = time.UnixMilli(now).Sub(time.UnixMilli(first))
		}
		all[kind] = s
	}, query, now)
	if err != nil {
		return nil, w.wrapError("count", err)
	}
	return all, nil
}

// Counts are what this process has done with a kind's waits. They go up when a transaction has
// committed, except that Definition.Cancel counts at once.
type Counts struct {
	Replied, TimedOut, Cancelled int64
	// Late counts the replies to waits that had ended, which includes repeated ones.
	Late int64
}

// Counts has each kind that is defined.
func (w *Waits) Counts() map[string]Counts {
	all := map[string]Counts{}
	for name, d := range w.defined() {
		all[name] = Counts{d.ended[Replied].Load(), d.ended[TimedOut].Load(), d.ended[Cancelled].Load(), d.late.Load()}
	}
	return all
}
