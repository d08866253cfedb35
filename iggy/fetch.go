package iggy

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
	"github.com/waybill-go/waybill/internal/lease"
)

// minFetchWait is how long Fetch waits for the server at least, however short a wait it is given.
const minFetchWait = 250 * time.Millisecond

// A pollResult is what one call of pollPartitions found.
type pollResult struct {
	chunks []polledChunk
	paused lease.Pauses // what the poll left out
	more   bool
	err    error
}

// startPoll polls in the background. The result arrives on r.pendingPoll.
func (r *reader) startPoll() {
	pending := make(chan pollResult, 1)
	r.pendingPoll = pending
	r.spawn(func() {
		var result pollResult
		result.err = r.run(func(ctx context.Context, conn transport.Conn) (err error) {
			result.paused = r.leases.Paused()
			result.chunks, err = r.pollPartitions(ctx, conn, result.paused)
			result.more = len(r.backlog) > 0
			return err
		})
		pending <- result
	})
}

// Fetch implements broker.Reader. If it returns before the running poll has ended, the next call gets
// that poll's result.
func (r *reader) Fetch(ctx context.Context, maxWait time.Duration) (broker.Fetched, error) {
	deadline := time.Now().Add(maxWait)
	result := r.awaitPoll(ctx, maxWait)
	if len(result.chunks) == 0 && result.err == nil && len(result.paused) > 0 {
		// An empty result would send the caller to sleep, although a resumed partition may have messages.
		if result.paused.AnyResumed() || r.idleWhilePaused(ctx, time.Until(deadline)) {
			result = r.awaitPoll(ctx, time.Until(deadline))
		} else {
			result.err = ctx.Err()
		}
	}
	fetched, gap := r.deliver(result.chunks)
	if r.openCtx.Err() != nil {
		return fetched, errReaderClosed
	}
	if result.more {
		r.startPoll() // prefetch while the caller works
	}
	return fetched, cmp.Or(gap, result.err) // a gap is reported only once, while a lasting failure recurs
}

// awaitPoll returns the result of the running poll, or of a new one.
func (r *reader) awaitPoll(ctx context.Context, maxWait time.Duration) (result pollResult) {
	if r.pendingPoll == nil {
		r.startPoll()
	}
	select {
	case result = <-r.pendingPoll:
		r.pendingPoll, r.lastPollErr = nil, nil
		if result.err != nil {
			result.err = fmt.Errorf("read: %w", result.err)
			r.lastPollErr = result.err
		}
	case <-time.After(max(maxWait, minFetchWait)):
		result.err = r.lastPollErr
	case <-ctx.Done():
		result.err = ctx.Err()
	case <-r.openCtx.Done():
	}
	return result
}

// deliver returns the lease changes, and the chunks whose leases are still valid and not paused. The other
// chunks are dropped, and are read again under the partition's next lease, or when it is resumed.
func (r *reader) deliver(chunks []polledChunk) (broker.Fetched, error) {
	r.deliverMu.Lock()
	defer r.deliverMu.Unlock()
	fetched, gap := r.leases.News()
	paused := r.leases.Paused()
	for _, chunk := range chunks {
		switch {
		case chunk.Lease.Revoked():
		case paused.Has(chunk.Lease) && len(chunk.Messages) > 0:
			chunk.cursor.refused = new(chunk.start)
		default:
			fetched.Chunks = append(fetched.Chunks, chunk.Chunk)
			chunk.cursor.delivered = chunk.Next
		}
	}
	return fetched, gap
}
