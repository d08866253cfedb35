package inbox

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// A failure is the error of a transaction in which the handler had run.
type failure struct {
	err error
	// The suspects are the handler's messages from from to to-1. After a failed call they are
	// that call's. After a failed commit, as by a deferred constraint, they are all.
	from, to int
	took     time.Duration
	timedOut bool
}

func (f *failure) Error() string {
	if f.timedOut {
		return "the handler timed out: " + f.err.Error()
	}
	return f.err.Error()
}

func (f *failure) Unwrap() error { return f.err }

// excused reports whether it is a deadlock or a lost connection, which is nobody's fault.
// A driver also closes its connection when a statement runs out of time.
func (f *failure) excused() bool {
	lost := errors.Is(f.err, sqlstore.ErrDisconnected) && !errors.Is(f.err, context.DeadlineExceeded)
	return !f.timedOut && (lost || errors.Is(f.err, sqlstore.ErrConflict))
}

// maxExcuses is how many deadlocks or lost connections in a row a message can have by
// itself. One that causes them would otherwise hold up its partition for ever.
const maxExcuses = 10

// A suspect is the last message that a failure was narrowed down to.
type suspect struct {
	id                int64
	attempts, excuses int
}

// convict notes a failure whose only suspect is the message with this id, and reports whether
// that is to blame. It must have been the first in its transaction, since an earlier one may
// have spoiled that, and have failed at least minAttempts times.
func (s *suspect) convict(id int64, f *failure, minAttempts int) bool {
	if s.id != id {
		*s = suspect{id: id}
	}
	if f.excused() {
		s.excuses++
		return f.from == 0 && s.excuses >= maxExcuses
	}
	s.attempts++
	// A second time-out would hold up the partition as long again.
	return f.timedOut || f.from == 0 && (s.attempts >= minAttempts || consumer.IsPermanent(f.err))
}

// failed takes a batch apart, until one message is to blame.
func (p *partition) failed(ctx context.Context, b *batch, f *failure) error {
	from, to := b.toHandle[f.from], b.toHandle[f.to-1]+1
	p.sizer.failed(from, to, f)
	p.stream.Count(0, 1, 0)
	offset := p.waiting[from].Offset
	switch {
	case to-from == 1 && p.suspect.convict(offset, f, firstAttempts):
		if !consumer.IsPermanent(f) && offset >= p.lookAhead.parkBefore && !p.outage.mayPark() {
			return p.waitOutOutage(ctx, from, f)
		}
		p.verdicts[offset] = p.cfg.verdictOn(f, min(p.suspect.attempts, firstAttempts))
		p.sizer.suspects = 0
	case errors.Is(f, sqlstore.ErrConflict):
		sleep(p.stream.Stopping(), p.suspect.conflictPause())
	case errors.Is(f, sqlstore.ErrDisconnected) && !f.timedOut:
		p.inDoubt = true
		p.pause(ctx, "lost the database", f)
	}
	return nil
}

// conflictPause is how long to wait after a conflict, so that the other transaction gets through.
func (s *suspect) conflictPause() time.Duration {
	return rand.N(wait.Doubled(2*time.Millisecond, s.excuses, time.Second))
}

const maxReasonLength = 1000

// slowFailure is how long a failing call may take before its retries are kept apart from the others.
const slowFailure = 500 * time.Millisecond

// verdictOn schedules the next retry of a message that has failed attempts times.
func (c *Config) verdictOn(f *failure, attempts int) verdict {
	v := verdict{sqlstore.ToValidText(fmt.Sprintf("%.*s", maxReasonLength, f.Error())), max(attempts, 1), never, f.timedOut || f.took > slowFailure}
	if !consumer.IsPermanent(f.err) {
		v.due = time.Now().Add(wait.Backoff(c.Backoff, v.attempts-firstAttempts, c.MaxBackoff)).UnixMilli()
	}
	return v
}
