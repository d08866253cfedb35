// Package feed reads a subscription at full speed, and idles only at the end of the log.
package feed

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

// A Feed is a Reader that paces itself. Fetch and Explain must not overlap.
type Feed struct {
	broker.Reader
	log      *slog.Logger
	monitor  *Monitor
	longPoll bool
	maxWait  time.Duration
	maxSleep time.Duration

	sleep  time.Duration
	outage error
}

// Options are a Feed's own settings.
type Options struct {
	MaxIdleSleep time.Duration
	Log          *slog.Logger
	Monitor      *Monitor
}

// Open subscribes. A zero sub.MaxWait or MaxIdleSleep gets its default.
func Open(ctx context.Context, b broker.Broker, sub broker.Subscription, options Options) (*Feed, error) {
	sub.MaxWait = cmp.Or(sub.MaxWait, defaultPollTimeout)
	reader, err := b.Subscribe(ctx, sub)
	if err != nil {
		return nil, err
	}
	return &Feed{
		Reader: reader, log: options.Log, monitor: options.Monitor, longPoll: b.Caps().LongPoll,
		maxWait: sub.MaxWait, maxSleep: cmp.Or(options.MaxIdleSleep, defaultMaxIdleSleep),
	}, nil
}

// Forever is the limit of a Fetch that only the Feed's own settings bound.
const Forever = time.Duration(1<<63 - 1)

// Fetch fetches once, and spends at most limit idle. It rides out an outage,
// which Outage then reports. The result counts even with an error.
func (f *Feed) Fetch(ctx context.Context, limit time.Duration) (broker.Fetched, error) {
	fetched, err := f.Reader.Fetch(ctx, min(limit, f.maxWait))
	if errors.Is(err, broker.ErrGap) && len(fetched.Gaps) > 0 {
		err = nil // the caller knows how much of it is unread
	}
	if f.monitor.fetched(fetched, err == nil); err != nil && ctx.Err() == nil {
		f.monitor.Fail(err)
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
		return fetched, wait.Sleep(ctx, min(pause, limit))
	}
	return fetched, nil
}

// Outage returns why the last fetch got no answer, or nil if it got one.
func (f *Feed) Outage() error { return f.outage }

// Explain adds a running outage to err, so that it can't pass for a quiet topic.
func (f *Feed) Explain(err error) error {
	if f.outage == nil || errors.Is(err, broker.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: %w", err, f.outage)
}

// Pattern compiles a topic pattern so that it matches whole names. "" gives nil.
func Pattern(expr string) (*regexp.Regexp, error) {
	if expr == "" {
		return nil, nil
	}
	// Compiled bare first: "a)|(b" is wrong, but would pass inside the brackets.
	if _, err := regexp.Compile(expr); err != nil {
		return nil, fmt.Errorf("topic pattern: %w", err)
	}
	return regexp.Compile(`^(?:` + expr + `)$`)
}
