package broker

import (
	"errors"
	"fmt"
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

	// Handled counts the messages that a trigger or an inbox has handled, Retried the handler's
	// failures that were to be tried again, and SetAside the messages that were dead-lettered or parked.
	Handled, Retried, SetAside int64
	// Stuck has the keys or partitions whose handler is failing or hasn't returned for long,
	// oldest first. It lists at most 100, and StuckCount counts them all.
	Stuck      []Stuck
	StuckCount int
	// Paused has the partitions that aren't being fetched, because too much of them is waiting, or a message waits for its schema.
	Paused []Partition
}

// Stuck is a message that holds up the later ones of its key or partition.
type Stuck struct {
	Partition Partition
	Offset    int64
	Key       []byte
	// Since is when its first attempt began.
	Since    time.Time
	Attempts int
	// Err is the handler's last error, or nil if the first attempt is still running.
	Err error
	// Waiting counts the messages in memory behind it.
	Waiting int
}

// String describes s in one line. It quotes the key and the error, which may hold any bytes.
func (s Stuck) String() string {
	text := fmt.Sprintf("%s@%d", s.Partition, s.Offset)
	if s.Key != nil {
		text += fmt.Sprintf(" (key %.100q)", s.Key)
	}
	text += fmt.Sprintf(" holds up %d since %s", s.Waiting, s.Since.Format(time.RFC3339))
	if s.Err == nil {
		return text + ": its handler hasn't returned"
	}
	return fmt.Sprintf("%s: attempt %d failed with %q", text, s.Attempts, s.Err)
}

// Err returns nil if the reader is ready: it has its assignment, and has polled
// successfully since its last error. Otherwise it says why not.
//
// A stuck message is no reason: it would be as stuck on another replica, and one bad message
// would take them out of service in turn. Alert on StuckCount and Paused instead.
func (h Health) Err() error {
	switch {
	case h.LastError != nil && !h.LastPoll.After(h.LastErrorAt):
		return h.LastError
	case !h.Assigned:
		return errors.New("no partitions assigned yet")
	}
	return nil
}
