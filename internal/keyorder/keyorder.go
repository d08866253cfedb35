// Package keyorder keeps a key's messages in order when a server refuses some. The backends share it. Failures
// stops the messages that were queued behind a failed one, and Limit learns how large a batch may be.
package keyorder

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// An Entry is a queued message.
type Entry struct {
	Message *broker.Message
	// Number rises in the order of the calls of Produce.
	Number uint64
	guard  broker.Guard
	pinned bool
}

// NewEntry returns an Entry that has no Number yet.
func NewEntry(m *broker.Message, route broker.Route) Entry {
	return Entry{Message: m, guard: route.Guard, pinned: route.Partition != nil}
}

// Failures remembers which keys have failed on one partition, for as long as messages are queued behind them.
type Failures struct {
	byKey  map[string]failure
	latest failure // of any key
}

type failure struct {
	last uint64 // the number of the newest message that was queued when it failed
	err  error  // the error for the messages up to last
}

// Add records that m has failed. last is the number of the newest message queued so far.
func (f *Failures) Add(m *broker.Message, last uint64, cause error) {
	f.latest = failure{last, Behind(cause)}
	if m.Key == nil {
		return
	}
	if f.byKey == nil {
		f.byKey = map[string]failure{}
	}
	f.byKey[string(m.Key)] = f.latest
}

// Check returns why e must not be sent, or nil. If e has a guard, that alone decides. Otherwise e is stopped
// if it was queued before its key failed, or, if it has no key and names its partition, before any failure.
func (f *Failures) Check(e *Entry) error {
	switch {
	case e.guard != nil:
		return e.guard.Check()
	case e.Number > f.latest.last:
		return nil
	case e.Message.Key != nil:
		if failed := f.byKey[string(e.Message.Key)]; e.Number <= failed.last {
			return failed.err
		}
	case e.pinned:
		return f.latest.err
	}
	return nil
}

// Forget drops the failures once they can stop nothing more. next is the number of the oldest message still
// queued.
func (f *Failures) Forget(next uint64) {
	if f.latest.err != nil && next > f.latest.last {
		*f = Failures{}
	}
}

// Behind returns the error for a message that wasn't sent because an earlier one failed with cause. It is
// broker.ErrEarlierFailed. It also matches those causes that apply to both messages, such as ErrAuth, but not
// one like ErrTooLarge, which would blame the wrong message.
func Behind(cause error) error {
	if errors.Is(cause, broker.ErrEarlierFailed) {
		return cause
	}
	return &earlierFailedError{cause}
}

type earlierFailedError struct{ cause error }

func (b *earlierFailedError) Error() string {
	return fmt.Sprintf("%v (%v)", broker.ErrEarlierFailed, b.cause)
}

func (b *earlierFailedError) Is(target error) bool {
	switch target {
	case broker.ErrEarlierFailed:
		return true
	case broker.ErrUnavailable:
		return errors.Is(b.cause, target) || errors.Is(b.cause, broker.ErrOutcomeUnknown)
	case broker.ErrAuth, broker.ErrUnknownTopic, broker.ErrClosed:
		return errors.Is(b.cause, target)
	}
	return false
}

// Refused returns the error for a message that the server refused, with its size and key.
func Refused(m *broker.Message, cause error) error {
	key := "no key"
	if m.Key != nil {
		key = fmt.Sprintf("the key %.64q", m.Key)
	}
	return fmt.Errorf("the server refused a message of %d bytes with %s: %w", m.Size(), key, cause)
}
