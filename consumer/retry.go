package consumer

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// Retry says how often a handler that fails or panics is called again.
type Retry struct {
	// Attempts counts the first call too. Default 3, and with a dead-letter topic
	// 15, which at the default pauses outlast an outage of a minute. While no handler
	// succeeds, Realtime with a dead-letter topic counts the attempts of only some messages.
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

// IsPermanent reports whether err is, or wraps, an error from Permanent.
func IsPermanent(err error) bool {
	_, is := errors.AsType[permanentError](err)
	return is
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

// An outcome is what follows a call of the handler.
type outcome int

const (
	finish outcome = iota // it succeeded, or the messages are dead-lettered
	retry
	giveUp // the trigger is ending or the lease is revoked, and the messages stay unfinished
)

// judge decides what follows an attempt that returned err, and sends the dead letters if it was
// the last. spared is how many attempts don't count, and pause is the time until a retry.
func (r *triggerRunner) judge(messages []broker.Message, attempt, spared int, err error, revoked bool) (_ outcome, pause time.Duration) {
	switch {
	case err == nil && r.handlerCtx.Err() == nil:
		return finish, 0
	case r.runCtx.Err() != nil || revoked:
		return giveUp, 0 // that may have caused the failure, so don't dead-letter the messages for it
	}
	if r.isLast(attempt-spared, err) {
		if err := r.deadLetterOrFail(messages, &HandlerError{messages, attempt, err}, attempt); err != nil {
			r.stop(err)
			return giveUp, 0
		}
		return finish, 0
	}
	return retry, r.noteRetry(&messages[0], attempt, err)
}

// isLast reports whether no attempt follows one that has failed with err.
func (r *triggerRunner) isLast(attempt int, err error) bool {
	return IsPermanent(err) || attempt >= r.Retry.Attempts
}

// noteRetry counts and logs a failure, and returns the pause before the next attempt.
func (r *triggerRunner) noteRetry(m *broker.Message, attempt int, err error) time.Duration {
	r.consumer.health.retried.Add(1)
	r.consumer.cfg.Logger.Warn("handler failed; trying again", "message", m.Place(), "attempt", attempt, "error", err)
	return wait.Backoff(r.Retry.Backoff, attempt-1, r.Retry.MaxBackoff)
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
