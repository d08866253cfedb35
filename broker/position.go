package broker

import (
	"context"
	"fmt"
)

// A Log says which log an offset belongs to. Offsets are given out again when a
// topic is recreated or truncated, so an offset alone can point at other messages.
// The zero Log is unknown, and stands for the current one.
type Log struct {
	// ID tells the topic from earlier and later ones of its name.
	ID string
	// Epoch is a version of the partition that had all the messages before the
	// offset. It only rises. On Kafka it is the leader epoch plus one, and on Iggy
	// the time of the newest message seen, in microseconds.
	Epoch int64
}

// A Position is the offset to read next, and its log.
type Position struct {
	Offset int64
	Log    Log
}

// Positions holds a Position per partition.
type Positions map[Partition]Position

// Offsets returns the bare offsets.
func (ps Positions) Offsets() Offsets {
	offsets := make(Offsets, len(ps))
	for p, position := range ps {
		offsets[p] = position.Offset
	}
	return offsets
}

// MaxNoteBytes is the longest note that a backend must store.
const MaxNoteBytes = 160

// A Checkpoint is what a group has stored.
type Checkpoint struct {
	Positions Positions
	// Notes has a short ASCII text for each partition, which the backend keeps and
	// doesn't read. Package consumer records in it when the group began, and which
	// wait moved it. A note may outlive its position, and one that all of a topic's
	// partitions share may also cover those that are added later.
	Notes map[Partition]string
}

// A Locator is a Broker that stores a Log with each offset, and so can tell when a
// topic was recreated or truncated.
type Locator interface {
	// Locate returns where each position lies in its partition's current log, and
	// that log. The offset is 0 if the topic was recreated, the first replaced one
	// if the log was truncated below it, and otherwise the same, even if it has been
	// deleted. A partition that doesn't exist has no entry.
	Locate(ctx context.Context, positions Positions) (Positions, error)

	// Checkpoint is Broker.Committed with the logs and the notes. Both give each
	// position as Locate would.
	Checkpoint(ctx context.Context, group string, topics ...string) (Checkpoint, error)

	// CommitCheckpoint is Broker.Commit with the logs and the notes. A position from
	// a log that is gone never counts in the new one, and may be refused with ErrRevoked.
	CommitCheckpoint(ctx context.Context, group string, checkpoint Checkpoint) error
}

// A Gap says that the offsets from From to To-1 have left the lease's log. If they
// were deleted from its front, the lease goes on at To. If the log was truncated
// or its topic deleted, the lease is revoked, and the caller may have read some of them.
type Gap struct {
	Lease    *Lease
	From, To int64
}

// Unread returns the part of the gap from offset next on, or nil if there is none.
func (g Gap) Unread(next int64) *GapError {
	if from := max(g.From, next); from < g.To {
		return &GapError{Partition: g.Lease.Partition, From: from, To: g.To}
	}
	return nil
}

// A GapError is ErrGap with its range: the offsets from From to To-1.
type GapError struct {
	Partition Partition
	From, To  int64
}

func (e *GapError) Error() string {
	return fmt.Sprintf("%v: offsets %d to %d of %s", ErrGap, e.From, e.To-1, e.Partition)
}

func (e *GapError) Unwrap() error { return ErrGap }
