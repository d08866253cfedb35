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

// A job is a running trigger: what Realtime and Interval share.
type job struct {
	Trigger
	consumer    *Consumer
	args        json.RawMessage
	deadLetters *deadLetters // nil without a topic

	// running ends at shutdown or at the first failure: nothing new starts then.
	running context.Context
	fail    context.CancelCauseFunc
	// working is the handlers' context. It ends DrainTimeout later.
	working context.Context
}

// A failure is the cause with which a job stops itself.
type failure struct{ error }

// runJob runs loop aside, so that a handler that ignores its context can't hold up the return.
func (c *Consumer) runJob(ctx context.Context, t Trigger, loop func(*job)) (err error) {
	if err := c.begin(); err != nil {
		return fmt.Errorf("trigger: %w", err)
	}
	// c.reading stays locked: what the job has taken and not finished can't be read here again.
	defer func() { err = errors.Join(err, windUp(ctx, c.Close)) }()

	j := &job{consumer: c}
	j.running, j.fail = context.WithCancelCause(ctx)
	defer j.fail(nil)
	defer context.AfterFunc(c.life, func() { j.stop(errClosed) })()
	if err := j.prepare(t); err != nil {
		return fmt.Errorf("trigger: %w", err)
	}
	if ctx.Err() == nil {
		c.acknowledge()
	}
	c.waits.release()
	c.queued = true
	for _, t := range c.committer.all() {
		t.queued = true
	}
	working, cutOff := wait.Outlast(j.running, j.DrainTimeout)
	defer cutOff()
	j.working = working

	done := make(chan struct{})
	go func() {
		defer close(done)
		defer c.jobEnded.Store(true)
		j.filterBuffer()
		loop(j)
	}()
	if _, late := wait.For(working, done); late != nil {
		err = fmt.Errorf("a handler was still running after the drain time-out of %v; its message will come again", j.DrainTimeout)
	}
	if f, failed := errors.AsType[failure](context.Cause(j.running)); failed {
		err = errors.Join(f.error, err)
		c.monitor.RecordStop(err)
	}
	if err != nil {
		return fmt.Errorf("trigger: %w", err)
	}
	return nil
}

func (j *job) prepare(t Trigger) (err error) {
	if err := j.consumer.waits.allowOthers(); err != nil {
		return err
	}
	if j.Trigger, err = t.withDefaults(); err != nil {
		return err
	}
	if j.DeadLetterTopic != "" {
		if j.deadLetters, err = j.consumer.openDeadLetters(j.running, j.DeadLetterTopic); err != nil {
			return err
		}
	}
	if j.args, err = matchargs.Encode(j.Args, j.Matcher != nil); err != nil || j.Matcher == nil {
		return err
	}
	return checkArgs(j.running, j.Matcher, j.args)
}

// stop ends the job with err, unless it is ending already.
func (j *job) stop(err error) { j.fail(failure{err}) }

// filterBuffer puts the matcher in the way of all messages, also those that an earlier call fetched.
func (j *job) filterBuffer() {
	if c := j.consumer; j.Matcher != nil {
		fetched := c.buffer
		c.buffer, c.filter = nil, j.filter
		for _, r := range fetched {
			c.accept(r)
		}
	}
}

// filter leaves only the matches in r, so that the rest are holes to all that
// follows. With an error, r ends before the first message that isn't dealt with.
func (j *job) filter(r *run) error {
	all := r.messages
	if len(all) == 0 || r.track.lease.Revoked() {
		return nil
	}
	r.messages = nil
	hits, err := j.Matcher.Match(j.running, matchers.Request{Messages: all, Args: j.args})
	if err != nil {
		r.next = all[0].Offset
		return err
	}
	for _, hit := range hits {
		m := all[hit.Index : hit.Index+1]
		if hit.Err == nil {
			if len(hits) < len(all)/2 {
				m[0] = footprint.Detach(m[0]) // or a batch of rare matches would keep all that was read for it
			}
			r.messages, r.payloads = append(r.messages, m[0]), append(r.payloads, hit.Payload)
		} else if err := j.giveUp(m, &matchers.Error{Message: m[0], Err: hit.Err}, 1); err != nil {
			r.next = m[0].Offset
			return err
		}
	}
	return nil
}

// giveUp returns nil once the messages are dead letters, and otherwise why the job must stop.
func (j *job) giveUp(messages []broker.Message, cause error, attempts int) error {
	if j.deadLetters == nil {
		return cause
	}
	if err := j.deadLetters.write(j.working, messages, cause, attempts); err != nil {
		return errors.Join(cause, err)
	}
	return nil
}
