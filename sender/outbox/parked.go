package outbox

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/waybill-go/waybill/broker"
)

// ErrNotParked is the error of Retry and Discard for an id that no parked row has.
var ErrNotParked = errors.New("no such parked row")

// A Row is a parked message: one that the broker refused for good. Later messages
// with its topic and key wait until it is retried or discarded.
type Row struct {
	ID int64
	// Destination is its sender's.
	Destination string
	// Message has only its Topic if the row is damaged.
	Message broker.Message
	Route   broker.Route
	Reason  string
}

// Parked lists the parked rows, oldest first. The loop's body may call Retry and Discard.
func (o *Outbox) Parked(ctx context.Context) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for after := int64(0); ; {
			page, err := o.parkedAfter(ctx, after)
			if err != nil {
				yield(Row{}, o.failed("list parked rows", err))
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, r := range page {
				if after = r.ID; !yield(r, nil) {
					return
				}
			}
		}
	}
}

func (o *Outbox) parkedAfter(ctx context.Context, id int64) (page []Row, err error) {
	var (
		r     Row
		topic string
		data  []byte
	)
	err = o.read(ctx, func(tx session) error {
		return tx.each([]any{&r.ID, &r.Destination, &topic, &r.Reason, &data}, func() {
			r.Message, r.Route, _ = decode(topic, data) // Reason says so if it is damaged
			page = append(page, r)
		}, o.sql.parked, id)
	})
	return page, err
}

// Retry gives parked rows back to the relay, each ahead of the rows that it held
// back. If an id isn't parked, nothing changes.
func (o *Outbox) Retry(ctx context.Context, ids ...int64) error {
	return o.failed("retry", o.release(ctx, byID(o.sql.retry, ids)))
}

// RetryAll retries every parked row.
func (o *Outbox) RetryAll(ctx context.Context) error {
	return o.failed("retry", o.release(ctx, func(tx session) ([]int64, error) { return column[int64](tx, o.sql.retryAll) }))
}

// Discard deletes parked rows, and lets the rows that they held back go on. If
// an id isn't parked, nothing changes.
func (o *Outbox) Discard(ctx context.Context, ids ...int64) error {
	return o.failed("discard", o.release(ctx, byID(o.sql.discard, ids)))
}

func byID(query string, ids []int64) func(session) ([]int64, error) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	return func(tx session) ([]int64, error) {
		lanes, err := column[int64](tx, query, list(ids))
		if err == nil && len(lanes) < len(ids) {
			err = fmt.Errorf("%w: found %d of %d", ErrNotParked, len(lanes), len(ids))
		}
		return lanes, err
	}
}

// release moves the lanes that find returns back among the pending rows. They keep their ids, and so their order.
func (o *Outbox) release(ctx context.Context, find func(session) (lanes []int64, err error)) error {
	return o.write(ctx, func(tx session) error {
		lanes, err := find(tx)
		if err != nil {
			return err
		}
		if err := tx.exec(o.sql.countEdit); err != nil {
			return err
		}
		if err := tx.exec(o.sql.copyBack, list(lanes)); err != nil {
			return err
		}
		return tx.exec(o.sql.removeBack, list(lanes))
	})
}
