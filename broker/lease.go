package broker

import (
	"sync"
	"sync/atomic"
)

// A Lease is the right to read and commit one partition. Every assignment creates a
// new one, so work begun before a rebalance can't commit after it. A lease is also
// revoked when its topic is deleted, and when its log is truncated.
type Lease struct {
	Partition Partition
	// Start is the offset at which reading begins.
	Start int64
	// Stored says whether Start is the group's stored offset.
	Stored bool

	revoked atomic.Bool
	log     atomic.Pointer[Log]
	note    atomic.Pointer[string]

	makeDone sync.Once
	done     chan struct{}
}

// Revoke ends the lease for good. Backends call it.
func (l *Lease) Revoke() {
	if !l.revoked.Swap(true) {
		close(l.doneChannel())
	}
}

// Done returns a channel that is closed when the lease ends.
func (l *Lease) Done() <-chan struct{} { return l.doneChannel() }

func (l *Lease) doneChannel() chan struct{} {
	l.makeDone.Do(func() { l.done = make(chan struct{}) })
	return l.done
}

// Revoked reports whether the lease has ended.
func (l *Lease) Revoked() bool { return l.revoked.Load() }

// Log returns the log of all the offsets that were read under the lease.
func (l *Lease) Log() Log { return orZero(l.log.Load()) }

// SetLog is for backends, which call it before they grant the lease, and before
// they deliver a message of a later epoch.
func (l *Lease) SetLog(log Log) { l.log.Store(&log) }

// Note returns the note that commits under the lease store; see [Checkpoint].
func (l *Lease) Note() string { return orZero(l.note.Load()) }

// SetNote changes the note. A backend sets the stored one before it grants the lease.
func (l *Lease) SetNote(note string) { l.note.Store(&note) }

func orZero[T any](p *T) (value T) {
	if p != nil {
		return *p
	}
	return value
}
