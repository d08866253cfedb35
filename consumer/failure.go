package consumer

import "time"

// A failure is the last one of a message that is to be retried.
type failure struct {
	run       *run
	bit       uint64
	attempts  int
	spared    int // how many attempts don't count against Retry.Attempts
	err       error
	pause     time.Duration
	since     time.Time
	timer     *time.Timer
	successes int  // the scheduler's count at the time
	probe     bool // its attempts count even while nothing succeeds
}

// over reports whether the message has been finished since, or its lease revoked.
func (f *failure) over() bool { return (&job{run: f.run, bits: f.bit}).over() }

// retryLater makes q ready again when the failure's pause is over. began is when the attempt did.
func (s *scheduler) retryLater(q *queue, f *failure, began time.Time) {
	f.since, f.successes = began, s.successes
	if earlier := q.failure; earlier != nil {
		f.since, f.probe, f.spared = earlier.since, earlier.probe, earlier.spared
	}
	q.failure, s.failing[q] = f, f
	f.timer = time.AfterFunc(f.pause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retryNow(q)
		s.wake()
	})
}

// minProbes is how many messages spend attempts while nothing succeeds, unless Concurrency is more.
const minProbes = 100

// retryNow makes q ready. In an outage every key would use up its attempts at the same time, and
// become a dead letter. So while no handler succeeds, the attempts of only some count.
func (s *scheduler) retryNow(q *queue) {
	if f := q.failure; s.deadLetters != nil && f.successes == s.successes && !f.probe {
		if s.probes < max(s.Concurrency, minProbes) {
			f.probe = true
			s.probes++
		} else {
			f.spared++
		}
	}
	s.makeReady(q)
}

// endFailure forgets the failure of a message that is over.
func (s *scheduler) endFailure(q *queue) {
	if q.failure.probe {
		s.probes--
	}
	q.failure = nil
	delete(s.failing, q)
}

// cancelRetries ends the waits of a revoked lease's messages, since a new lease's may be behind them.
func (s *scheduler) cancelRetries(b *backlog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for q, f := range s.failing {
		if f.run.backlog == b && f.timer.Stop() {
			s.makeReady(q)
		}
	}
	s.wake()
}
