package outbox

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrNotParked is the error for an id that no parked row has.
var ErrNotParked = sqlstore.ErrNotParked

// A Row is a parked message: one that the broker refused for good. Later messages
// with its topic and key wait until it is retried, replaced or discarded.
type Row struct {
	ID int64
	// Destination is that of the sender that wrote the row.
	Destination string
	// Message has only its Topic if the row is damaged.
	Message broker.Message
	Route   broker.Route
	Reason  string
	// Since is when the message was written to the outbox, and Held the number of
	// rows that wait behind it. Both are zero for RelayConfig.OnParked.
	Since time.Time
	Held  int64
}

type parkedRow = sqlstore.ParkedRow[payload]

func rowOf(p parkedRow) Row {
	r := Row{ID: p.ID, Destination: p.Destination, Reason: p.Reason, Since: time.UnixMilli(p.Created), Held: p.Held}
	r.Message, r.Route, _ = p.Payload.decode() // Reason says so if it is damaged
	return r
}

func (p payload) decode() (broker.Message, broker.Route, error) {
	return sqlstore.DecodeMessage(p.topic, p.message)
}

// Parked lists the parked rows, oldest first. The loop's body may change them.
func (o *Outbox) Parked(ctx context.Context) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for p, err := range o.queue.Parked(ctx) {
			if err != nil {
				yield(Row{}, o.wrapError("list parked rows", err))
				return
			}
			if !yield(rowOf(p), nil) {
				return
			}
		}
	}
}

// Row returns one parked row, or ErrNotParked.
func (o *Outbox) Row(ctx context.Context, id int64) (Row, error) {
	p, err := o.queue.Row(ctx, id)
	if err != nil {
		return Row{}, o.wrapError("read a parked row", err)
	}
	return rowOf(p), nil
}

// Held lists the messages that wait behind a parked row, in order. A damaged one has only its Topic.
func (o *Outbox) Held(ctx context.Context, id int64) iter.Seq2[broker.Message, error] {
	return func(yield func(broker.Message, error) bool) {
		for p, err := range o.queue.Held(ctx, id) {
			if !yield(rowOf(p).Message, o.wrapError("list held rows", err)) {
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

var errOtherKey = errors.New("the message has another key than the parked row, and would leave that key's order")

// Replace gives a parked row m's Value, Headers and Time, and retries it. It checks m as a
// send does. m.Key must be the same or nil. The row keeps its Route, and the value of its
// IDHeader, so that a consumer which got the original after all drops the replacement.
//
// If m has another Topic, this row alone goes there. A damaged row gets a new IDHeader.
func (o *Outbox) Replace(ctx context.Context, id int64, m broker.Message) error {
	return o.wrapError("replace", o.queue.Replace(ctx, id, func(row parkedRow, next *parkedRow) (int64, []any, error) {
		old, route, damaged := row.Payload.decode()
		if damaged != nil {
			old, route = remainsOf(row, next, m.Key)
		}
		if m.Key != nil && (old.Key == nil || !bytes.Equal(m.Key, old.Key)) {
			return 0, nil, errOtherKey
		}
		outboxID, ok := old.Header(IDHeader)
		if !ok {
			outboxID = []byte(rand.Text())
		}
		m.Topic, m.Key = cmp.Or(m.Topic, old.Topic), old.Key
		m.Headers = slices.DeleteFunc(slices.Clone(m.Headers), func(h broker.Header) bool { return h.Key == IDHeader })
		m.Headers = append(m.Headers, broker.Header{Key: IDHeader, Value: outboxID})
		if err := o.checkMessage(&m, route, &broker.Destination{Name: row.Destination}); err != nil {
			return 0, nil, err
		}
		orderingKey := row.OrderingKey
		if m.Topic != old.Topic {
			orderingKey = sqlstore.OrderingKey(&m, route)
		}
		return orderingKey, []any{m.Topic, sqlstore.EncodeMessage(&m, route)}, nil
	}))
}

// remainsOf returns what can be known of a damaged row. The row behind it has its key and
// route. Without one, its ordering key still shows whether a given key is the right one.
func remainsOf(row parkedRow, next *parkedRow, key []byte) (broker.Message, broker.Route) {
	m := broker.Message{Topic: row.Payload.topic, Key: key}
	if next != nil {
		if behind, route, err := next.Payload.decode(); err == nil {
			m.Key = behind.Key
			return m, route
		}
	}
	if sqlstore.OrderingKey(&m, broker.Route{}) != row.OrderingKey {
		m.Key = nil
	}
	return m, broker.Route{}
}
