package kafka

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/routing"
)

// A topicQueue stands between Produce and franz-go for one topic. It is needed because franz-go would store a
// message that arrives just after a failure, and can neither split a batch nor change its size limit.
//
// Normally messages go straight to franz-go (sendDirect). They are queued instead while the topic's partitions
// are unknown, or while a partition has a failure or a lowered limit. The dispatch goroutine then sends them,
// and switches back to direct sending when it can.
type topicQueue struct {
	producer   *producer
	name       string
	queueing   atomic.Bool
	partitions atomic.Pointer[[]*partitionQueue] // copy-on-write, since every send reads it

	_             cacheLine
	unpartitioned atomic.Int64 // attempts that franz-go has, but hasn't yet put in a partition
	wakes         atomic.Int64 // calls of wake since dispatch last started

	mu          sync.Mutex // never held in a call to franz-go
	incoming    []*attempt // queued messages that dispatch hasn't seen yet
	lastNumber  uint64     // of the newest queued message
	failedFirst *attempt   // the attempt that failed before the partitions were known
	removed     bool       // it is no longer in producer.topics

	// Only dispatch uses these.
	router  *routing.Router
	limited bool // some partition has a limit, or a backlog
}

// A cacheLine is padding between fields that different goroutines write for each message, against false
// sharing.
type cacheLine [64]byte

// topic returns the queue for a topic, and makes it if need be.
func (p *producer) topic(name string) *topicQueue {
	// A queueing topic may have been removed from p.topics, so it must be looked up again.
	if t := p.recent.Load(); t != nil && t.name == name && !t.queueing.Load() {
		return t
	}
	t, known := p.topics.Load(name)
	if !known {
		fresh := &topicQueue{producer: p, name: name, router: routing.New(broker.Murmur2.Partition)}
		fresh.queueing.Store(true)
		fresh.partitions.Store(new([]*partitionQueue))
		t, _ = p.topics.LoadOrStore(name, fresh)
	}
	return t.(*topicQueue)
}

// ensurePartitions returns the partitions' queues, of which there are at least count.
func (t *topicQueue) ensurePartitions(count int) []*partitionQueue {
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

// sendDirect hands a to franz-go at once. It returns false, and does nothing, if the topic is queueing.
func (t *topicQueue) sendDirect(a *attempt) bool {
	if a.pinned != nil && int(uint32(*a.pinned)) >= len(*t.partitions.Load()) {
		// The partition probably doesn't exist. No partitionQueue would see that failure, so queue what
		// follows.
		t.queueing.Store(true)
	}
	if t.queueing.Load() {
		return false
	}
	// Count the attempt, then check again. If a failure comes in between, either we see it here or dispatch
	// waits for this attempt.
	t.unpartitioned.Add(1)
	if t.queueing.Load() {
		t.donePartitioning()
		return false
	}
	if err := a.checkGuard(); err != nil {
		t.donePartitioning()
		a.finish(err)
	} else {
		a.start()
	}
	return true
}

// donePartitioning takes an attempt out of t.unpartitioned, and wakes dispatch if it was waiting for that.
func (t *topicQueue) donePartitioning() {
	if t.unpartitioned.Add(-1) == 0 && t.queueing.Load() {
		t.wake()
	}
}

// enqueue leaves a to dispatch. It returns false if the topic has just stopped queueing, or was removed.
func (t *topicQueue) enqueue(a *attempt) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.queueing.Load() || t.removed {
		return false
	}
	t.lastNumber++
	a.markQueued(t.lastNumber)
	t.incoming = append(t.incoming, a)
	t.wake()
	return true
}

// wake makes dispatch run at least once more. It never runs on two goroutines at once.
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

// dispatch sends the queued messages that can go now, and ends the queueing once nothing is left and no
// partition has a failure or a limit.
func (t *topicQueue) dispatch() {
	if !t.queueing.Load() || t.unpartitioned.Load() > 0 {
		return
	}
	partitions := *t.partitions.Load()
	if len(partitions) == 0 {
		t.discoverPartitions()
		return
	}
	direct := !t.limited && !t.anyFailed()
	for incoming := t.takeIncoming(); len(incoming) > 0; incoming = incoming[1:] {
		if !t.routeQueued(incoming[0], partitions, direct) {
			t.putBack(incoming[1:])
			break
		}
	}
	t.limited = false
	for _, q := range *t.partitions.Load() {
		t.limited = q.dispatch() || t.limited
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.limited && !t.anyFailed() && len(t.incoming) == 0 && t.unpartitioned.Load() == 0 {
		for _, q := range partitions {
			q.failures.Forget(t.lastNumber + 1)
		}
		t.queueing.Store(false)
		t.producer.recent.Store(t)
	}
}

func (t *topicQueue) anyFailed() bool {
	return slices.ContainsFunc(*t.partitions.Load(), func(q *partitionQueue) bool { return q.failed.Load() })
}

func (t *topicQueue) takeIncoming() (incoming []*attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	incoming, t.incoming = t.incoming, nil
	return incoming
}

func (t *topicQueue) putBack(incoming []*attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.incoming = append(incoming, t.incoming...)
}

// routeQueued finds the partition that franz-go will choose for a, and either sends a or adds it to that
// partition's backlog. It reports whether later messages can follow without waiting for franz-go's answer.
func (t *topicQueue) routeQueued(a *attempt, partitions []*partitionQueue, direct bool) (proceed bool) {
	id, err := t.router.Pick(a.message, a.route(), int32(len(partitions)))
	switch {
	case err != nil: // the partition may be new, so let franz-go decide
		return !a.sendUnless(a.checkGuard())
	case direct:
		a.sendUnless(partitions[id].failures.Check(&a.queued.Entry))
	default:
		q := partitions[id]
		q.backlog = append(q.backlog, q.pin(a))
	}
	return true
}

// discoverPartitions sends the first message alone, which makes franz-go load the topic's partitions. If that
// fails, the messages that waited get the same error.
func (t *topicQueue) discoverPartitions() {
	t.mu.Lock()
	failed, waiting := t.failedFirst, t.incoming
	switch {
	case failed != nil:
		t.failedFirst, t.incoming = nil, nil
	case len(waiting) > 0:
		t.incoming = waiting[1:]
	case !t.removed: // or each mistyped topic name would leak a queue
		t.removed = true
		t.producer.topics.Delete(t.name)
	}
	t.mu.Unlock()

	switch {
	case failed != nil:
		err := classify(failed.queued.err)
		failed.finish(err)
		for _, a := range waiting {
			a.finish(err)
		}
		t.wake()
	case len(waiting) > 0:
		waiting[0].sendUnless(waiting[0].checkGuard())
		t.wake()
	}
}

// failedUnpartitioned handles an attempt that failed before franz-go put it in a partition.
func (t *topicQueue) failedUnpartitioned(a *attempt, err error) {
	defer t.donePartitioning()
	if len(*t.partitions.Load()) > 0 {
		a.finish(a.failure(err))
		t.producer.checkTopicDeleted(t.name, err)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	a.queued.err, t.failedFirst = err, a
}
