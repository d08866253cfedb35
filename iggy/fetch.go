package iggy

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// minFetchWait is how long Fetch waits for the server at least, however short a wait it is given.
const minFetchWait = 250 * time.Millisecond

// A pollResult is what one call of pollPartitions found.
type pollResult struct {
	chunks []polledChunk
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
			result.chunks, err = r.pollPartitions(ctx, conn)
			result.more = len(r.backlog) > 0
			return err
		})
		pending <- result
	})
}

// Fetch implements broker.Reader. If it returns before the running poll has ended, the next call gets
// that poll's result.
func (r *reader) Fetch(ctx context.Context, maxWait time.Duration) (broker.Fetched, error) {
	if r.pendingPoll == nil {
		r.startPoll()
	}
	var result pollResult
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
	fetched, gap := r.deliver(result.chunks)
	if r.openCtx.Err() != nil {
		return fetched, errReaderClosed
	}
	if result.more {
		r.startPoll() // prefetch while the caller works
	}
	return fetched, cmp.Or(gap, result.err) // a gap is reported only once, while a lasting failure recurs
}

// deliver returns the lease changes, and the chunks whose leases are still valid. The other chunks are
// dropped, and the partition's next lease reads them again.
func (r *reader) deliver(chunks []polledChunk) (broker.Fetched, error) {
	r.deliverMu.Lock()
	defer r.deliverMu.Unlock()
	fetched, gap := r.leases.News()
	for _, chunk := range chunks {
		if !chunk.Lease.Revoked() {
			fetched.Chunks = append(fetched.Chunks, chunk.Chunk)
			chunk.cursor.delivered = chunk.Next
		}
	}
	return fetched, gap
}
