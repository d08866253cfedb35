package outbox

import (
	"context"
	"iter"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrNotParked is the error of Retry and Discard for an id that no parked row has.
var ErrNotParked = sqlstore.ErrNotParked

// A Row is a parked message: one that the broker refused for good. Later messages
// with its topic and key wait until it is retried or discarded.
type Row struct {
	ID int64
	// Destination is that of the sender that wrote the row.
	Destination string
	// Message has only its Topic if the row is damaged.
	Message broker.Message
	Route   broker.Route
	Reason  string
}

// Parked lists the parked rows, oldest first. The loop's body may call Retry and Discard.
func (o *Outbox) Parked(ctx context.Context) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for parked, err := range o.queue.Parked(ctx) {
			if err != nil {
				yield(Row{}, o.wrapError("list parked rows", err))
				return
			}
			r := Row{ID: parked.ID, Destination: parked.Destination, Reason: parked.Reason}
			r.Message, r.Route, _ = sqlstore.DecodeMessage(parked.Payload.topic, parked.Payload.message) // Reason says so if it is damaged
			if !yield(r, nil) {
				return
			}
		}
	}
}

// Retry gives parked rows back to the relay, each ahead of the rows that it held
// back. If an id isn't parked, nothing changes.
func (o *Outbox) Retry(ctx context.Context, ids ...int64) error {
	return o.wrapError("retry", o.queue.Retry(ctx, ids))
}

// RetryAll retries every parked row.
func (o *Outbox) RetryAll(ctx context.Context) error {
	return o.wrapError("retry", o.queue.RetryAll(ctx))
}

// Discard deletes parked rows, and lets the rows that they held back go on. If
// an id isn't parked, nothing changes.
func (o *Outbox) Discard(ctx context.Context, ids ...int64) error {
	return o.wrapError("discard", o.queue.Discard(ctx, ids))
}
