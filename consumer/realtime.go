package consumer

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// Realtime calls handle for each message as it arrives, and finishes the message
// when that succeeds. It runs until ctx ends or a message fails for good, then
// lets running handlers drain, commits, and closes the Consumer. After a clean
// shutdown it returns nil.
//
// A message that is slow or failing holds up only what [Trigger.Order] puts behind it.
// A handler's context ends with the cause [broker.ErrRevoked] if its partition is revoked.
func (c *Consumer) Realtime(ctx context.Context, t Trigger, handle Handler) error {
	if handle == nil {
		return errNilHandler
	}
	return c.runTrigger(ctx, t, func(r *triggerRunner) {
		s := newScheduler(r, handle)
		f := newFeed(r, func(fl *flow) sink { return &backlog{flow: fl, scheduler: s, next: fl.partition.deliveredTo} })
		c.health.describeWith(func(h *broker.Health) {
			f.describe(h)
			s.describe(h)
		})
		err := f.run()
		if c.fatalErr != nil {
			s.waitUntilEmpty() // the messages before a gap or a matcher's failure are handled first
		}
		r.stop(err)
		s.close()
	})
}

// A worker is a goroutine that calls the handler.
type worker struct {
	*scheduler
	// These are the worker's own, since one counter for all would be slow.
	handled atomic.Int64
	current atomic.Pointer[broker.Message] // in the handler

	turn turn // guarded by the scheduler's lock; zero between turns
}

// A turn is a worker's hold on one queue. It ends at the queue's last job, at a failure, or when
// the time slice is over. The worker takes no lock meanwhile, and keeps no other queue waiting.
type turn struct {
	queue       *queue
	first, last *job
	attempt     int       // of the first job
	slice       int64     // the scheduler's, when the turn began
	began       time.Time // within a time slice, also when its latest job did
}

// maxTurn is the most jobs in a turn, which limits the work under the lock at its end.
const maxTurn = 1024

// work takes turns until the trigger ends.
func (w *worker) work() {
	for t, ok := w.nextTurn(nil); ok; {
		t, ok = w.nextTurn(w.takeTurn(t))
	}
}

// takeTurn handles the turn's jobs in order. It returns the failure of one that must be retried.
func (w *worker) takeTurn(t turn) *failure {
	defer w.current.Store(nil)
	for j, attempt, n := t.first, t.attempt, 1; w.runCtx.Err() == nil; j, attempt, n = j.next, 1, n+1 {
		switch next, pause, err := w.attempt(j, attempt); next {
		case retry:
			return &failure{job: j, attempts: attempt, err: err, pause: pause}
		case giveUp:
			return nil
		case finish:
			j.finish()
		}
		if j == t.last || n == maxTurn || w.slice.Load() != t.slice {
			break
		}
	}
	return nil
}

// attempt calls the handler once.
func (w *worker) attempt(j *job, attempt int) (next outcome, pause time.Duration, err error) {
	ps, ctx := j.run.backlog.partition, j.run.backlog.ctx
	c := j.run.content.Load()
	if c == nil || ps.revoked() {
		return giveUp, 0, nil
	}
	i := c.index(j.bit)
	w.current.Store(&c.messages[i])
	err = w.callRecovering(func() error { return w.handle(ctx, c.delivery(i)) })
	next, pause = w.judge(c.messages[i:i+1], attempt, err, ps.revoked())
	if next == finish && err == nil {
		w.handled.Add(1)
	}
	return next, pause, err
}
