// Package keyorder has what the backends share to keep a key in order when a
// server refuses messages: who may follow a failure, and how large a batch may be.
package keyorder

import (
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
)

// An Entry is a queued message.
type Entry struct {
	Message *broker.Message
	// Number rises in the order of the calls.
	Number uint64
	guard  broker.Guard
	pinned bool
}

// NewEntry returns an Entry that has no Number yet.
func NewEntry(m *broker.Message, route broker.Route) Entry {
	return Entry{Message: m, guard: route.Guard, pinned: route.Partition != nil}
}

// Failures is one partition's failed keys, kept while messages are queued behind them.
type Failures struct {
	byKey  map[string]failure
	latest failure // of any key
}

type failure struct {
	last uint64 // the newest message that was queued at the time
	err  error  // for those behind it
}

// Add notes that m has failed when the messages up to the number last were queued.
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

// Check returns why e must not be sent, or nil.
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

// Forget drops the failures once no message up to the number next is left behind them.
func (f *Failures) Forget(next uint64) {
	if f.latest.err != nil && next > f.latest.last {
		*f = Failures{}
	}
}

// Behind returns the error for a message that is stopped by another's failure. It
// wraps only causes that hold for both, so that it isn't taken for the culprit.
func Behind(cause error) error {
	if errors.Is(cause, broker.ErrEarlierFailed) {
		return cause
	}
	return &behind{cause}
}

type behind struct{ cause error }

func (b *behind) Error() string { return fmt.Sprintf("%v (%v)", broker.ErrEarlierFailed, b.cause) }

func (b *behind) Is(target error) bool {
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

// Refused names the one message that a server has refused.
func Refused(m *broker.Message, cause error) error {
	key := "no key"
	if m.Key != nil {
		key = fmt.Sprintf("the key %.64q", m.Key)
	}
	return fmt.Errorf("the server refused a message of %d bytes with %s: %w", m.Size(), key, cause)
}
