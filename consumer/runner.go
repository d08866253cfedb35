package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/matchargs"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/matchers"
)

// A triggerRunner is the part that Realtime and Interval have in common: the matcher,
// retries, dead letters and shutdown.
type triggerRunner struct {
	Trigger
	consumer    *Consumer
	args        json.RawMessage
	deadLetters *deadLetterWriter // nil without a topic

	// runCtx ends at shutdown or when the trigger fails. No handler starts after that.
	runCtx context.Context
	cancel context.CancelCauseFunc
	// handlerCtx is passed to the handlers. It ends DrainTimeout after runCtx.
	handlerCtx context.Context
}

// A stopCause is the cause of runCtx when the trigger has failed, as opposed to a shutdown.
type stopCause struct{ error }

// A runKind is what errors call a run, and the work that it does.
type runKind struct{ name, work string }

var asTrigger = runKind{"trigger", "a handler"}

// runTrigger runs loop until shutdown or failure, and then closes the consumer. loop has
// its own goroutine, so that a handler that ignores its context can't block the return.
func (c *Consumer) runTrigger(ctx context.Context, kind runKind, t Trigger, lockReading func() error, loop func(*triggerRunner)) (err error) {
	if err := lockReading(); err != nil {
		return fmt.Errorf("%s: %w", kind.name, err)
	}
	// c.reading is never unlocked. A later call would miss the messages that the trigger
	// took from the buffer and didn't finish.
	defer func() { err = errors.Join(err, runWithGrace(ctx, c.Close)) }()

	r := &triggerRunner{consumer: c}
	r.runCtx, r.cancel = context.WithCancelCause(c.withCallSite(ctx))
	defer r.cancel(nil)
	defer context.AfterFunc(c.lifetime, func() { r.stop(errClosed) })()
	if err := r.prepare(t); err != nil {
		return fmt.Errorf("%s: %w", kind.name, err)
	}
	if ctx.Err() == nil {
		c.ackLastBatch()
	}
	c.waitGuard.ownGroupIfMatched()
	c.queuedForHandlers = true
	for _, ps := range c.committer.all() {
		ps.queuedForHandlers = true
	}
	handlerCtx, cancelHandlers := wait.Outlast(r.runCtx, r.DrainTimeout)
	defer cancelHandlers()
	r.handlerCtx = handlerCtx

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer c.triggerEnded.Store(true)
		r.filterBuffer()
		loop(r)
	}()
	if _, late := wait.For(handlerCtx, done); late != nil {
		err = fmt.Errorf("%s was still running after the drain time-out of %v; its message will come again", kind.work, r.DrainTimeout)
	}
	if f, failed := errors.AsType[stopCause](context.Cause(r.runCtx)); failed {
		err = errors.Join(f.error, err)
		c.monitor.RecordStop(err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", kind.name, err)
	}
	return nil
}

// prepare checks the trigger's settings, and opens its dead-letter topic.
func (r *triggerRunner) prepare(t Trigger) (err error) {
	if err := r.consumer.waitGuard.checkPollAllowed(); err != nil {
		return err
	}
	if r.Trigger, err = t.withDefaults(); err != nil {
		return err
	}
	if r.DeadLetterTopic != "" {
		if r.deadLetters, err = r.consumer.openDeadLetters(r.runCtx, r.DeadLetterTopic); err != nil {
			return err
		}
	}
	r.args, err = matchargs.Encode(r.Args, r.Matcher != nil)
	if err != nil || r.Matcher == nil {
		return err
	}
	return checkArgs(r.runCtx, r.Matcher, r.args)
}

// stop ends the trigger with err, unless it is already ending.
func (r *triggerRunner) stop(err error) { r.cancel(stopCause{err}) }

// filterBuffer installs the matcher as the consumer's filter, and applies it to what an
// earlier Poll or Await left in the buffer.
func (r *triggerRunner) filterBuffer() {
	if c := r.consumer; r.Matcher != nil {
		fetched := c.buffer
		c.buffer, c.filter = nil, r.filter
		for _, seg := range fetched {
			c.addToBuffer(seg)
		}
	}
}

// filter removes the messages that don't match from seg. Commits then pass them like any
// offset without a message. With an error, seg ends before the message that failed.
func (r *triggerRunner) filter(seg *segment) error {
	all := seg.messages
	if len(all) == 0 || seg.partition.revoked() {
		return nil
	}
	seg.messages = nil
	hits, err := r.Matcher.Match(r.runCtx, matchers.Request{Messages: all, Args: r.args})
	if err != nil {
		seg.next = all[0].Offset
		return err
	}
	for _, hit := range hits {
		m := all[hit.Index : hit.Index+1]
		if hit.Err == nil {
			if len(hits) < len(all)/2 {
				// Copy a rare match, or it would keep its whole fetch in memory.
				m[0] = footprint.Detach(m[0])
			}
			seg.messages, seg.payloads = append(seg.messages, m[0]), append(seg.payloads, hit.Payload)
		} else if err := r.deadLetterOrFail(m, &matchers.Error{Message: m[0], Err: hit.Err}, 1); err != nil {
			seg.next = m[0].Offset
			return err
		}
	}
	return nil
}

// deadLetterOrFail sends the messages to the dead-letter topic. If there is none, or the
// send fails, it returns the error that the trigger must stop with.
func (r *triggerRunner) deadLetterOrFail(messages []broker.Message, cause error, attempts int) error {
	if r.deadLetters == nil {
		return cause
	}
	if err := r.deadLetters.write(r.handlerCtx, messages, cause, attempts); err != nil {
		return errors.Join(cause, err)
	}
	r.consumer.health.setAside.Add(int64(len(messages)))
	return nil
}
