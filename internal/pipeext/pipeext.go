// Package pipeext is the contract by which a pipe runs on a consumer's streams. The consumer keeps
// the group, the retry policy and the dead letters. The pipe says how far it has got.
package pipeext

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Progress is what a pipe commits for a partition.
type Progress struct {
	// Offset is the first that isn't finished.
	Offset int64
	// Ahead says which later ones are. It is empty if none is.
	Ahead string
}

// A Host is what a pipe needs of a partition beyond its consumer.Stream.
type Host interface {
	// Start returns where the stream begins, and whether that is what the group has stored.
	Start() (_ Progress, stored bool)
	// Release stops counting the messages before next against the memory bound. It commits nothing.
	Release(next int64)
	// Finish leaves p to the commit timer.
	Finish(p Progress)
	// Transact calls commit, which must store consumed in a transaction, and keeps other commits
	// away meanwhile. If the outcome is unknown, it learns it from the group.
	Transact(ctx context.Context, p Progress, commit func(consumed broker.Consumed) error) error

	// RetryAfter returns the pause after a failed attempt, and false if it was the last.
	RetryAfter(m *broker.Message, attempt int, err error) (time.Duration, bool)
	// SetFailing replaces the partition's keys that wait for a retry in Health.Stuck.
	SetFailing([]broker.Stuck)

	// DeadLetter returns the ordinary letter for a failure.
	DeadLetter(f Failure) (broker.Message, error)
	// WriteDeadLetter stores the letter, in parts if its topic refuses it.
	// send stores the one record that makes the letter count.
	WriteDeadLetter(ctx context.Context, f Failure, send func(broker.Message) error) error
}

// A Failure is a message that has failed for good.
type Failure struct {
	Message  *broker.Message
	Attempts int
	Err      error
}
