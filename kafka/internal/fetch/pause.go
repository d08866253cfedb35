package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// A resumed partition must not wait for a long poll that lacks it, and the only way to end one is to close its
// connection. So for the first briefPause of a pause, the server holds a request for only shortPoll. Pauses
// that come and go quickly then cost no connection, and a long one costs at most one.
const (
	briefPause = 2 * time.Second
	shortPoll  = 20 * time.Millisecond
)

// errResumed means that a long poll was given up for a partition that was resumed.
var errResumed = errors.New("a partition was resumed")

// SetPaused implements broker.Pauser.
func (r *Reader) SetPaused(l *broker.Lease, paused bool) { r.leases.SetPaused(l, paused) }

// paused returns the worker's own leases that are paused.
func (w *worker) paused() lease.Pauses {
	return w.leases.Paused().Only(func(l *broker.Lease) bool {
		c := w.cursors[l.Partition]
		return c != nil && c.lease == l
	})
}

// send makes a request that leaves the paused partitions out. It fails with errResumed if it is given up.
func (w *worker) send(ctx context.Context, request *kmsg.FetchRequest, paused lease.Pauses) (kmsg.Response, error) {
	short := int32(shortPoll.Milliseconds())
	if paused.AnyYounger(briefPause) {
		request.MaxWaitMillis = min(request.MaxWaitMillis, short)
	}
	if len(paused) == 0 || request.MaxWaitMillis <= short {
		return w.cfg.Transport.ToNode(ctx, w.node, request)
	}
	untilResumed, stop := paused.UntilResumed(ctx)
	defer stop()
	poll, cancel := wait.Outlast(untilResumed, shortPoll) // a reply may be on its way
	defer cancel()
	response, err := w.cfg.Transport.ToNode(poll, w.node, request)
	if err != nil && poll.Err() != nil && ctx.Err() == nil {
		return nil, errResumed
	}
	return response, err
}

// idleWhilePaused waits while all of the worker's partitions are paused, at most until watchEnds is due.
func (w *worker) idleWhilePaused(ctx context.Context) {
	if paused := w.paused(); len(paused) == len(w.cursors) {
		ctx, stop := paused.UntilResumed(ctx)
		defer stop()
		_ = wait.Sleep(ctx, w.cfg.RefreshInterval) // the caller's loop sees the end
	}
}

// watchEnds now and then asks where the paused partitions end, which no fetch tells. Otherwise, if their log
// were lost, nothing would report the messages that had arrived during the pause.
func (w *worker) watchEnds(ctx context.Context, paused lease.Pauses) error {
	if len(paused) == 0 {
		w.endsWatched = time.Now()
	}
	if len(paused) == 0 || time.Since(w.endsWatched) < w.cfg.RefreshInterval {
		return nil
	}
	leaders := rpc.Leaders{}
	for l := range paused {
		if c := w.cursors[l.Partition]; c.located() {
			leaders[c.partition] = c.leader
		}
	}
	ends, err := rpc.EndOffsets(ctx, w.cfg.Transport, leaders)
	for p := range leaders {
		w.cursors[p].end = max(w.cursors[p].end, ends[p])
	}
	w.endsWatched = time.Now()
	return err
}
