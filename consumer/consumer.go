// Package consumer reads messages: in batches with Poll, until one matches with
// Await, or for ever with Realtime and Interval.
//
// Delivery is at-least-once. A group's position only moves over messages that
// are finished, so after a crash or a rebalance the unfinished ones come again.
// If messages leave the log unread, reading stops with broker.ErrGap.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Consumer is one position in its topics, so one call at a time can read from
// it. Commits and Close may come from any goroutine. For waits that run side by
// side, open a Consumer for each, or use package await.
type Consumer struct {
	broker    broker.Broker
	cfg       Config
	sub       broker.Subscription
	fetcher   *fetcher.Fetcher
	monitor   fetcher.Monitor
	committer *committer
	waits     waits
	start     start

	life          context.Context
	stop          context.CancelFunc
	timer         sync.WaitGroup
	closing       sync.Once
	jobEnded      atomic.Bool // a trigger, which keeps reading locked, has stopped reading
	commitFailure atomic.Pointer[error]

	// reading admits one call, which owns the fields below.
	reading  sync.Mutex
	buffer   buffer
	previous *Batch // the last one polled
	assigned bool
	bounds   extents          // of the partitions that the subscription covers, as last seen
	grown    time.Time        // when a new one was last seen
	missing  []string         // the named topics that don't exist, as last seen
	filter   func(*run) error // a trigger's matcher
	queued   bool             // a trigger queues messages for its handlers
	halted   error            // why nothing follows the buffer
}

var errClosed = fmt.Errorf("consumer %w", broker.ErrClosed)

// Open fixes where reading starts, so that no message sent after it returns is
// missed. The topics needn't exist yet. ctx bounds only the opening.
func Open(ctx context.Context, b broker.Broker, cfg Config) (*Consumer, error) {
	c := &Consumer{broker: b}
	if err := c.open(ctx, cfg); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	c.life, c.stop = context.WithCancel(context.Background())
	if c.cfg.Commit != None {
		c.timer.Go(func() { c.committer.keepCommitting(c.life, c.cfg.CommitInterval, c.commitFailed) })
	}
	return c, nil
}

func (c *Consumer) open(ctx context.Context, cfg Config) (err error) {
	if c.cfg, err = cfg.withDefaults(); err != nil {
		return err
	}
	if c.sub, err = c.cfg.subscription(); err != nil {
		return err
	}
	c.committer = newCommitter(c.store)
	c.waits.committer = c.committer
	c.sub.Granted, c.sub.Finished, c.sub.Unfinished = c.track, c.committer.finished, c.committer.unfinished
	if err := c.checkPartition(ctx); err != nil {
		return err
	}
	bounds, err := c.survey(ctx)
	if err != nil {
		return err
	}
	if err := c.resolveStart(ctx, bounds); err != nil {
		return err
	}
	c.fetcher, err = fetcher.Open(ctx, c.broker, c.sub, fetcher.Options{MaxIdleSleep: c.cfg.MaxIdleSleep, Log: c.cfg.Logger, Monitor: &c.monitor})
	return err
}

// Health says how reading is going. It changes only while something reads.
func (c *Consumer) Health() broker.Health { return c.monitor.Health() }

// Group returns the group, or "" for none.
func (c *Consumer) Group() string { return c.cfg.Group }

// begin admits a reading call, which must unlock c.reading when it is done.
func (c *Consumer) begin() error {
	if c.cfg.Commit == Transactional {
		return errTransactional
	}
	return c.admit()
}

// admit is begin for Poll, which alone works with transactions.
func (c *Consumer) admit() error {
	if c.life.Err() != nil {
		return errClosed
	}
	if !c.reading.TryLock() {
		return errors.New("another call is reading from this consumer, and would take this one's messages")
	}
	return nil
}

// acknowledge finishes the last batch in Auto mode. It is for a call that has
// succeeded: one that fails may come from a caller who was cut short in that batch.
func (c *Consumer) acknowledge() {
	if c.previous != nil && c.cfg.Commit == Auto {
		c.finish(c.previous.portions...)
		c.previous = nil
	}
}

// closeGrace lets a Close whose context has already ended still leave the group.
// Otherwise the next reader would wait out our session.
const closeGrace = 250 * time.Millisecond

// Close commits what is finished and leaves the group. It doesn't finish the
// last batch or match. A running call returns broker.ErrClosed. It is idempotent.
//
// It fails with broker.ErrGap if a log has lost unread messages since the last call.
func (c *Consumer) Close(ctx context.Context) (err error) {
	c.closing.Do(func() {
		ctx, cancel := wait.Outlast(ctx, closeGrace)
		defer cancel()
		c.monitor.RecordStop(errClosed)
		c.stop()
		c.timer.Wait()
		last, cancel := context.WithTimeout(ctx, commitTimeout)
		defer cancel()
		c.waits.withdraw()
		failure := c.committer.commit(last)
		if errors.Is(failure, context.Canceled) { // our own time limit, which must not pass for a clean shutdown
			failure = fmt.Errorf("%w: %s", broker.ErrUnavailable, failure.Error())
		}
		if failure != nil && c.committer.moved() {
			err = fmt.Errorf("close: finished messages aren't committed, and will come again: %w", failure)
		} else if failure != nil && c.startUnsaved() {
			err = fmt.Errorf("close: the group's start isn't stored, so its next run with reset latest skips what arrives before it: %w", failure)
		}
		err = errors.Join(err, c.fetcher.Close(ctx))
		if c.jobEnded.Load() {
			err = errors.Join(err, c.lastGap(ctx))
		} else if c.reading.TryLock() {
			defer c.reading.Unlock()
			err = errors.Join(err, c.lastGap(ctx))
		}
	})
	return err
}
