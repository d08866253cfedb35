// Package inboxext is the contract by which durable waits run on the inbox. The inbox keeps
// the transactions, the positions and the parked messages. The extension supplies the messages.
package inboxext

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A Stream is what the inbox uses of a consumer.Stream, which documents the methods.
type Stream interface {
	Partition() broker.Partition
	Position() broker.Position
	CheckNew() error
	Seek(ctx context.Context, to broker.Position) error
	Read(ctx context.Context, wait time.Duration) ([]broker.Message, error)
	Resolve(ctx context.Context, m *broker.Message) error
	Finish(next int64)
	Stopping() <-chan struct{}
	Count(handled, retried, setAside int)
	SetStuck(m *broker.Message, since time.Time, err error)
}

// An Extension takes the place of the inbox's consumer.
type Extension struct {
	Group string
	// Lane returns a number for a message's key. Messages with one number stay in order,
	// whatever their topic. Scope tells these lanes from those of other runs.
	Lane  func(key []byte) int64
	Scope int64
	// Polled is the topic of a stream that reads from tables. It returns a message again until that has
	// been dealt with, so the inbox holds none of its messages.
	Polled string
	// Parking is called in the transaction that parks m, and returns what to store.
	Parking func(tx sqlstore.Tx, m broker.Message) (broker.Message, error)
	// Streams is like Consumer.Streams.
	Streams func(ctx context.Context, host Host) error
}

// A Host is the running inbox.
type Host struct {
	// Apply turns a stream's messages into transactions, until the stream is stopping.
	Apply        func(ctx context.Context, s Stream) error
	DrainTimeout time.Duration
	// Parked is the table whose column lane has the lanes with a parked message.
	Parked string
	// Offsets returns the stored positions of those partitions that have one.
	Offsets func(tx sqlstore.Tx, partitions []broker.Partition) (broker.Offsets, error)
}
