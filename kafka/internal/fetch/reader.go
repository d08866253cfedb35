// Package fetch reads Kafka partitions for both backends, which bring the
// connections and the membership of a group.
//
// It does its own fetching, because the clients unpack a whole reply at once, and
// decide by themselves what becomes of a position whose log has changed.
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
	"github.com/waybill-go/waybill/kafka/internal/common"
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// Config is what a Reader takes from its backend. The settings are those of kafka.Config.
type Config struct {
	Transport logs.Transport
	// Broker lists the topics for a pattern.
	Broker broker.Broker
	// Outage, if set, tells of failures that the Transport retries in silence.
	Outage func() error

	MinBytes, MaxBytes, PartitionBytes int
	// MaxMessageBytes limits a reply, and an unpacked message.
	MaxMessageBytes int
	Rack            string
	RefreshInterval time.Duration
	RetryBackoff    time.Duration
	Logger          *slog.Logger
}

// A Reader hands out what its sources have fetched. Outside a group it finds its
// partitions by itself. In one, it reads those that Assign gives it.
type Reader struct {
	cfg    Config
	sub    broker.Subscription
	leases lease.Table
	health health
	share  share
	// portions has no buffer, so each source runs one portion ahead of the caller.
	portions chan portion
	// doubt asks for an early refresh.
	doubt chan struct{}
	// sources counts the running ones, which share the memory.
	sources atomic.Int64

	life       context.Context // ends with Close
	stop       context.CancelCauseFunc
	background sync.WaitGroup

	mu      sync.Mutex
	cursors map[broker.Partition]*cursor
	parted  map[broker.Partition]*cursor // revoked with messages unread, and not looked at since
	running map[int32]*source            // by node
}

// A portion is what one Fetch gets.
type portion struct {
	gaps   []broker.Gap
	chunks []broker.Chunk
	of     []*cursor // for each chunk
}

// New returns a Reader that does nothing before Start.
func New(cfg Config, sub broker.Subscription) *Reader {
	sub.MaxWait = max(cmp.Or(sub.MaxWait, time.Second), 10*time.Millisecond)
	cfg.MaxBytes = min(cfg.MaxBytes, cfg.MaxMessageBytes/2) // which leaves room for a message that overshoots
	sub.MaxBufferedBytes = cmp.Or(sub.MaxBufferedBytes, broker.DefaultMaxBufferedBytes)
	r := &Reader{
		cfg: cfg, sub: sub, portions: make(chan portion), doubt: make(chan struct{}, 1),
		cursors: map[broker.Partition]*cursor{}, parted: map[broker.Partition]*cursor{}, running: map[int32]*source{},
	}
	r.leases.Granted = sub.Granted
	r.health.leases, r.share.leases = &r.leases, &r.leases
	r.life, r.stop = context.WithCancelCause(context.Background())
	return r
}

// Start begins to read. Outside a group it returns once it knows the partitions.
func (r *Reader) Start(ctx context.Context) error {
	if r.sub.Group == "" {
		if err := logs.Retry(ctx, r.cfg.RetryBackoff, func() error { return r.refresh(ctx) }); err != nil {
			return err
		}
		r.share.settle(true)
	}
	r.background.Go(r.keepRefreshing)
	return nil
}

// Fetch implements broker.Reader.
func (r *Reader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	got, ready := r.ready()
	if !ready {
		poll, done := r.leases.UntilNews(ctx, wait)
		select {
		case got = <-r.portions:
		case <-poll.Done():
			got, _ = r.ready()
		}
		done()
	}
	for _, gap := range got.gaps {
		r.leases.Report(gap, gap.From)
	}
	fetched, failure := r.leases.News()
	for i, chunk := range got.chunks {
		if !chunk.Lease.Revoked() {
			got.of[i].returned.Store(chunk.Next)
			fetched.Chunks = append(fetched.Chunks, chunk)
		}
	}
	switch {
	case r.life.Err() != nil:
		return fetched, context.Cause(r.life)
	case len(fetched.Chunks) > 0 || len(fetched.Granted) > 0:
		return fetched, failure
	}
	if failure = cmp.Or(failure, ctx.Err(), r.health.err()); failure == nil && r.cfg.Outage != nil {
		failure = r.cfg.Outage()
	}
	return fetched, failure
}

func (r *Reader) ready() (got portion, ok bool) {
	select {
	case got = <-r.portions:
		return got, true
	default:
		return got, false
	}
}

// Note records how the last step of one of the backend's loops went, so that Fetch
// can't take its failure for an empty topic. A step that ctx cut short doesn't count.
func (r *Reader) Note(ctx context.Context, loop any, err error) { r.health.note(ctx, loop, err) }

// Fail makes the next Fetch return err.
func (r *Reader) Fail(err error) { r.leases.Fail(err) }

// Halt revokes the leases, and makes every Fetch from now on return err.
func (r *Reader) Halt(err error) {
	r.stop(err)
	r.leases.Close()
}

// Close halts the Reader, and waits for its goroutines.
func (r *Reader) Close() {
	r.Halt(fmt.Errorf("reader %w", broker.ErrClosed))
	r.background.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.cursors)
	r.route()
}

func (r *Reader) pause(ctx context.Context, failures int) {
	_ = wait.Sleep(ctx, max(common.Backoff(failures), r.cfg.RetryBackoff)) // the caller's loop sees the end
}

func (r *Reader) refreshSoon() {
	select {
	case r.doubt <- struct{}{}:
	default:
	}
}
