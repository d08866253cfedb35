package durable

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/inboxext"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// Run reads the replies, and ends the waits. It keeps trying through outages of the broker and the
// database. When ctx ends, it lets running functions drain and returns nil. It fails if reading does,
// as with broker.ErrGap. Any number of replicas can run at once, each with a Waits of its own.
func (w *Waits) Run(ctx context.Context, b broker.Broker) error {
	if w.running.Swap(true) {
		return w.wrapError("run", errors.New("it is running already"))
	}
	defer w.running.Store(false)
	if err := w.checkRun(); err != nil {
		return w.wrapError("run", err)
	}
	c, err := w.openConsumer(ctx, b)
	if err != nil || c == nil {
		return w.wrapError("run", err)
	}
	r := &runner{
		Waits: w, broker: b, consumer: c, readers: map[broker.Partition]*reader{},
		wakeTracker: make(chan struct{}, 1), wakeLookBack: make(chan struct{}, 1),
	}
	r.timer = newTimer(r)
	w.runner.Store(r)
	extension := &inboxext.Extension{
		Group: w.cfg.Group, Lane: w.lane, Scope: w.lane(nil), Polled: deadlineTopic, Parking: r.parking, Streams: r.streams,
	}
	return w.wrapError("run", w.inbox.RunExtension(ctx, extension, r.settle))
}

func (w *Waits) checkRun() error {
	switch {
	case w.cfg.Group == "" || len(w.keys) == 0:
		return errors.New("it needs Config.Group and Config.Topics")
	case len(w.defined()) == 0:
		return errors.New("no kind is defined")
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(w.defined())) {
		problems = append(problems, w.defined()[name].problem())
	}
	return errors.Join(problems...)
}

// openConsumer returns nil and no error if ctx ends.
func (w *Waits) openConsumer(ctx context.Context, b broker.Broker) (*consumer.Consumer, error) {
	cfg := consumer.Config{
		Topics: w.topics(), Group: w.cfg.Group, Reset: w.cfg.Reset, AcceptGap: w.cfg.AcceptGap, MaxBufferedBytes: w.cfg.MaxBufferedBytes,
		Registry: w.cfg.Registry, MaxIdleSleep: 2 * tick, Logger: w.cfg.Logger, // a deadline waits for the messages before it
	}
	for failures := 0; ; failures++ {
		c, err := consumer.Open(ctx, b, cfg)
		if err == nil || ctx.Err() == nil && !errors.Is(err, broker.ErrUnavailable) {
			return c, err
		}
		if w.pauseAfter(ctx, "can't reach the broker", err, failures) != nil {
			return nil, nil
		}
	}
}

// A runner is what the goroutines of one Run share.
type runner struct {
	*Waits
	broker   broker.Broker
	consumer *consumer.Consumer
	host     inboxext.Host
	timer    *timer

	wakeTracker, wakeLookBack chan struct{}
	// clockBehind is how many milliseconds this replica's clock is behind the database's; see skewOf.
	clockBehind atomic.Int64
	recent      recentTotals
	troubles    sync.Map // by what has failed, its last trouble
	unknown     sync.Map // the kinds that reportUnknown has named

	mu      sync.Mutex
	readers map[broker.Partition]*reader
}

// streams runs the partitions, the timer, the tracker and the look-back, until ctx ends or one fails.
func (r *runner) streams(ctx context.Context, host inboxext.Host) error {
	r.host = host
	parts, ctx := errgroup.WithContext(ctx)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.timer.running = ctx
	parts.Go(func() error {
		defer stop()
		return r.consumer.Streams(ctx, host.DrainTimeout, func(ctx context.Context, s *consumer.Stream) error {
			reader := newReader(r, s)
			defer r.remove(reader)
			return host.Apply(ctx, reader)
		})
	})
	parts.Go(func() error {
		draining, cancel := wait.Outlast(ctx, host.DrainTimeout)
		defer cancel()
		return host.Apply(draining, r.timer)
	})
	parts.Go(func() error { return r.repeat(ctx, "can't follow the deadlines", newTracker(r).step) })
	parts.Go(func() error { return r.repeat(ctx, "can't look back for new waits", r.lookBack) })
	return parts.Wait()
}

// repeat calls step until ctx ends. After an error it pauses, unless trying again can't help.
func (r *runner) repeat(ctx context.Context, why string, step func(context.Context) error) error {
	for failures := 0; ctx.Err() == nil; {
		err := step(ctx)
		r.noteResult(why, err)
		switch {
		case err == nil:
			failures = 0
		case errors.Is(err, ErrVersion), errors.As(err, new(brokerError)):
			return err
		case r.pauseAfter(ctx, why, err, failures) == nil:
			failures++
		}
	}
	return nil
}

// A brokerError is one that is no outage, such as a missing permission.
type brokerError struct{ error }

func (e brokerError) Unwrap() error { return e.error }

// ask gives a request to the broker a time limit, and marks an error that will last.
func ask[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	result, err := request(ctx)
	if err != nil && ctx.Err() == nil && !errors.Is(err, broker.ErrUnavailable) && !errors.Is(err, broker.ErrUnknownTopic) {
		err = brokerError{fmt.Errorf("ask the broker: %w", err)}
	}
	return result, err
}

// pauseAfter logs a failure and waits, longer each time. It returns an error if ctx has ended.
func (w *Waits) pauseAfter(ctx context.Context, why string, err error, earlierFailures int) error {
	if ctx.Err() == nil {
		w.cfg.Logger.Warn(why, "table", w.cfg.Table, "error", w.tables.names.Explain(err))
	}
	return wait.Sleep(ctx, wait.Doubled(tick/2, earlierFailures, 3*time.Second))
}

// operationTimeout ends a request or a transaction whose connection hangs.
const operationTimeout = 15 * time.Second

func (r *runner) read(ctx context.Context, f func(sqlstore.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	return r.store.Read(ctx, f)
}

func (r *runner) update(ctx context.Context, f func(sqlstore.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	return r.store.Write(ctx, f)
}

func (r *runner) add(reader *reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.readers[reader.Partition()] = reader
	r.recent.partitions.Store(int64(len(r.readers)))
}

func (r *runner) remove(reader *reader) {
	r.mu.Lock()
	delete(r.readers, reader.Partition())
	r.recent.partitions.Store(int64(len(r.readers)))
	r.mu.Unlock()
	reader.recent.reset(0, never)
}

// currentReaders returns the readers that know their position.
func (r *runner) currentReaders() []*reader {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.readers))
}

// mayHaveRead reports whether e's partition may have had a message with its key, from a time on.
func (r *runner) mayHaveRead(e *event, since int64) bool {
	r.mu.Lock()
	reader := r.readers[broker.Partition{Topic: e.Topic, ID: e.Partition}]
	r.mu.Unlock()
	return reader == nil || reader.recent.mayHave(e, since)
}
