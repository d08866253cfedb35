package sqlstore

import (
	"context"
	"fmt"
	"iter"
	"slices"
)

// A ParkedRow is a row of the Held table.
type ParkedRow[P any] struct {
	ID, OrderingKey int64
	// Created is the time of the insert, as Store.Now gives it.
	Created     int64
	Destination string
	Payload     P
	// Reason and Held, the number of rows that wait behind this one, are zero for a row that is only held.
	Reason string
	Held   int64
}

// A page of a list ends with the row that reaches either limit.
const (
	pageRows  = 2048
	pageBytes = 4 << 20
)

// Parked lists the parked rows, oldest first, and ends after an error. It reads them a page
// at a time and keeps no transaction open, so the loop's body may call Retry and Discard.
func (q *Queue[P]) Parked(ctx context.Context) iter.Seq2[ParkedRow[P], error] {
	query := fmt.Sprintf(`SELECT id, length(%s) FROM %s WHERE reason IS NOT NULL ORDER BY id`, q.tables.SizeColumn, q.tables.Held)
	return q.list(ctx, q.readParked, func(tx Tx) ([][]int64, error) { return pagesOf(tx, q.store.Statement(query)) })
}

// Row returns a parked row, or ErrNotParked.
func (q *Queue[P]) Row(ctx context.Context, id int64) (row ParkedRow[P], err error) {
	err = q.store.Read(ctx, func(tx Tx) error {
		row, err = q.parkedRow(tx, id)
		return err
	})
	return row, err
}

// Held lists the rows that wait behind a parked row, in order, as Parked lists its rows.
func (q *Queue[P]) Held(ctx context.Context, id int64) iter.Seq2[ParkedRow[P], error] {
	return q.list(ctx, q.readHeld, func(tx Tx) ([][]int64, error) {
		parked, err := q.parkedRow(tx, id)
		if err != nil {
			return nil, err
		}
		return q.heldPages(tx, parked)
	})
}

func (q *Queue[P]) list(ctx context.Context, read func(Tx, []int64) ([]ParkedRow[P], error), findPages func(Tx) ([][]int64, error)) iter.Seq2[ParkedRow[P], error] {
	return func(yield func(ParkedRow[P], error) bool) {
		var pages [][]int64
		err := q.store.Read(ctx, func(tx Tx) (err error) {
			pages, err = findPages(tx)
			return err
		})
		for i := 0; err == nil && i < len(pages); i++ {
			var rows []ParkedRow[P]
			err = q.store.Read(ctx, func(tx Tx) (err error) {
				rows, err = read(tx, pages[i])
				return err
			})
			for j := 0; err == nil && j < len(rows); j++ {
				if !yield(rows[j], nil) {
					return
				}
			}
		}
		if err != nil {
			yield(ParkedRow[P]{}, err)
		}
	}
}

// pagesOf runs a query for ids and sizes, and divides the ids into pages.
func pagesOf(tx Tx, query Statement, args ...any) (pages [][]int64, err error) {
	var id, size, total int64
	err = tx.ForEachRow([]any{&id, &size}, func() {
		if len(pages) == 0 || len(pages[len(pages)-1]) == pageRows || total >= pageBytes {
			pages, total = append(pages, nil), 0
		}
		pages[len(pages)-1] = append(pages[len(pages)-1], id)
		total += size
	}, query, args...)
	return pages, err
}

// A laneCount counts the rows in the Held table that have one ordering key and destination.
type laneCount struct {
	destination  string
	parked, held int64
}

func (q *Queue[P]) countLanes(tx Tx, orderingKeys []int64) (map[int64][]laneCount, error) {
	var (
		counts = map[int64][]laneCount{}
		key    int64
		c      laneCount
	)
	query := q.store.WhereIn(`SELECT lane, destination, count(reason), count(*) - count(reason) FROM `+q.tables.Held, "lane", ` GROUP BY lane, destination`)
	err := tx.ForEachRow([]any{&key, &c.destination, &c.parked, &c.held}, func() { counts[key] = append(counts[key], c) },
		query, JSONList(slices.Compact(slices.Sorted(slices.Values(orderingKeys)))))
	return counts, err
}

// isBehind reports whether the held rows wait for the parked row of a destination. Another
// Poller's destination can have the same ordering key, and then has a parked row of its own.
func (c laneCount) isBehind(destination string) bool {
	return c.destination == destination || c.parked == 0
}

// heldPages returns the ids of the rows behind a parked one.
func (q *Queue[P]) heldPages(tx Tx, parked ParkedRow[P]) ([][]int64, error) {
	counts, err := q.countLanes(tx, []int64{parked.OrderingKey})
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf(`SELECT id, length(%s) FROM %s WHERE lane = ? AND reason IS NULL`, q.tables.SizeColumn, q.tables.Held)
	args := []any{parked.OrderingKey}
	for _, c := range counts[parked.OrderingKey] {
		if !c.isBehind(parked.Destination) {
			query, args = query+` AND destination <> ?`, append(args, c.destination)
		}
	}
	return pagesOf(tx, q.store.Statement(query+` ORDER BY id`), args...)
}

// firstHeld returns the first row behind a parked one, or nil.
func (q *Queue[P]) firstHeld(tx Tx, parked ParkedRow[P]) (*ParkedRow[P], error) {
	pages, err := q.heldPages(tx, parked)
	if err != nil || len(pages) == 0 {
		return nil, err
	}
	rows, err := q.readHeld(tx, pages[0][:1])
	if len(rows) == 0 {
		return nil, err
	}
	return &rows[0], err
}

func (q *Queue[P]) parkedRow(tx Tx, id int64) (ParkedRow[P], error) {
	rows, err := q.readParked(tx, []int64{id})
	switch {
	case err != nil:
		return ParkedRow[P]{}, err
	case len(rows) == 0:
		return ParkedRow[P]{}, fmt.Errorf("%w: %d", ErrNotParked, id)
	}
	return rows[0], nil
}

// readParked returns those of the rows that are still parked.
func (q *Queue[P]) readParked(tx Tx, ids []int64) ([]ParkedRow[P], error) {
	rows, err := q.readRows(tx, ids, `reason IS NOT NULL`)
	if err != nil {
		return nil, err
	}
	keys := make([]int64, len(rows))
	for i, row := range rows {
		keys[i] = row.OrderingKey
	}
	counts, err := q.countLanes(tx, keys)
	for i, row := range rows {
		for _, c := range counts[row.OrderingKey] {
			if c.isBehind(row.Destination) {
				rows[i].Held += c.held
			}
		}
	}
	return rows, err
}

// readHeld returns those of the rows that are still held.
func (q *Queue[P]) readHeld(tx Tx, ids []int64) ([]ParkedRow[P], error) {
	return q.readRows(tx, ids, `reason IS NULL`)
}

func (q *Queue[P]) readRows(tx Tx, ids []int64, condition string) (rows []ParkedRow[P], err error) {
	query := q.store.WhereIn(`SELECT coalesce(reason, ''), `+q.tables.columns()+` FROM `+q.tables.Held, "id", ` AND `+condition+` ORDER BY id`)
	var row ParkedRow[P]
	dest := append([]any{&row.Reason, &row.ID, &row.OrderingKey, &row.Created, &row.Destination}, q.fields(&row.Payload)...)
	err = tx.ForEachRow(dest, func() { rows = append(rows, row) }, query, JSONList(ids))
	return rows, err
}
