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
	return c.runTrigger(ctx, asTrigger, t, c.lockReading, func(r *triggerRunner) {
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
	handled  atomic.Int64
	reported int64                          // handled, at the end of the last turn
	current  atomic.Pointer[broker.Message] // of the latest call

	turn turn // changed under the scheduler's lock; zero while the worker is idle
}

// A turn is a worker's hold on one queue. It ends at the queue's last job, at a failure, or when
// the time slice is over. The worker takes no lock meanwhile, and keeps no other queue waiting.
type turn struct {
	queue       *queue
	first, last *job
	attempt     int       // of the first message
	spared      int       // as in its failure
	slice       int64     // the scheduler's, when the turn began
	began       time.Time // within a time slice, also when its latest call did
}

// work takes turns until the trigger ends.
func (w *worker) work() {
	var failed *failure
	for w.nextTurn(failed) {
		failed = w.takeTurn()
	}
}

// takeTurn handles the turn's messages in order. It returns the failure of one that must be retried.
func (w *worker) takeTurn() *failure {
	t := &w.turn
	for j, attempt, spared := t.first, t.attempt, t.spared; w.runCtx.Err() == nil; attempt, spared = 1, 0 {
		left := j.left()
		bit := lowest(left)
		switch next, pause, err := w.attempt(j.run, bit, attempt, spared); next {
		case retry:
			return &failure{run: j.run, bit: bit, attempts: attempt, err: err, pause: pause}
		case giveUp:
			return nil
		case finish:
			j.run.finish(bit)
		}
		if left == bit && j == t.last || w.slice.Load() != t.slice {
			break
		}
		if left == bit {
			j = j.next
		}
	}
	return nil
}

// attempt calls the handler once.
func (w *worker) attempt(r *run, bit uint64, attempt, spared int) (next outcome, pause time.Duration, err error) {
	ps, ctx := r.backlog.partition, r.backlog.ctx
	c := r.content.Load()
	if c == nil || ps.revoked() {
		return giveUp, 0, nil
	}
	i := c.index(bit)
	w.current.Store(&c.messages[i])
	err = w.callRecovering(func() error { return w.handle(ctx, c.delivery(i)) })
	next, pause = w.judge(c.messages[i:i+1], attempt, spared, err, ps.revoked())
	if next == finish && err == nil {
		w.handled.Add(1)
	}
	return next, pause, err
}
