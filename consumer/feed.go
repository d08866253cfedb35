package consumer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/footprint"
)

const (
	// patience is how long the feed waits for room before it copies or pauses anything. Handlers
	// that keep up make room sooner, and so never pay for either.
	patience = 50 * time.Millisecond
	// longPatience is how long it waits while every partition has work. Then it pauses and
	// fetches again, since only a fetch reports gaps, outages and new leases.
	longPatience = time.Second
	// compactInterval is how often paused partitions give up the memory of finished messages.
	compactInterval = 250 * time.Millisecond
)

// A feed is the fetch loop of Realtime and Streams. It passes each lease's messages to a sink,
// without waiting for it, and stops fetching the partitions whose sinks hold too much.
type feed struct {
	*triggerRunner
	budget  *budget
	newSink func(*flow) sink
	reply   *reply // of the running fetch

	mu    sync.Mutex
	flows map[*broker.Lease]*flow
}

// A sink holds one lease's messages until they are finished, and charges them to its account.
type sink interface {
	// add takes the next segment, whose messages share the memory of the reply.
	add(segment, *reply)
	// compact copies the messages that wait, so that they keep no other memory.
	compact()
	// drop gives up all messages, and ignores later ones. The lease is revoked.
	drop()
	// firstUnfinished returns the offset to commit. It must not call the budget, or wait for who does.
	firstUnfinished() int64
}

// A flow is one lease in a feed.
type flow struct {
	partition *partitionState
	account   *account
	sink      sink
	// ctx is for handlers. It is the trigger's handlerCtx, but also ends with the lease.
	ctx context.Context
	// attached is closed once the partition takes its progress from the sink.
	attached chan struct{}
}

func newFeed(r *triggerRunner, newSink func(*flow) sink) *feed {
	c := r.consumer
	eighth := max(c.cfg.MaxBufferedBytes/8, 1)
	b := &budget{limit: 3 * eighth, hardLimit: 4 * eighth, onResume: c.fetcher.Wake, freed: make(chan struct{}, 1)}
	b.pauser, _ = broker.As[broker.Pauser](c.fetcher.Reader)
	return &feed{triggerRunner: r, budget: b, newSink: newSink, flows: map[*broker.Lease]*flow{}}
}

// run fetches until the trigger ends or a fetch fails.
func (f *feed) run() error {
	c := f.consumer
	c.feed = f
	defer func() { c.feed = nil }()
	for _, ps := range c.committer.live() {
		f.sinkOf(ps)
	}
	for _, seg := range c.buffer { // left by an earlier Poll or Await
		f.add(seg)
	}
	c.buffer = nil

	var compacted time.Time
	for c.fatalErr == nil && f.waitForRoom() {
		limit := fetcher.Forever
		if paused := f.budget.pausedLeases(); len(paused) > 0 {
			limit = compactInterval
			if time.Since(compacted) >= compactInterval {
				f.compact(func(l *broker.Lease) bool { return slices.Contains(paused, l) })
				compacted = time.Now()
			}
		}
		if err := f.fetch(limit); err != nil {
			return err
		}
	}
	if c.fatalErr != nil {
		return c.fatalErr
	}
	return f.runCtx.Err()
}

// fetch fetches once. The consumer passes what arrives to sinkOf and add.
func (f *feed) fetch(limit time.Duration) error {
	f.reply = new(reply)
	// This charge keeps the reply counted until every sink has had its part.
	feedOwn := account{budget: f.budget}
	defer feedOwn.charge(0, f.reply).release()
	fetched, err := f.consumer.fetch(f.runCtx, limit)
	if f.Matcher != nil {
		// The matches keep the messages that didn't match in memory too.
		size := 0
		for _, chunk := range fetched.Chunks {
			size += sizeOf(chunk.Messages)
		}
		feedOwn.charge(max(size-f.reply.bytes, 0), f.reply).release()
	}
	return err
}

// waitForRoom returns true when the next fetch is due, or false when the trigger ends.
func (f *feed) waitForRoom() bool {
	if f.budget.mayFetch() {
		return f.runCtx.Err() == nil
	}
	began, ticker := time.Now(), time.NewTicker(patience)
	defer ticker.Stop()
	// After a commit's failure, the fetch only returns that.
	for !f.budget.mayFetch() && f.consumer.commitFailure.Load() == nil {
		select {
		case <-f.budget.freed:
		case <-ticker.C:
			f.compact(func(*broker.Lease) bool { return true })
			f.budget.pause(time.Since(began) >= longPatience)
		case <-f.runCtx.Done():
			return false
		}
	}
	return f.runCtx.Err() == nil
}

func (f *feed) compact(wanted func(*broker.Lease) bool) {
	for _, fl := range f.allFlows() {
		if wanted(fl.partition.lease) {
			fl.sink.compact()
		}
	}
}

func (f *feed) allFlows() []*flow {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Values(f.flows))
}

func (f *feed) add(seg segment) {
	if s := f.sinkOf(seg.partition); s != nil {
		s.add(seg, f.reply)
	}
}

// sinkOf returns a lease's sink, which it makes on the first call, or nil if the lease is revoked.
func (f *feed) sinkOf(ps *partitionState) sink {
	f.mu.Lock()
	defer f.mu.Unlock()
	if ps.revoked() {
		return nil
	}
	if fl := f.flows[ps.lease]; fl != nil {
		return fl.sink
	}
	ctx, cancel := context.WithCancelCause(f.handlerCtx)
	fl := &flow{partition: ps, account: f.budget.open(ps.lease), ctx: ctx, attached: make(chan struct{})}
	fl.sink = f.newSink(fl)
	ps.update(func() { ps.progress = fl.sink.firstUnfinished })
	close(fl.attached)
	f.flows[ps.lease] = fl
	go func() {
		select {
		case <-ps.lease.Done():
		case <-ctx.Done():
		}
		cancel(broker.ErrRevoked)
		fl.account.close()
		fl.sink.drop()
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.flows, ps.lease)
	}()
	return fl.sink
}

// describe adds the paused partitions to h.
func (f *feed) describe(h *broker.Health) {
	for _, lease := range f.budget.pausedLeases() {
		h.Paused = append(h.Paused, lease.Partition)
	}
}

// sizeOf returns the memory that the messages take.
func sizeOf(messages []broker.Message) (bytes int) {
	for i := range messages {
		bytes += footprint.Of(&messages[i])
	}
	return bytes
}
