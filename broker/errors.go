package broker

import "errors"

// Backends wrap these errors around the cause; test for them with errors.Is.
var (
	// ErrOutcomeUnknown: the message may or may not be stored. Sending it again
	// can double it.
	ErrOutcomeUnknown = errors.New("outcome unknown")
	// ErrUnavailable: the server can't be reached or can't serve just now.
	// Trying again can succeed.
	ErrUnavailable = errors.New("broker unavailable")
	// ErrAuth: credentials or a certificate were refused, or a right is missing.
	ErrAuth = errors.New("access denied")
	// ErrUnknownTopic: the topic doesn't exist.
	ErrUnknownTopic = errors.New("no such topic")
	// ErrUnknownPartition: the topic has no partition with that ID.
	ErrUnknownPartition = errors.New("no such partition")
	// ErrTooLarge: the message exceeds the client's or the server's limit.
	ErrTooLarge = errors.New("message too large")
	// ErrEarlierFailed: the message wasn't sent, since an earlier one of its key
	// failed. Nothing is known to be wrong with it.
	ErrEarlierFailed = errors.New("not sent, to keep the order after an earlier message failed")
	// ErrRevoked: the partition was reassigned, and its next owner reads the
	// uncommitted messages again.
	ErrRevoked = errors.New("partition revoked")
	// ErrGap: messages left the log before they were read, through retention,
	// deletion or truncation. A *GapError has the range.
	ErrGap = errors.New("unread messages are gone")
	// ErrGroupActive: only its members can commit for a group that has some.
	ErrGroupActive = errors.New("group has live members")
	// ErrClosed: Close was called.
	ErrClosed = errors.New("closed")
)

// An Outcome is one of the three ways in which a send ends.
type Outcome int

// The outcomes of a send.
const (
	Stored    Outcome = iota + 1
	NotStored         // safe to send again
	Unknown           // sending again can double the message
)

// Queued stands for the outcome of a send that hasn't ended. Only a receipt can tell it.
const Queued = Unknown + 1

// OutcomeOf tells the outcome of a send from its error. An error that comes after
// the send can state it, with a method Outcome() Outcome.
func OutcomeOf(err error) Outcome {
	if err == nil {
		return Stored
	}
	var stated interface{ Outcome() Outcome }
	switch {
	case errors.As(err, &stated):
		return stated.Outcome()
	case errors.Is(err, ErrOutcomeUnknown):
		return Unknown
	default:
		return NotStored
	}
}

// String returns "stored", "not stored", "queued" or "unknown".
func (o Outcome) String() string {
	switch o {
	case Stored:
		return "stored"
	case NotStored:
		return "not stored"
	case Queued:
		return "queued"
	default:
		return "unknown"
	}
}
