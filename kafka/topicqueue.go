package kafka

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/routing"
)

// A topicQueue stands between Produce and franz-go, which would store a message
// that comes just after a failure, and can neither split a batch nor change its limit.
//
// As a rule messages pass straight through. While the topic's partitions are unknown,
// or one has a failure or a lowered limit, they are held, and dispatch hands them on.
type topicQueue struct {
	producer   *producer
	name       string
	holding    atomic.Bool
	partitions atomic.Pointer[[]*partitionQueue] // replaced whole, as every send reads it

	_        cacheLine
	entering atomic.Int64 // sends on their way to one of franz-go's partitions
	wakes    atomic.Int64 // calls of wake that dispatch has yet to answer

	mu       sync.Mutex // never held in a call to franz-go
	arrivals []*send
	numbered uint64
	unknown  *send // has failed before the partitions were known
	retired  bool

	// Only dispatch uses these.
	router  *routing.Router
	limited bool // some partition has a limit, or a backlog
}

// A cacheLine keeps apart what different goroutines write for each message.
type cacheLine [64]byte

func (p *producer) topic(name string) *topicQueue {
	// Only a topic that passes messages through is sure not to be retired.
	if t := p.recent.Load(); t != nil && t.name == name && !t.holding.Load() {
		return t
	}
	t, known := p.topics.Load(name)
	if !known {
		fresh := &topicQueue{producer: p, name: name, router: routing.New(broker.Murmur2.Partition)}
		fresh.holding.Store(true)
		fresh.partitions.Store(new([]*partitionQueue))
		t, _ = p.topics.LoadOrStore(name, fresh)
	}
	return t.(*topicQueue)
}

// grow returns the partitions' queues, of which there are at least count.
func (t *topicQueue) grow(count int) []*partitionQueue {
	if all := *t.partitions.Load(); len(all) >= count {
		return all
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.Clone(*t.partitions.Load())
	for len(all) < count {
		all = append(all, &partitionQueue{topic: t, id: int32(len(all)), changed: make(chan struct{}, 1)})
	}
	t.partitions.Store(&all)
	return all
}

// pass sends s at once, unless the topic holds messages.
func (t *topicQueue) pass(s *send) bool {
	if s.pinned != nil && int(uint32(*s.pinned)) >= len(*t.partitions.Load()) {
		t.holding.Store(true) // it will probably fail, with no partition to stop what follows
	}
	if t.holding.Load() {
		return false
	}
	// Counted before the second look, so that dispatch waits for a send that has just missed a failure.
	t.entering.Add(1)
	if t.holding.Load() {
		t.entered()
		return false
	}
	if err := s.checkGuard(); err != nil {
		t.entered()
		s.finish(err)
	} else {
		s.start()
	}
	return true
}

func (t *topicQueue) entered() {
	if t.entering.Add(-1) == 0 && t.holding.Load() {
		t.wake()
	}
}

// hold leaves s to dispatch, unless the topic has just stopped holding.
func (t *topicQueue) hold(s *send) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.holding.Load() || t.retired {
		return false
	}
	t.numbered++
	s.markHeld(t.numbered)
	t.arrivals = append(t.arrivals, s)
	t.wake()
	return true
}

// wake sees that dispatch runs once more, and on one goroutine at a time.
func (t *topicQueue) wake() {
	if t.wakes.Add(1) > 1 {
		return
	}
	go func() {
		for n := t.wakes.Load(); n > 0; n = t.wakes.Add(-n) {
			t.dispatch()
		}
	}()
}

func (t *topicQueue) dispatch() {
	if !t.holding.Load() || t.entering.Load() > 0 {
		return
	}
	partitions := *t.partitions.Load()
	if len(partitions) == 0 {
		t.probe()
		return
	}
	direct := !t.limited && !t.failed()
	for arrivals := t.takeArrivals(); len(arrivals) > 0; arrivals = arrivals[1:] {
		if !t.place(arrivals[0], partitions, direct) {
			t.putBack(arrivals[1:])
			break
		}
	}
	t.limited = false
	for _, q := range *t.partitions.Load() {
		t.limited = q.dispatch() || t.limited
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.limited && !t.failed() && len(t.arrivals) == 0 && t.entering.Load() == 0 {
		for _, q := range partitions {
			q.failures.Forget(t.numbered + 1)
		}
		t.holding.Store(false)
		t.producer.recent.Store(t)
	}
}

func (t *topicQueue) failed() bool {
	return slices.ContainsFunc(*t.partitions.Load(), func(q *partitionQueue) bool { return q.failed.Load() })
}

func (t *topicQueue) takeArrivals() (arrivals []*send) {
	t.mu.Lock()
	defer t.mu.Unlock()
	arrivals, t.arrivals = t.arrivals, nil
	return arrivals
}

func (t *topicQueue) putBack(arrivals []*send) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.arrivals = append(arrivals, t.arrivals...)
}

// place finds the partition that franz-go will choose for s, and sends s or adds it to that
// backlog. It reports whether later messages can go on without waiting for franz-go's answer.
func (t *topicQueue) place(s *send, partitions []*partitionQueue, direct bool) (goOn bool) {
	id, err := t.router.Pick(s.message, s.route(), int32(len(partitions)))
	switch {
	case err != nil: // the partition may be new, which franz-go knows
		return !s.sendUnless(s.checkGuard())
	case direct:
		s.sendUnless(partitions[id].failures.Check(&s.held.Entry))
	default:
		q := partitions[id]
		q.backlog = append(q.backlog, q.own(s))
	}
	return true
}

// probe lets one message find the partitions, and the others share its failure.
func (t *topicQueue) probe() {
	t.mu.Lock()
	failed, waiting := t.unknown, t.arrivals
	switch {
	case failed != nil:
		t.unknown, t.arrivals = nil, nil
	case len(waiting) > 0:
		t.arrivals = waiting[1:]
	case !t.retired: // mistyped names must not add up
		t.retired = true
		t.producer.topics.Delete(t.name)
	}
	t.mu.Unlock()

	switch {
	case failed != nil:
		err := classify(failed.held.err)
		failed.finish(err)
		for _, s := range waiting {
			s.finish(err)
		}
		t.wake()
	case len(waiting) > 0:
		waiting[0].sendUnless(waiting[0].checkGuard())
		t.wake()
	}
}

// bounced takes a send that has failed before it reached a partition.
func (t *topicQueue) bounced(s *send, err error) {
	defer t.entered()
	if len(*t.partitions.Load()) > 0 {
		s.finish(s.failure(err))
		t.producer.noteGone(t.name, err)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s.held.err, t.unknown = err, s
}
