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
	return c.runJob(ctx, t, func(j *job) {
		l := lanes{job: j, queues: make([]chan run, j.Concurrency), homes: map[broker.Partition]int{}, seed: maphash.MakeSeed()}
		l.maxBytes = max(c.cfg.MaxBufferedBytes/2, 1)
		l.bytes = semaphore.NewWeighted(int64(l.maxBytes))
		var workers sync.WaitGroup
		for i := range l.queues {
			queue := make(chan run, laneDepth)
			l.queues[i] = queue
			workers.Go(func() {
				for r := range queue {
					j.work(&r, handle)
					l.bytes.Release(r.bytes)
				}
			})
		}
		err := l.dispatch()
		if c.halted == nil {
			j.stop(err)
		}
		// After a matcher's failure, the messages before it are still handled.
		for _, queue := range l.queues {
			close(queue)
		}
		workers.Wait()
		j.stop(err)
	})
}

const (
	// laneDepth is how many runs wait for each handler. It bounds how far the other
	// handlers get ahead of one that is stuck.
	laneDepth = 4
	// keyStep is how many messages are dealt out by key at a time.
	keyStep = 256
)

// lanes deals messages to the handlers. What must stay in order shares a lane,
// through rebalances too.
type lanes struct {
	*job
	queues []chan run
	homes  map[broker.Partition]int
	seed   maphash.Seed
	// bytes bounds the memory of what is queued or being handled.
	bytes    *semaphore.Weighted
	maxBytes int
}

func (l *lanes) dispatch() error {
	c := l.consumer
	for l.running.Err() == nil {
		switch r := c.buffer.front(); {
		case r == nil:
			if _, err := c.fetch(l.running, fetcher.Forever); err != nil {
				return err
			}
		case l.Order == PerKey && len(l.queues) > 1:
			l.dealByKey(r.take(min(len(r.messages), keyStep)))
		default:
			l.put(l.home(r.track), r.take(len(r.messages)))
		}
	}
	return l.running.Err()
}

// home gives partitions their lanes in turn, which spreads them better than a hash.
func (l *lanes) home(t *track) int {
	lane, known := l.homes[t.lease.Partition]
	if !known {
		lane = len(l.homes) % len(l.queues)
		l.homes[t.lease.Partition] = lane
	}
	return lane
}

func (l *lanes) dealByKey(r run) {
	shares, home := make([]run, len(l.queues)), l.home(r.track)
	for i := range r.messages {
		m, share := &r.messages[i], &shares[home]
		if m.Key != nil {
			share = &shares[maphash.Bytes(l.seed, m.Key)%uint64(len(shares))]
		}
		if share.track == nil {
			share.track, share.messages = r.track, make([]broker.Message, 0, 1+len(r.messages)*5/4/len(shares))
		}
		share.messages = append(share.messages, *m)
		if r.payloads != nil {
			share.payloads = append(share.payloads, r.payloads[i])
		}
	}
	for lane, share := range shares {
		if share.track != nil {
			l.put(lane, share)
		}
	}
}

func (l *lanes) put(lane int, r run) {
	size := 0
	for i := range r.messages {
		size += footprint.Of(&r.messages[i])
	}
	if r.bytes = int64(min(size, l.maxBytes)); l.bytes.Acquire(l.running, r.bytes) != nil {
		return
	}
	select {
	case l.queues[lane] <- r:
	case <-l.running.Done():
	}
}

// work handles a run's messages in order, and stops at the first that it can't finish.
func (j *job) work(r *run, handle Handler) {
	var d Delivery
	held := func() bool { return !r.track.lease.Revoked() }
	call := func() error { return handle(j.working, d) }
	for i := range r.messages {
		if j.running.Err() != nil || !held() {
			return
		}
		if d.Message = r.messages[i]; r.payloads != nil {
			d.Payload = r.payloads[i]
		}
		if !j.handle(r.messages[i:i+1], held, call) || j.working.Err() != nil {
			return
		}
		r.track.finish(span{d.Offset, d.Offset + 1})
	}
}
