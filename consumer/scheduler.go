package consumer

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

// timeSlice is how long a worker goes on with one queue before the others get their turn.
const timeSlice = 5 * time.Millisecond

// lookAhead is how many of a partition's queues are kept ready.
const lookAhead = 32

// A scheduler has a queue for each key or partition, and gives any ready queue to any free worker.
// Partitions take turns, and within each its queues do.
type scheduler struct {
	*triggerRunner
	handle  Handler
	seed    maphash.Seed
	running sync.WaitGroup
	emptied chan struct{} // signalled when the last queue is removed
	// slice counts the time slices, so that a worker needn't read the clock for each message.
	slice atomic.Int64

	mu     sync.Mutex
	queues queueTable
	ready  fifo[*backlog]

	failing   map[*queue]*failure
	successes int // counts the turns in which a handler succeeded
	probes    int // how many failures are

	workers []*worker
	idle    int // how many wait on wakeUp
	wakeUp  sync.Cond
	waking  bool // a worker is on its way, and will wake the next if there is work for it

	timer      *time.Timer // ends a time slice. It runs only while turns begin
	timedSlice int64
	sliceBegan time.Time
}

func newScheduler(r *triggerRunner, handle Handler) *scheduler {
	s := &scheduler{
		triggerRunner: r, handle: handle, seed: maphash.MakeSeed(), emptied: make(chan struct{}, 1),
		failing: map[*queue]*failure{},
	}
	s.wakeUp.L = &s.mu
	s.timer, s.sliceBegan = time.AfterFunc(timeSlice, func() { s.slice.Add(1) }), time.Now()
	return s
}

// submit takes jobs that follow the backlog's earlier ones.
func (s *scheduler) submit(b *backlog, jobs []job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.unqueued.push(jobs)
	s.fillQueues(b)
	s.wake()
}

// fillQueues puts the backlog's next jobs in their queues, until enough of those are ready. While
// every worker is busy, messages thus run nearly in offset order. That keeps the committed offset
// close behind them, and memory is read in the order that it lies in.
func (s *scheduler) fillQueues(b *backlog) {
	for b.ready.len() < lookAhead && b.unqueued.len() > 0 {
		jobs := b.unqueued.pop()
		for i := range jobs {
			j := &jobs[i]
			q := s.queues.get(j.queueID)
			if q.head == nil {
				q.head, q.tail = j, j
				s.makeReady(q)
			} else {
				q.tail.next, q.tail = j, j
			}
		}
	}
}

func (s *scheduler) makeReady(q *queue) {
	b := q.head.run.backlog
	if b.ready.len() == 0 {
		s.ready.push(b)
	}
	b.ready.push(q)
}

// wake gets one more worker going, if a queue is ready. Waking all at once would make fast
// handlers fight for the lock.
func (s *scheduler) wake() {
	switch {
	case s.waking || s.ready.len() == 0 || s.runCtx.Err() != nil:
	case s.idle > 0:
		s.waking = true
		s.wakeUp.Signal()
	case len(s.workers) < s.Concurrency:
		w := &worker{scheduler: s}
		s.waking, s.workers = true, append(s.workers, w)
		s.running.Go(w.work)
	}
}

// nextTurn ends the worker's turn, which failed unless failed is nil, and waits for its next.
// ok is false when the trigger ends.
func (w *worker) nextTurn(failed *failure) (ok bool) {
	s := w.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.turn.queue == nil {
		s.waking = false // the worker is new
	} else {
		if handled := w.handled.Load(); handled != w.reported {
			w.reported = handled
			s.successes++
		}
		s.endTurn(&w.turn, failed)
	}
	for s.ready.len() == 0 && s.runCtx.Err() == nil {
		w.current.Store(nil)
		w.turn = turn{}
		s.idle++
		s.wakeUp.Wait()
		s.idle--
		s.waking = false
	}
	if s.runCtx.Err() != nil {
		w.turn = turn{}
		return false
	}
	b := s.ready.pop()
	q := b.ready.pop()
	if b.ready.len() > 0 {
		s.ready.push(b)
	}
	s.fillQueues(b)
	s.wake()
	if slice := s.slice.Load(); slice != s.timedSlice {
		s.timedSlice, s.sliceBegan = slice, time.Now()
		s.timer.Reset(timeSlice)
	}
	w.turn = turn{queue: q, first: q.head, last: q.tail, attempt: 1, slice: s.timedSlice, began: s.sliceBegan}
	if q.failure != nil {
		w.turn.attempt, w.turn.spared = q.failure.attempts+1, q.failure.spared
	}
	return true
}

// endTurn removes the jobs that are over from the turn's queue, and puts the queue in its next place.
func (s *scheduler) endTurn(t *turn, failed *failure) {
	q := t.queue
	for q.head != nil && q.head.over() {
		// A job that is over mustn't keep later runs in memory for as long as its own lasts.
		q.head, q.head.next = q.head.next, nil
	}
	if earlier := q.failure; earlier != nil && earlier.over() {
		s.endFailure(q)
	}
	switch {
	case q.head == nil:
		s.queues.remove(q)
		if s.queues.len == 0 {
			wait.Signal(s.emptied)
		}
	case failed != nil && !failed.over():
		s.retryLater(q, failed, t.began)
	default:
		s.makeReady(q)
	}
}

// waitUntilEmpty returns when no job is left, or the trigger ends.
func (s *scheduler) waitUntilEmpty() {
	for s.runCtx.Err() == nil {
		s.mu.Lock()
		empty := s.queues.len == 0
		s.mu.Unlock()
		if empty {
			return
		}
		_, _ = wait.For(s.runCtx, s.emptied) // the loop's condition checks the context
	}
}

// close waits for the running handlers, once the trigger has ended.
func (s *scheduler) close() {
	s.mu.Lock()
	s.wakeUp.Broadcast()
	s.mu.Unlock()
	s.running.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer.Stop()
	for _, f := range s.failing {
		f.timer.Stop()
	}
}
