package sender

import (
	"fmt"
	"strings"

	"github.com/waybill-go/waybill/broker"
)

// An UndeliveredError sums up failed sends. It wraps the first error of each outcome,
// with the number of its message. In a batch that is its index. Otherwise a Sender numbers
// the messages that it queues, from 1.
type UndeliveredError struct {
	NotStored int // safe to send again
	Unknown   int // may or may not be stored

	causes []error
}

func (e *UndeliveredError) add(number int, err error) {
	count := &e.NotStored
	if broker.OutcomeOf(err) == broker.Unknown {
		count = &e.Unknown
	}
	*count++
	if *count == 1 {
		e.causes = append(e.causes, fmt.Errorf("message %d: %w", number, err))
	}
}

func (e *UndeliveredError) Error() string {
	texts := make([]string, len(e.causes))
	for i, cause := range e.causes {
		texts[i] = cause.Error()
	}
	return fmt.Sprintf("messages undelivered (%d not stored, %d unknown): %s", e.NotStored, e.Unknown, strings.Join(texts, "; "))
}

func (e *UndeliveredError) Unwrap() []error { return e.causes }

// An outcomeError states its outcome to broker.OutcomeOf, whatever it wraps.
type outcomeError struct {
	error
	outcome broker.Outcome
}

func (e outcomeError) Unwrap() error           { return e.error }
func (e outcomeError) Outcome() broker.Outcome { return e.outcome }

// Stats counts a Sender's messages since it was made.
type Stats struct {
	// Stored, NotStored and Unknown count messages by outcome, and Staged those
	// given to a parent transaction, whose outcome is theirs.
	Stored, NotStored, Unknown, Staged int64
	// Queued is how many are queued and not yet reported.
	Queued int64
	// UnresolvedKeys is how often the key's path or function found nothing.
	UnresolvedKeys int64
}

func (s *Stats) count(err error) {
	switch broker.OutcomeOf(err) {
	case broker.Stored:
		s.Stored++
	case broker.NotStored:
		s.NotStored++
	case broker.Unknown:
		s.Unknown++
	}
}
