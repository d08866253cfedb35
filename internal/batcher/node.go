package batcher

import (
	"context"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/keyorder"
)

// A partitionQueue is one partition's messages, in order. The Batcher's lock guards it.
type partitionQueue struct {
	topic *topic
	id    int32
	node  int

	items    []item // those in flight come first
	active   bool   // it is in a nodeQueue, in a request, or waiting for a retry
	tries    int
	lastErr  error // of the last try
	limit    keyorder.Limit
	failures keyorder.Failures
	refused  map[uint64]error // the items that the server has named as invalid, by number
}

// A nodeQueue has the partitions that are ready to be sent to one node, and counts the goroutines that send
// them.
type nodeQueue struct {
	node          int
	ready         []*partitionQueue
	work          sync.Cond
	workers, idle int
}

func (b *Batcher) enqueue(q *partitionQueue, it item) {
	it.Message.Partition, it.Message.Offset = q.id, broker.UnknownOffset
	q.items = append(q.items, it)
	if !q.active {
		b.schedule(q)
	}
}

// schedule puts q at the back of its node's queue, and wakes or starts a worker unless all are busy.
func (b *Batcher) schedule(q *partitionQueue) {
	nq := b.nodes[q.node]
	if nq == nil {
		nq = &nodeQueue{node: q.node}
		nq.work.L = &b.mu
		b.nodes[q.node] = nq
	}
	q.active, nq.ready = true, append(nq.ready, q)
	switch {
	case nq.idle > 0:
		nq.idle--
		nq.work.Signal()
	case nq.workers < b.cfg.MaxInFlight:
		nq.workers++
		b.workers.Go(func() { b.sendLoop(nq) })
	}
}

// sendLoop is a worker. It sends the node's requests until Close.
func (b *Batcher) sendLoop(nq *nodeQueue) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var r request
	for {
		switch {
		case len(nq.ready) > 0:
			b.buildRequest(&r, nq)
			b.send(&r, nq.node)
		case b.ctx.Err() != nil:
			nq.workers, nq.idle = nq.workers-1, 0
			return
		default:
			nq.idle++
			nq.work.Wait()
		}
	}
}

// A request is one worker's batches. Its slices are used again.
type request struct {
	queues   []*partitionQueue
	batches  []Batch
	messages []*broker.Message
	deadline time.Time
}

// buildRequest takes batches from the front of the node's queue, as far as the limits allow.
func (b *Batcher) buildRequest(r *request, nq *nodeQueue) {
	for budget := b.cfg.MaxRequestBytes; len(nq.ready) > 0 && len(r.batches) < b.cfg.MaxBatches; {
		q := nq.ready[0]
		if len(r.batches) > 0 && b.overhead(q)+q.items[0].size > budget {
			return
		}
		nq.ready = nq.ready[1:]
		if err := b.giveUpReason(q.items[0], q.lastErr); err != nil {
			b.fail(q, len(q.items), err)
			continue
		}
		budget -= b.overhead(q)
		n, size := q.nextBatch(min(q.limit.Bytes(b.cfg.MaxBatchBytes), budget))
		if n == 0 {
			b.dropRefused(q)
			budget += b.overhead(q)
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
		r.queues, budget = append(r.queues, q), budget-size
		r.batches = append(r.batches, Batch{Partition: broker.Partition{Topic: q.topic.name, ID: q.id}, Messages: messages})
	}
}

func (b *Batcher) overhead(q *partitionQueue) int {
	if b.cfg.BatchOverhead == 0 {
		return 0
	}
	return b.cfg.BatchOverhead + len(q.topic.name)
}

// nextBatch returns how many items go into the next batch, and their size. It returns 0 if dropRefused must
// run first.
func (q *partitionQueue) nextBatch(limit int) (n, size int) {
	for ; n < len(q.items); n++ {
		it := &q.items[n]
		if n > 0 && size+it.size > limit || len(q.refused) > 0 && q.refused[it.Number] != nil {
			break
		}
		if q.failures.Check(&it.Entry) != nil {
			return 0, 0
		}
		size += it.size
	}
	return n, size
}

// send makes the request, handles each batch's result, and empties r for reuse.
func (b *Batcher) send(r *request, node int) {
	if len(r.batches) == 0 {
		return
	}
	b.unlocked(func() {
		ctx, cancel := context.WithDeadline(b.ctx, r.deadline)
		defer cancel()
		b.cfg.Send(ctx, node, r.batches)
	})
	for i, batch := range r.batches {
		b.handleResult(r.queues[i], batch)
	}
	clear(r.messages)
	clear(r.batches)
	*r = request{queues: r.queues[:0], batches: r.batches[:0], messages: r.messages[:0]}
}
