package consumer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// Retry says how often a handler that fails or panics is called again.
type Retry struct {
	// Attempts counts the first call too. Default 3, and with a dead-letter topic
	// 15, which at the default pauses outlast an outage of a minute.
	Attempts int
	// Backoff is the first pause, and doubles up to MaxBackoff. Each pause is
	// shortened at random by up to a fifth. Defaults 100 ms and 10 s.
	Backoff, MaxBackoff time.Duration
}

// Permanent marks a handler's error as one that no retry can cure.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanentError{err}
}

type permanentError struct{ error }

func (p permanentError) Unwrap() error { return p.error }

// A HandlerError is a handler's last failure on a message or a batch.
type HandlerError struct {
	Messages []broker.Message
	Attempts int
	Err      error
}

func (e *HandlerError) Error() string {
	what := e.Messages[0].Place()
	if len(e.Messages) > 1 {
		what = fmt.Sprintf("%d messages from %s", len(e.Messages), what)
	}
	return fmt.Sprintf("handler failed on %s, attempt %d: %v", what, e.Attempts, e.Err)
}

func (e *HandlerError) Unwrap() error { return e.Err }

// callWithRetries calls the handler until it succeeds or the messages are dead-lettered, and
// reports whether they are finished. It gives up at shutdown, or once stillOwned is false.
func (r *triggerRunner) callWithRetries(messages []broker.Message, stillOwned func() bool, call func() error) (finished bool) {
	pause := min(r.Retry.Backoff, r.Retry.MaxBackoff)
	for attempt := 1; ; attempt++ {
		err := r.callRecovering(call)
		if err == nil {
			return true
		}
		// The shutdown may have caused the failure, so don't dead-letter the messages for it.
		if r.runCtx.Err() != nil || !stillOwned() {
			return false
		}
		if _, isPermanent := errors.AsType[permanentError](err); isPermanent || attempt >= r.Retry.Attempts {
			if err := r.deadLetterOrFail(messages, &HandlerError{messages, attempt, err}, attempt); err != nil {
				r.stop(err)
				return false
			}
			return true
		}
		r.consumer.cfg.Logger.Warn("handler failed; trying again", "message", messages[0].Place(), "attempt", attempt, "error", err)
		if wait.Sleep(r.runCtx, pause-rand.N(pause/5+1)) != nil || !stillOwned() {
			return false
		}
		pause = min(2*pause, r.Retry.MaxBackoff)
	}
}

// callRecovering turns a panic in call into an error.
func (r *triggerRunner) callRecovering(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			r.consumer.cfg.Logger.Error("handler panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	return call()
}
