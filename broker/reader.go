package broker

import (
	"context"
	"regexp"
	"time"
)

// A Subscription says what a Reader reads. Exactly one of Topics, Pattern and
// Partitions is set. Topics and partitions that appear later are picked up
// within seconds.
type Subscription struct {
	Topics []string
	// Pattern selects the topics that it matches, except the server's own.
	Pattern *regexp.Regexp
	// Partitions can't be combined with Group.
	Partitions []Partition

	// Group is the group to join. With none, the reader reads every partition
	// and can't commit.
	Group string

	// Start is where to begin when the group has no stored offset. A partition
	// without an entry is read from the oldest message kept.
	Start Offsets
	// Logs has the logs of Start's offsets. If it isn't nil, Start covers all the
	// partitions that there were, so any other is newer, and begins at offset 0.
	Logs map[Partition]Log

	// MaxBufferedBytes is the memory for messages that are read ahead, counted
	// after decompression. The reader holds at most half of it, and a Fetch returns at most an
	// eighth. A larger message is still read. 0 is DefaultMaxBufferedBytes.
	MaxBufferedBytes int

	// MaxWait is how long the server may hold one fetch at the end of the log.
	// 0 leaves it to the backend.
	MaxWait time.Duration

	// Granted, if set, may be told of a lease as it is created, so that a caller that
	// isn't fetching can store its start. Fetch reports the lease too. It must not block.
	Granted func(*Lease)
	// Finished, if set, is asked for a last offset to commit when a lease is
	// handed over in an orderly rebalance. A backend may ask at other times
	// too, so it must change nothing, and it must not block.
	Finished func(*Lease) (next int64, ok bool)
	// Unfinished, if set, is asked for the first offset that the caller still needs
	// of a lease that was revoked while the partition stays with this reader. The next
	// lease starts no later. Without it, that is all that Fetch hasn't returned.
	// It must not block.
	Unfinished func(*Lease) int64
}

// DefaultMaxBufferedBytes is the default of Subscription.MaxBufferedBytes.
const DefaultMaxBufferedBytes = 64 << 20

// StartOf returns where p begins when the group has no stored offset. Unless exact
// is true, that stands for the oldest message kept, and what is deleted is no gap.
func (s Subscription) StartOf(p Partition) (start Position, exact bool) {
	return Position{s.Start[p], s.Logs[p]}, s.Start[p] > 0 || s.Logs != nil
}

// A Reader reads committed messages: never a rolled-back one, or a marker. It
// keeps its place in the group by itself, however long its caller is away.
type Reader interface {
	// Fetch returns as soon as it has chunks or news of the assignment. With
	// neither, it returns nothing after wait, or earlier if the backend has no
	// long poll. Calls don't overlap.
	//
	// A failure is an error, never an empty result. The result counts even with
	// an error, so that nothing read is lost. After ErrUnavailable the backend
	// reconnects, and Fetch can be called again. A gap that reaches past what Fetch
	// has returned is also a *GapError, once, and the next call continues after it.
	Fetch(ctx context.Context, wait time.Duration) (Fetched, error)

	// Commit stores, for each lease's partition, the offset to read next, with the
	// lease's log and note. If a lease is revoked, its offset isn't stored, the others
	// are, and the error is ErrRevoked. It may overlap with Fetch, but not with itself.
	Commit(ctx context.Context, next map[*Lease]int64) error

	// Close revokes the leases and leaves the group. It commits nothing, makes a
	// running Fetch return ErrClosed, is idempotent and leaves no goroutine.
	Close(ctx context.Context) error
}

// A GroupMember is a Reader that can ask its group about the other members. That tells
// whether a new partition is another member's, or may yet be assigned to this reader.
type GroupMember interface {
	// AssignedToOthers reports whether each of the partitions is assigned to another
	// member. It is false while the group rebalances. It doesn't overlap with Fetch.
	AssignedToOthers(ctx context.Context, partitions []Partition) (bool, error)
}

// A Pauser is a Reader that can stop fetching some partitions while it goes on with the
// others. Without it, a caller that has no room for one partition must stop calling Fetch.
type Pauser interface {
	// SetPaused pauses or resumes the lease's partition. A Fetch that begins while it is paused
	// returns none of its messages, and the reader holds no memory for them. After it is resumed
	// they follow without a hole, also in a Fetch that is already waiting. A new lease isn't
	// paused. SetPaused doesn't block, and may overlap with any call. Gaps and new leases are still
	// reported, a gap at the latest when the partition is resumed.
	//
	// While all partitions are paused, Fetch waits even without Caps.LongPoll. A caller that
	// sleeps between fetches must end its sleep when it resumes one.
	SetPaused(lease *Lease, paused bool)
}

// Fetched is the result of one Fetch.
type Fetched struct {
	// Granted has the leases created since the last Fetch. A lease comes no later
	// than its first chunk.
	Granted []*Lease
	// Assigned is false while the reader is waiting for its assignment.
	Assigned bool
	// Gaps come after all that earlier calls returned, and before Chunks.
	Gaps   []Gap
	Chunks []Chunk
}

// A Chunk is a run of messages from one partition, in offset order. Offsets can
// have holes. Under one lease they only rise.
type Chunk struct {
	Lease *Lease
	// Messages is the caller's to keep. It is empty when only markers and
	// rolled-back messages were read.
	Messages []Message
	// Next is the offset after all that was read, shown or not.
	Next int64
	// End is the partition's Bounds.End at the time.
	End int64
}
