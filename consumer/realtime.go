package consumer

import (
	"context"
	"hash/maphash"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/footprint"
)

// Realtime calls handle for each message as it arrives, and finishes the message
// when that succeeds. It runs until ctx ends or a message fails for good, then
// lets running handlers drain, commits, and closes the Consumer. After a clean
// shutdown it returns nil.
func (c *Consumer) Realtime(ctx context.Context, t Trigger, handle Handler) error {
	if handle == nil {
		return errNilHandler
	}
	return c.runTrigger(ctx, t, func(r *triggerRunner) {
		d := dispatcher{
			triggerRunner: r, queues: make([]chan segment, r.Concurrency),
			partitionWorkers: map[broker.Partition]int{}, seed: maphash.MakeSeed(),
		}
		d.maxBytes = max(c.cfg.MaxBufferedBytes/2, 1)
		d.bytes = semaphore.NewWeighted(int64(d.maxBytes))
		var workers sync.WaitGroup
		for i := range d.queues {
			queue := make(chan segment, queueDepth)
			d.queues[i] = queue
			workers.Go(func() {
				for seg := range queue {
					r.handleSegment(&seg, handle)
					d.bytes.Release(seg.bytes)
				}
			})
		}
		err := d.dispatch()
		if c.fatalErr == nil {
			r.stop(err)
		}
		// After a gap or a matcher's failure, the workers first handle the messages before it.
		for _, queue := range d.queues {
			close(queue)
		}
		workers.Wait()
		r.stop(err)
	})
}

const (
	// queueDepth is how many segments may wait for each worker. It limits how far the
	// other workers get ahead of one that is stuck.
	queueDepth = 4
	// keyDispatchSize is how many messages are split by key at a time.
	keyDispatchSize = 256
)

// A dispatcher passes Realtime's messages to its workers, each of which has a queue. A
// partition, or with PerKey a key, always goes to the same worker, even after a
// rebalance. That keeps its messages in order.
type dispatcher struct {
	*triggerRunner
	queues           []chan segment
	partitionWorkers map[broker.Partition]int
	seed             maphash.Seed
	// bytes bounds the memory of what is queued or being handled.
	bytes    *semaphore.Weighted
	maxBytes int
}

// dispatch fetches and queues messages until the trigger ends or a fetch fails.
func (d *dispatcher) dispatch() error {
	c := d.consumer
	for d.runCtx.Err() == nil {
		switch seg := c.buffer.front(); {
		case seg == nil:
			if _, err := c.fetch(d.runCtx, fetcher.Forever); err != nil {
				return err
			}
		case d.Order == PerKey && len(d.queues) > 1:
			d.dispatchByKey(seg.take(min(len(seg.messages), keyDispatchSize)))
		default:
			d.enqueue(d.workerFor(seg.partition), seg.take(len(seg.messages)))
		}
	}
	return d.runCtx.Err()
}

// workerFor assigns partitions to workers round-robin, which spreads them better than a hash.
func (d *dispatcher) workerFor(ps *partitionState) int {
	worker, known := d.partitionWorkers[ps.lease.Partition]
	if !known {
		worker = len(d.partitionWorkers) % len(d.queues)
		d.partitionWorkers[ps.lease.Partition] = worker
	}
	return worker
}

// dispatchByKey splits seg among the workers by a hash of each key. Messages without a
// key go to their partition's worker.
func (d *dispatcher) dispatchByKey(seg segment) {
	parts, keylessWorker := make([]segment, len(d.queues)), d.workerFor(seg.partition)
	for i := range seg.messages {
		m, part := &seg.messages[i], &parts[keylessWorker]
		if m.Key != nil {
			part = &parts[maphash.Bytes(d.seed, m.Key)%uint64(len(parts))]
		}
		if part.partition == nil {
			part.partition, part.messages = seg.partition, make([]broker.Message, 0, 1+len(seg.messages)*5/4/len(parts))
		}
		part.messages = append(part.messages, *m)
		if seg.payloads != nil {
			part.payloads = append(part.payloads, seg.payloads[i])
		}
	}
	for worker, part := range parts {
		if part.partition != nil {
			d.enqueue(worker, part)
		}
	}
}

// enqueue blocks until there is memory and space in the worker's queue. If the trigger ends
// first, seg is dropped. Its messages stay unfinished, so no commit passes them.
func (d *dispatcher) enqueue(worker int, seg segment) {
	size := 0
	for i := range seg.messages {
		size += footprint.Of(&seg.messages[i])
	}
	seg.bytes = int64(min(size, d.maxBytes))
	if d.bytes.Acquire(d.runCtx, seg.bytes) != nil {
		return
	}
	select {
	case d.queues[worker] <- seg:
	case <-d.runCtx.Done():
	}
}

// handleSegment handles the messages in order, and stops at the first that it can't finish.
func (r *triggerRunner) handleSegment(seg *segment, handle Handler) {
	var d Delivery
	stillOwned := func() bool { return !seg.partition.revoked() }
	call := func() error { return handle(r.handlerCtx, d.forAttempt()) }
	for i := range seg.messages {
		if r.runCtx.Err() != nil || !stillOwned() {
			return
		}
		d.Message = seg.messages[i]
		if seg.payloads != nil {
			d.Payload = seg.payloads[i]
		}
		if !r.callWithRetries(seg.messages[i:i+1], stillOwned, call) || r.handlerCtx.Err() != nil {
			return
		}
		seg.partition.finish(span{d.Offset, d.Offset + 1})
	}
}
