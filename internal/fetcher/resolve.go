package fetcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	// lookupWait is how long one fetch waits for the registry, and how soon the next asks again.
	lookupWait = 100 * time.Millisecond
	// slowLookup is when a registry that hasn't answered counts as down. A made-up id takes less,
	// though package schema waits for a server that may be behind.
	slowLookup = 4 * time.Second
)

// A resolver is a Reader whose messages have their schemas. When the registry can't tell one, it holds
// back the rest of that partition, and the others go on. So nothing that looks into a message ever meets an outage.
type resolver struct {
	broker.ReaderWrapper
	registry broker.Registry
	pauser   broker.Pauser // or nil
	maxHeld  int           // in bytes
	assigned bool
	failing  bool // the last fetch has met an outage, and not only look-ups that still run

	mu     sync.Mutex
	held   map[*broker.Lease]*hold // only Fetch changes it
	paused map[*broker.Lease]bool  // by the caller
	passed map[broker.Partition]progress
}

// progress is how far Fetch has returned a lease's partition.
type progress struct {
	lease *broker.Lease
	next  int64
}

// A hold is what has been read under a lease, from the first message without its schema on.
type hold struct {
	since time.Time // when its first message became that
	bytes int
	queue []arrival
}

// An arrival is a gap, or else a chunk.
type arrival struct {
	gap   *broker.Gap
	chunk broker.Chunk
}

// subscribe returns a resolver, or without a registry the backend's own Reader.
func subscribe(ctx context.Context, b broker.Broker, sub broker.Subscription, registry broker.Registry) (_ broker.Reader, err error) {
	if registry == nil {
		return b.Subscribe(ctx, sub)
	}
	r := &resolver{
		registry: registry, maxHeld: cmp.Or(sub.MaxBufferedBytes, broker.DefaultMaxBufferedBytes) / 4,
		held: map[*broker.Lease]*hold{}, paused: map[*broker.Lease]bool{}, passed: map[broker.Partition]progress{},
	}
	if sub.Unfinished == nil {
		sub.Unfinished = r.unfinished
	}
	if r.Reader, err = b.Subscribe(ctx, sub); err != nil {
		return nil, err
	}
	if r.pauser, _ = broker.As[broker.Pauser](r.Reader); r.pauser != nil {
		return pausingResolver{r}, nil
	}
	return r, nil
}

func (r *resolver) Fetch(ctx context.Context, limit time.Duration) (fetched broker.Fetched, err error) {
	if len(r.held) > 0 {
		limit = min(limit, lookupWait)
		if !r.failing {
			limit = 0 // the waiting is for the registry
		}
	}
	if r.isFull() {
		fetched.Assigned, err = r.assigned, wait.Sleep(ctx, limit)
	} else {
		fetched, err = r.Reader.Fetch(ctx, limit)
		r.assigned = fetched.Assigned
	}
	if errors.Is(err, broker.ErrGap) && len(fetched.Gaps) > 0 {
		err = nil // the gap may have to wait its turn
	}
	if len(fetched.Chunks)+len(fetched.Gaps)+len(r.held) == 0 {
		return fetched, err
	}

	lookups, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	gaps, chunks := fetched.Gaps, fetched.Chunks
	fetched.Gaps, fetched.Chunks = nil, nil
	for _, gap := range gaps {
		if h := r.held[gap.Lease]; h != nil && !gap.Lease.Revoked() {
			h.queue = append(h.queue, arrival{gap: &gap})
		} else {
			fetched.Gaps = append(fetched.Gaps, gap)
		}
	}
	for _, chunk := range chunks {
		if h := r.held[chunk.Lease]; h != nil {
			h.add(chunk)
		} else if rest, err := r.pass(lookups, chunk, &fetched); err != nil {
			h = &hold{since: time.Now()}
			h.add(rest)
			r.setHold(chunk.Lease, h)
		}
	}
	var failure error
	for lease, h := range r.held {
		// A failure for good comes before an outage.
		if stopped := r.release(lookups, lease, h, &fetched); failure == nil || stopped != nil && errors.Is(failure, broker.ErrUnavailable) {
			failure = stopped
		}
	}
	r.failing = failure != nil
	r.notePassed(fetched)
	return fetched, cmp.Or(err, failure)
}

// heldLeases must not overlap with Fetch.
func (r *resolver) heldLeases() []*broker.Lease { return slices.Collect(maps.Keys(r.held)) }

// isFull reports whether fetching must wait. Without a Pauser, a held partition would fill the memory.
func (r *resolver) isFull() bool {
	bytes := 0
	for _, h := range r.held {
		bytes += h.bytes
	}
	return bytes > r.maxHeld || len(r.held) > 0 && r.pauser == nil
}

// add copies the messages, or they would keep their whole fetch in memory.
func (h *hold) add(chunk broker.Chunk) {
	chunk.Messages = slices.Clone(chunk.Messages)
	for i, m := range chunk.Messages {
		chunk.Messages[i] = footprint.Detach(m)
		h.bytes += footprint.Of(&m)
	}
	h.queue = append(h.queue, arrival{chunk: chunk})
}

// pass adds chunk to fetched, up to the first message whose schema is unknown. With an error, rest begins there.
func (r *resolver) pass(ctx context.Context, chunk broker.Chunk, fetched *broker.Fetched) (rest broker.Chunk, err error) {
	for i := range chunk.Messages {
		if err = r.registry.Resolve(noWait, &chunk.Messages[i]); err != nil && errors.Is(err, context.Canceled) {
			lookAhead(r.registry, chunk.Messages[i+1:])
			err = r.registry.Resolve(ctx, &chunk.Messages[i])
		}
		if err != nil {
			rest = chunk
			chunk.Messages, chunk.Next, rest.Messages = slices.Clip(chunk.Messages[:i]), chunk.Messages[i].Offset, chunk.Messages[i:]
			break
		}
	}
	if err == nil || len(chunk.Messages) > 0 {
		fetched.Chunks = append(fetched.Chunks, chunk)
	}
	return rest, err
}

// release adds to fetched what can be passed on of h, and returns why the rest can't.
func (r *resolver) release(ctx context.Context, lease *broker.Lease, h *hold, fetched *broker.Fetched) error {
	for ; len(h.queue) > 0 && !lease.Revoked(); h.queue = h.queue[1:] {
		next := &h.queue[0]
		if next.gap != nil {
			if slices.ContainsFunc(fetched.Chunks, func(c broker.Chunk) bool { return c.Lease == lease }) {
				return nil // a fetch's gaps come before its chunks, so this is for the next
			}
			fetched.Gaps = append(fetched.Gaps, *next.gap)
			continue
		}
		rest, err := r.pass(ctx, next.chunk, fetched)
		if err == nil {
			h.since = time.Now()
			continue
		}
		if len(rest.Messages) < len(next.chunk.Messages) {
			next.chunk, h.since = rest, time.Now()
		}
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			if time.Since(h.since) < slowLookup {
				return nil
			}
			err = noAnswerError{}
		}
		return fmt.Errorf("%s: %w", rest.Messages[0].Place(), err)
	}
	r.setHold(lease, nil)
	return nil
}

// setHold begins a hold, or with nil ends it.
func (r *resolver) setHold(lease *broker.Lease, h *hold) {
	r.update(lease, func() {
		if r.held[lease] = h; h == nil {
			delete(r.held, lease)
		}
	})
}

// update pauses a partition for as long as it is held, or the caller wants it paused.
func (r *resolver) update(lease *broker.Lease, change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	if r.pauser != nil {
		r.pauser.SetPaused(lease, r.held[lease] != nil || r.paused[lease])
	}
}

// unfinished is the Subscription.Unfinished hook, by which a new lease reads again what an old one held.
func (r *resolver) unfinished(lease *broker.Lease) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.passed[lease.Partition]; p.lease == lease {
		return p.next
	}
	return lease.Start
}

func (r *resolver) notePassed(fetched broker.Fetched) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, gap := range fetched.Gaps {
		if !gap.Lease.Revoked() {
			r.passed[gap.Lease.Partition] = progress{gap.Lease, gap.To}
		}
	}
	for _, chunk := range fetched.Chunks {
		r.passed[chunk.Lease.Partition] = progress{chunk.Lease, chunk.Next}
	}
}

// A pausingResolver is the resolver of a Reader that is a Pauser.
type pausingResolver struct{ *resolver }

func (r pausingResolver) SetPaused(lease *broker.Lease, paused bool) {
	r.update(lease, func() {
		r.paused[lease] = paused
		for other, paused := range r.paused {
			if !paused || other.Revoked() {
				delete(r.paused, other)
			}
		}
	})
}
