package batcher

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/keyorder"
)

// A queue is one partition's messages, in order. The Batcher's lock guards it.
type queue struct {
	topic *topic
	id    int32
	node  int

	items   []item // those in flight come first
	active  bool   // it is in a lane, in a request, or waiting for another try
	tries   int
	failure error // of the last try
	limit   keyorder.Limit
	failed  keyorder.Failures
	refused map[uint64]error // by number, the items that the server has blamed
}

// A lane is the queues that are ready for one node, and the goroutines that serve them.
type lane struct {
	node          int
	ready         []*queue
	work          sync.Cond
	workers, idle int
}

func (b *Batcher) enqueue(q *queue, it item) {
	it.Message.Partition, it.Message.Offset = q.id, broker.UnknownOffset
	if q.items = append(q.items, it); !q.active {
		b.schedule(q)
	}
}

// schedule puts q at the back of its node's lane, and sees that a worker will come.
func (b *Batcher) schedule(q *queue) {
	l := b.lanes[q.node]
	if l == nil {
		l = &lane{node: q.node}
		l.work.L = &b.mu
		b.lanes[q.node] = l
	}
	q.active, l.ready = true, append(l.ready, q)
	switch {
	case l.idle > 0:
		l.idle--
		l.work.Signal()
	case l.workers < b.cfg.MaxInFlight:
		l.workers++
		b.workers.Go(func() { b.serve(l) })
	}
}

// serve sends the lane's requests until Close.
func (b *Batcher) serve(l *lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var r request
	for {
		switch {
		case len(l.ready) > 0:
			b.fill(&r, l)
			b.send(&r, l.node)
		case b.life.Err() != nil:
			l.workers, l.idle = l.workers-1, 0
			return
		default:
			l.idle++
			l.work.Wait()
		}
	}
}

// A request is one worker's batches. Its slices are used again.
type request struct {
	queues   []*queue
	batches  []Batch
	messages []*broker.Message
	deadline time.Time
}

// fill takes batches from the front of the lane, as far as the limits allow.
func (b *Batcher) fill(r *request, l *lane) {
	for room := b.cfg.MaxRequestBytes; len(l.ready) > 0 && len(r.batches) < b.cfg.MaxBatches; {
		q := l.ready[0]
		if len(r.batches) > 0 && b.overhead(q)+q.items[0].size > room {
			return
		}
		l.ready = l.ready[1:]
		if err := b.overdue(q.items[0], q.failure); err != nil {
			b.fail(q, len(q.items), err)
			continue
		}
		room -= b.overhead(q)
		n, size := q.nextBatch(min(q.limit.Bytes(b.cfg.MaxBatchBytes), room))
		if n == 0 {
			b.sift(q)
			room += b.overhead(q)
			continue
		}
		first := len(r.messages)
		for i := range n {
			r.messages = append(r.messages, q.items[i].Message)
		}
		messages := r.messages[first:len(r.messages):len(r.messages)]
		if newest := b.deadline(&q.items[n-1]); newest.After(r.deadline) {
			r.deadline = newest
		}
		r.queues, room = append(r.queues, q), room-size
		r.batches = append(r.batches, Batch{Partition: broker.Partition{Topic: q.topic.name, ID: q.id}, Messages: messages})
	}
}

func (b *Batcher) overhead(q *queue) int {
	if b.cfg.BatchOverhead == 0 {
		return 0
	}
	return b.cfg.BatchOverhead + len(q.topic.name)
}

// nextBatch returns how many items go next, and their size. It is none if some must first be sifted out.
func (q *queue) nextBatch(limit int) (n, size int) {
	for ; n < len(q.items); n++ {
		it := &q.items[n]
		if n > 0 && size+it.size > limit || len(q.refused) > 0 && q.refused[it.Number] != nil {
			break
		}
		if q.failed.Check(&it.Entry) != nil {
			return 0, 0
		}
		size += it.size
	}
	return n, size
}

// send makes the request, settles its batches, and empties it.
func (b *Batcher) send(r *request, node int) {
	if len(r.batches) == 0 {
		return
	}
	b.unlocked(func() {
		ctx, cancel := context.WithDeadline(b.life, r.deadline)
		defer cancel()
		b.cfg.Send(ctx, node, r.batches)
	})
	for i, batch := range r.batches {
		b.settle(r.queues[i], batch)
	}
	clear(r.messages)
	clear(r.batches)
	*r = request{queues: r.queues[:0], batches: r.batches[:0], messages: r.messages[:0]}
}
