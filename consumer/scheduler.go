package consumer

import (
	"hash/maphash"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// timeSlice is how long a worker goes on with one queue before the others get their turn.
const timeSlice = 5 * time.Millisecond

// A scheduler has a queue for each key or partition, and gives any ready queue to any free worker.
// Partitions take turns, and within each its queues do.
type scheduler struct {
	*triggerRunner
	handle  Handler
	seed    maphash.Seed
	running sync.WaitGroup
	emptied chan struct{} // signalled when filled falls to 0
	// slice counts the time slices, so that a worker needn't read the clock for each message.
	slice atomic.Int64

	mu sync.Mutex
	// queues is by a hash of the key or partition. If two ever collide, they only wait for each other.
	queues  map[uint64]*queue
	filled  int // how many have jobs
	sweepAt int // the number of queues at which the empty ones are deleted
	ready   fifo[*backlog]
	failing map[*queue]*failure

	workers []*worker
	idle    int // how many wait on wakeUp
	wakeUp  sync.Cond
	waking  bool // a worker is on its way, and will wake the next if there is work for it

	timer      *time.Timer // ends a time slice. It runs only while turns begin
	timedSlice int64
	sliceBegan time.Time
}

// A queue is jobs that must run one after another. While it has any, it is in one of three places:
// ready, in a worker's turn, or waiting for a retry. It outlasts leases, so a partition that is
// assigned again waits for a handler from before.
type queue struct {
	head, tail *job
	length     int
	failure    *failure // of head
}

// A failure is the last one of a job that is to be retried.
type failure struct {
	job      *job
	attempts int
	err      error
	pause    time.Duration
	since    time.Time
	timer    *time.Timer
}

func newScheduler(r *triggerRunner, handle Handler) *scheduler {
	s := &scheduler{
		triggerRunner: r, handle: handle, seed: maphash.MakeSeed(), emptied: make(chan struct{}, 1),
		queues: map[uint64]*queue{}, failing: map[*queue]*failure{},
	}
	s.wakeUp.L = &s.mu
	s.timer, s.sliceBegan = time.AfterFunc(timeSlice, func() { s.slice.Add(1) }), time.Now()
	return s
}

// submit queues a job for each of a new run's messages.
func (s *scheduler) submit(r *run, messages []broker.Message) {
	var ids [maxRun]uint64
	jobs, partition := make([]job, len(messages)), maphash.Comparable(s.seed, r.backlog.partition.lease.Partition)
	for i := range messages {
		jobs[i], ids[i] = job{run: r, bit: 1 << i}, partition
		if key := messages[i].Key; key != nil && s.Order == PerKey {
			ids[i] = maphash.Bytes(s.seed, key)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweep()
	var q *queue
	for i := range jobs {
		if i == 0 || ids[i] != ids[i-1] {
			if q = s.queues[ids[i]]; q == nil {
				q = new(queue)
				s.queues[ids[i]] = q
			}
		}
		if j := &jobs[i]; q.head == nil {
			q.head, q.tail = j, j
			s.filled++
			s.makeReady(q)
		} else {
			q.tail.next, q.tail = j, j
		}
		q.length++
	}
	s.wake()
}

// sweep deletes the empty queues now and then. Until then they save a key that comes again an
// insertion, for a few per cent of the memory.
func (s *scheduler) sweep() {
	if len(s.queues) >= s.sweepAt {
		maps.DeleteFunc(s.queues, func(_ uint64, q *queue) bool { return q.head == nil })
		s.sweepAt = len(s.queues) + max(len(s.queues)/2, s.consumer.cfg.MaxBufferedBytes/4096, maxRun)
	}
}

func (s *scheduler) makeReady(q *queue) {
	b := q.head.run.backlog
	if b.ready.empty() {
		s.ready.push(b)
	}
	b.ready.push(q)
}

// wake gets one more worker going, if a queue is ready. Waking all at once would make fast
// handlers fight for the lock.
func (s *scheduler) wake() {
	switch {
	case s.waking || s.ready.empty() || s.runCtx.Err() != nil:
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
func (w *worker) nextTurn(failed *failure) (_ turn, ok bool) {
	s := w.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.turn.queue == nil {
		s.waking = false // the worker is new
	} else {
		s.endTurn(w.turn, failed)
		w.turn = turn{}
	}
	for s.ready.empty() && s.runCtx.Err() == nil {
		s.idle++
		s.wakeUp.Wait()
		s.idle--
		s.waking = false
	}
	if s.runCtx.Err() != nil {
		return turn{}, false
	}
	b := s.ready.pop()
	q := b.ready.pop()
	if !b.ready.empty() {
		s.ready.push(b)
	}
	s.wake()
	if slice := s.slice.Load(); slice != s.timedSlice {
		s.timedSlice, s.sliceBegan = slice, time.Now()
		s.timer.Reset(timeSlice)
	}
	w.turn = turn{queue: q, first: q.head, last: q.tail, attempt: 1, slice: s.timedSlice, began: s.sliceBegan}
	if q.failure != nil {
		w.turn.attempt += q.failure.attempts
	}
	return w.turn, true
}

// endTurn removes the jobs that are over from the turn's queue, and puts the queue in its next place.
func (s *scheduler) endTurn(t turn, failed *failure) {
	q := t.queue
	for q.head != nil && q.head.over() {
		// A job that is over mustn't keep later runs in memory for as long as its own lasts.
		q.head, q.head.next = q.head.next, nil
		q.length--
	}
	since := t.began
	if earlier := q.failure; earlier != nil && earlier.job == q.head {
		since = earlier.since
	} else if earlier != nil {
		q.failure = nil
		delete(s.failing, q)
	}
	switch {
	case q.head == nil:
		q.tail = nil
		s.filled--
		if s.filled == 0 {
			signal(s.emptied)
		}
	case failed != nil && failed.job == q.head:
		q.failure, s.failing[q] = failed, failed
		failed.since, failed.timer = since, time.AfterFunc(failed.pause, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.makeReady(q)
			s.wake()
		})
	default:
		s.makeReady(q)
	}
}

// cancelRetries ends the waits of a revoked lease's jobs, since a new lease's may be behind them.
func (s *scheduler) cancelRetries(b *backlog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for q, f := range s.failing {
		if f.job.run.backlog == b && f.timer.Stop() {
			s.makeReady(q)
		}
	}
	s.wake()
}

// waitUntilEmpty returns when no job is left, or the trigger ends.
func (s *scheduler) waitUntilEmpty() {
	for s.runCtx.Err() == nil {
		s.mu.Lock()
		filled := s.filled
		s.mu.Unlock()
		if filled == 0 {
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
