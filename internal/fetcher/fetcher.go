// Package fetcher is the fetch loop's common part, for consumers and hubs. It backs off
// at the end of the log and during outages, and keeps the reader's health.
package fetcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

const (
	defaultPollTimeout  = time.Second
	defaultMaxIdleSleep = 5 * time.Second
	firstIdleSleep      = time.Millisecond
	// failureSleep keeps a fetch that fails at once from spinning.
	failureSleep = 50 * time.Millisecond
)

// A Fetcher wraps a Reader so that calling Fetch in a loop never spins. Calls of Fetch,
// Outage and WrapOutage must not overlap.
type Fetcher struct {
	broker.Reader
	log      *slog.Logger
	monitor  *Monitor
	longPoll bool          // the server holds a fetch until there is a message
	maxWait  time.Duration // the longest that it may do so
	maxSleep time.Duration // the longest sleep on a backend without a long poll
	woken    chan struct{}

	sleep  time.Duration // the last such sleep, which doubles while nothing arrives
	outage error         // why the last fetch got no answer
}

// Options are a Fetcher's own settings.
type Options struct {
	MaxIdleSleep time.Duration
	Log          *slog.Logger
	Monitor      *Monitor
	Registry     broker.Registry // or nil
}

// Open subscribes. A zero sub.MaxWait or MaxIdleSleep gets its default.
func Open(ctx context.Context, b broker.Broker, sub broker.Subscription, options Options) (*Fetcher, error) {
	sub.MaxWait = cmp.Or(sub.MaxWait, defaultPollTimeout)
	reader, err := subscribe(ctx, b, sub, options.Registry)
	if err != nil {
		return nil, err
	}
	return &Fetcher{
		Reader: reader, log: options.Log, monitor: options.Monitor, longPoll: b.Caps().LongPoll,
		maxWait: sub.MaxWait, maxSleep: cmp.Or(options.MaxIdleSleep, defaultMaxIdleSleep), woken: make(chan struct{}, 1),
	}, nil
}

// Forever is a limit for Fetch that leaves the waiting time to the Fetcher's own settings.
const Forever = time.Duration(1<<63 - 1)

// Fetch fetches once, and waits at most limit for something to arrive. An outage isn't
// returned as an error: Outage reports it. The result is valid even with an error.
func (f *Fetcher) Fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	fetched, err := f.Reader.Fetch(ctx, min(limit, f.maxWait))
	if errors.Is(err, broker.ErrGap) && len(fetched.Gaps) > 0 {
		err = nil // only the caller knows whether it had already read the lost messages
	}
	var held []*broker.Lease
	if r, ok := f.Reader.(interface{ heldLeases() []*broker.Lease }); ok {
		held = r.heldLeases()
	}
	f.monitor.recordFetch(fetched, held, err == nil)
	if err != nil && ctx.Err() == nil {
		f.monitor.RecordError(err)
	}
	var pause time.Duration
	switch {
	case errors.Is(err, broker.ErrUnavailable):
		if f.outage == nil {
			f.log.Warn("can't read; trying again", "error", err)
		}
		f.outage, pause = err, failureSleep
	case err != nil:
		return fetched, err
	case f.outage != nil:
		f.log.Info("reading again")
		f.outage = nil
	}
	if len(fetched.Chunks)+len(fetched.Granted)+len(fetched.Gaps) > 0 {
		f.sleep = 0
		return fetched, nil
	}
	if !f.longPoll {
		f.sleep = min(max(2*f.sleep, firstIdleSleep), f.maxSleep)
		pause = max(pause, f.sleep)
	}
	if pause > 0 {
		select {
		case <-time.After(min(pause, limit)):
		case <-f.woken:
			f.sleep = 0
		case <-ctx.Done():
			return fetched, ctx.Err()
		}
	}
	return fetched, nil
}

// Wake ends the sleep of the running or the next Fetch. It may overlap with any call.
func (f *Fetcher) Wake() { wait.Signal(f.woken) }

// Outage returns why the last fetch got no answer, or nil if it got one.
func (f *Fetcher) Outage() error { return f.outage }

// WrapOutage adds the current outage, if any, to err. Otherwise a time-out during an
// outage would look like a quiet topic.
func (f *Fetcher) WrapOutage(err error) error {
	if f.outage == nil || errors.Is(err, broker.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", err, f.outage)
}

// CompilePattern compiles a topic pattern so that it matches whole names. "" gives nil.
func CompilePattern(expr string) (*regexp.Regexp, error) {
	if expr == "" {
		return nil, nil
	}
	// Check it by itself first: "a)|(b" is invalid, but would compile inside the parentheses.
	if _, err := regexp.Compile(expr); err != nil {
		return nil, fmt.Errorf("topic pattern: %w", err)
	}
	return regexp.Compile(`^(?:` + expr + `)$`)
}
