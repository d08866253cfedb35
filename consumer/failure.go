package consumer

import "time"

// A failure is the last one of a message that is to be retried.
type failure struct {
	run       *run
	bit       uint64
	attempts  int
	err       error
	pause     time.Duration
	since     time.Time
	timer     *time.Timer
	successes int  // the scheduler's count at the time
	probe     bool // the message is retried even while nothing succeeds
}

// over reports whether the message has been finished since, or its lease revoked.
func (f *failure) over() bool { return (&job{run: f.run, bits: f.bit}).over() }

// retryLater makes q ready again when the failure's pause is over. began is when the attempt did.
func (s *scheduler) retryLater(q *queue, f *failure, began time.Time) {
	f.since, f.successes = began, s.successes
	if earlier := q.failure; earlier != nil {
		f.since, f.probe = earlier.since, earlier.probe
	}
	q.failure, s.failing[q] = f, f
	f.timer = time.AfterFunc(f.pause, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.retryNow(q)
		s.wake()
	})
}

// minProbes is how many messages are retried while nothing succeeds, unless Concurrency is more.
const minProbes = 100

// retryNow makes q ready, unless that risks a flood of dead letters. In an outage every key would
// use up its attempts at the same time. So while no handler succeeds, only some are retried.
func (s *scheduler) retryNow(q *queue) {
	if f := q.failure; s.deadLetters != nil && f.successes == s.successes && !f.probe && !f.over() {
		if s.probes >= max(s.Concurrency, minProbes) {
			s.postponed = append(s.postponed, q)
			return
		}
		f.probe = true
		s.probes++
	}
	s.makeReady(q)
}

// releaseRetries starts the postponed retries that need wait no longer.
func (s *scheduler) releaseRetries() {
	postponed := s.postponed
	s.postponed = nil
	for _, q := range postponed {
		s.retryNow(q)
	}
}

// endFailure forgets the failure of a message that is over.
func (s *scheduler) endFailure(q *queue) {
	probe := q.failure.probe
	q.failure = nil
	delete(s.failing, q)
	if probe {
		s.probes--
		s.releaseRetries()
	}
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
	s.releaseRetries()
	s.wake()
}
