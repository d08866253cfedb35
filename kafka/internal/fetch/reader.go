// Package fetch reads Kafka partitions for both backends. A backend supplies the connections, and keeps the
// reader in its group.
//
// We fetch ourselves because franz-go and kafka-go decompress a whole reply at once, which no setting bounds,
// and because they reset a position without asking when its log has changed.
//
//   - reader.go has the Reader, whose Fetch the application calls.
//   - assignment.go adds and revokes partitions. Each has a cursor (cursor.go).
//   - refresh.go reloads metadata, and follows new leaders and deleted or recreated topics.
//   - workers.go keeps one worker running for each server.
//   - worker.go sends the fetch requests, and deliver.go decodes the replies and hands them to Fetch.
//   - pause.go leaves paused partitions out of the requests, and brings them back promptly.
//   - health.go decides when failures amount to an outage.
package fetch

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/lease"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// Config is what a Reader takes from its backend. The settings are those of kafka.Config.
type Config struct {
	Transport rpc.Transport
	// Broker lists the topics for a pattern.
	Broker broker.Broker
	// Member returns who the reader is in its group. It is called only after Assign.
	Member func() rpc.Member
	// HeartbeatNow, if set, is called while the reader waits for its group to assign a recreated topic.
	HeartbeatNow func()
	// Outage, if set, returns a failure that the Transport is retrying without reporting it.
	Outage func() error

	MinBytes, MaxBytes, PartitionBytes int
	// MaxMessageBytes limits a reply, and a decompressed message.
	MaxMessageBytes int
	Rack            string
	RefreshInterval time.Duration
	RetryBackoff    time.Duration
	Logger          *slog.Logger
}

// A Reader returns what its workers have fetched. Outside a group it finds its partitions by itself. In a
// group it reads those that the backend passes to Assign.
type Reader struct {
	cfg        Config
	sub        broker.Subscription
	leases     lease.Table
	health     health
	assignment assignment
	// deliveries has no buffer, so each worker is at most one delivery ahead of the caller.
	deliveries chan delivery
	// refreshNow asks for a refresh before the interval is over.
	refreshNow chan struct{}
	// workerCount is how many workers are running. They divide the memory among them.
	workerCount atomic.Int64

	ctx        context.Context // ends with Close
	cancel     context.CancelCauseFunc
	background sync.WaitGroup

	mu      sync.Mutex
	cursors map[broker.Partition]*cursor
	revoked map[broker.Partition]*cursor // revoked with messages unread, and not yet checked for gaps
	workers map[int32]*worker            // by node
}

// A delivery is what a worker hands to one call of Fetch.
type delivery struct {
	gaps    []broker.Gap
	chunks  []broker.Chunk
	cursors []*cursor // for each chunk
	// refused gets Fetch's answer: the leases whose chunks it has left, because they are paused.
	refused chan<- lease.Pauses
}

// New returns a Reader that does nothing before Start.
func New(cfg Config, sub broker.Subscription) *Reader {
	sub.MaxWait = max(cmp.Or(sub.MaxWait, time.Second), 10*time.Millisecond)
	cfg.MaxBytes = min(cfg.MaxBytes, cfg.MaxMessageBytes/2) // which leaves room for a message that overshoots
	sub.MaxBufferedBytes = cmp.Or(sub.MaxBufferedBytes, broker.DefaultMaxBufferedBytes)
	r := &Reader{
		cfg: cfg, sub: sub, deliveries: make(chan delivery), refreshNow: make(chan struct{}, 1),
		cursors: map[broker.Partition]*cursor{}, revoked: map[broker.Partition]*cursor{}, workers: map[int32]*worker{},
	}
	r.leases.Granted = sub.Granted
	r.health.leases, r.assignment.leases = &r.leases, &r.leases
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r
}

// Start begins to read. Outside a group it returns once it knows the partitions.
func (r *Reader) Start(ctx context.Context) error {
	if r.sub.Group == "" {
		if err := rpc.Retry(ctx, r.cfg.RetryBackoff, func() error { return r.refresh(ctx) }); err != nil {
			return err
		}
		r.assignment.setFinal(true)
	}
	r.background.Go(r.refreshLoop)
	return nil
}

// Fetch implements broker.Reader.
func (r *Reader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	got, ready := r.tryReceive()
	if !ready {
		poll, done := r.leases.UntilNews(ctx, wait)
		got = r.receive(poll)
		done()
	}
	for _, gap := range got.gaps {
		r.leases.Report(gap, gap.From)
	}
	fetched, failure := r.leases.News()
	for i, chunk := range got.chunks {
		if !chunk.Lease.Revoked() {
			got.cursors[i].returned.Store(chunk.Next)
			fetched.Chunks = append(fetched.Chunks, chunk)
		}
	}
	switch {
	case r.ctx.Err() != nil:
		return fetched, context.Cause(r.ctx)
	case len(fetched.Chunks) > 0 || len(fetched.Granted) > 0:
		return fetched, failure
	}
	failure = cmp.Or(failure, ctx.Err(), r.health.err())
	if failure == nil && r.cfg.Outage != nil {
		failure = r.cfg.Outage()
	}
	return fetched, failure
}

// receive waits for a delivery until ctx ends.
func (r *Reader) receive(ctx context.Context) delivery {
	for {
		select {
		case offered := <-r.deliveries:
			if got, ok := r.accept(offered); ok {
				return got
			}
		case <-ctx.Done():
			got, _ := r.tryReceive()
			return got
		}
	}
}

// tryReceive takes a delivery if one is waiting.
func (r *Reader) tryReceive() (got delivery, ok bool) {
	select {
	case offered := <-r.deliveries:
		return r.accept(offered)
	default:
		return got, false
	}
}

// accept returns a delivery without its paused partitions, and whether anything is left. Fetch must decide
// that, because a partition may have been paused while the worker was waiting.
func (r *Reader) accept(offered delivery) (got delivery, ok bool) {
	paused := r.leases.Paused()
	offered.refused <- paused
	if len(paused) == 0 {
		return offered, true
	}
	for i, chunk := range offered.chunks {
		if !paused.Has(chunk.Lease) {
			got.chunks, got.cursors = append(got.chunks, chunk), append(got.cursors, offered.cursors[i])
		}
	}
	for _, gap := range offered.gaps {
		if !paused.Has(gap.Lease) {
			got.gaps = append(got.gaps, gap)
		}
	}
	return got, len(got.chunks) > 0
}

// RecordHealth records the result of the latest step of one of the backend's background loops, so that Fetch
// reports a failure and doesn't return as if the topic were empty. loop is any value that identifies the loop.
// A failure after ctx has ended is ignored.
func (r *Reader) RecordHealth(ctx context.Context, loop any, err error) {
	r.health.record(ctx, loop, err)
}

// Fail makes the next Fetch return err.
func (r *Reader) Fail(err error) { r.leases.Fail(err) }

// Stop revokes the leases, and makes every Fetch from now on return err.
func (r *Reader) Stop(err error) {
	r.cancel(err)
	r.leases.Close()
}

// Close stops the Reader, and waits for its goroutines.
func (r *Reader) Close() {
	r.Stop(fmt.Errorf("reader %w", broker.ErrClosed))
	r.background.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.cursors)
	r.updateWorkers()
}

func (r *Reader) backOff(ctx context.Context, failures int) {
	_ = wait.Sleep(ctx, max(rpc.Backoff(failures), r.cfg.RetryBackoff)) // the caller's loop sees the end
}

func (r *Reader) refreshSoon() { wait.Signal(r.refreshNow) }
