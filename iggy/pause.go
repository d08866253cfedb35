package iggy

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/transport"
)

// SetPaused implements broker.Pauser.
func (r *reader) SetPaused(l *broker.Lease, paused bool) { r.leases.SetPaused(l, paused) }

// A chunkStart is where a cursor was before it read a chunk.
type chunkStart struct{ next, prevTime int64 }

// rewindIfRefused moves c back before a chunk that Fetch has dropped. Fetch can't do that itself, because a
// task may be using the cursor.
func (r *reader) rewindIfRefused(c *cursor) {
	r.deliverMu.Lock()
	defer r.deliverMu.Unlock()
	if c.refused != nil {
		c.next, c.prevTime, c.refused = c.refused.next, c.refused.prevTime, nil
	}
}

// idleWhilePaused waits while all partitions are paused, until there is news, or for maxWait. It reports
// whether one was resumed.
func (r *reader) idleWhilePaused(ctx context.Context, maxWait time.Duration) (resumed bool) {
	paused := r.leases.AllPaused()
	if len(paused) == 0 {
		return false
	}
	ctx, done := r.leases.UntilNews(ctx, min(maxWait, r.broker.cfg.RefreshInterval)) // only a poll finds new partitions
	defer done()
	ctx, stop := paused.UntilResumed(ctx)
	defer stop()
	<-ctx.Done()
	return paused.AnyResumed()
}

// watchEnd now and then notes where a paused partition ends. Otherwise, if its log were lost, nothing would
// report the messages that had arrived during the pause.
func (r *reader) watchEnd(ctx context.Context, conn transport.Conn, c *cursor, end int64) error {
	if end <= c.knownEnd || time.Since(c.endWatched) < r.broker.cfg.RefreshInterval {
		return nil
	}
	c.endWatched = time.Now()
	if err := r.verifyCursor(ctx, conn, c); err != nil || c.truncated { // the end may be another log's
		return err
	}
	return r.advanceEnd(ctx, conn, c, end)
}
