package broker

import (
	"context"
	"errors"
	"time"
)

// The errors of transactions. With either, nothing of the transaction is stored.
var (
	// ErrFenced: a newer producer has taken the transactional id. Usually two
	// replicas share one.
	ErrFenced = errors.New("transactional id taken by another producer")
	// ErrTxTimeout: the transaction was open for longer than its time-out.
	ErrTxTimeout = errors.New("transaction timed out")
)

// A Transactor is a Broker with transactions. Their messages are stored once and
// on every replica in sync, whatever the Broker's settings for other sends. One
// that can't do that under its settings returns errors.ErrUnsupported.
type Transactor interface {
	// OpenTxProducer takes the transactional id. When it returns, the id's earlier
	// holder is fenced, and a transaction that it left open has been rolled back.
	// The server rolls back any transaction that is open for longer than timeout.
	OpenTxProducer(ctx context.Context, id string, timeout time.Duration) (TxProducer, error)
}

// A TxProducer runs one transaction at a time. Only calls of Produce may overlap.
// After an error from any method it is unusable: close it and open another.
type TxProducer interface {
	Begin() error
	// Produce is Broker.Produce within the transaction. Readers see m only after Commit.
	Produce(m *Message, route Route, done func(error))
	// Commit waits for the messages, then stores them and the offsets, all or none.
	// With ErrOutcomeUnknown it may be either. With any other error it is none, and
	// it has tried to roll back. A revoked lease is ErrRevoked.
	Commit(ctx context.Context, consumed ...Consumed) error
	// Abort rolls the transaction back.
	Abort(ctx context.Context) error
	// Close is idempotent. A transaction still open ends with its time-out.
	Close(ctx context.Context) error
}

// Consumed is a group's progress, for a transaction to store.
type Consumed struct {
	Group   string
	Offsets Offsets
	// Reader and Leases fence the commit of a group's member. Without a Reader it
	// is one from outside, for a group that has no members: the server doesn't check.
	// An offset is stored with the log and the note of its partition's lease.
	Reader Reader
	Leases []*Lease
	// Notes, with Caps.TxNotes, are stored in place of the leases' notes. Each has up to 2 KiB.
	Notes map[Partition]string
}
