package broker

import (
	"errors"
	"time"
)

// Health is how a consumer or a hub is doing, for a readiness probe.
type Health struct {
	// Assigned says whether it has received its assignment, which can be empty.
	Assigned   bool
	Partitions []Partition
	// LastPoll is when a fetch last succeeded, with or without messages.
	LastPoll time.Time
	// LastError is the latest failure, even if it is over.
	LastError   error
	LastErrorAt time.Time
	// Missed counts the offsets that left the log unread, whether reading stopped
	// there or went on. LastGap is the latest such range, or nil.
	Missed  int64
	LastGap *GapError
}

// Err returns nil if the reader is ready: it has its assignment, and has polled
// successfully since its last error. Otherwise it says why not.
func (h Health) Err() error {
	switch {
	case h.LastError != nil && !h.LastPoll.After(h.LastErrorAt):
		return h.LastError
	case !h.Assigned:
		return errors.New("no partitions assigned yet")
	}
	return nil
}
