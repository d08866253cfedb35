package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/callsite"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Consumer has one read position in its topics, so only one call at a time can read
// from it. Commits and Close may come from any goroutine. For waits that run side by
// side, open a Consumer for each, or use package await.
type Consumer struct {
	broker     broker.Broker
	cfg        Config
	sub        broker.Subscription
	fetcher    *fetcher.Fetcher
	monitor    fetcher.Monitor
	health     triggerHealth
	committer  *committer
	waitGuard  waitGuard
	groupStart groupStart

	lifetime      context.Context // cancelled by Close
	stop          context.CancelFunc
	commitLoop    sync.WaitGroup
	closing       sync.Once
	triggerEnded  atomic.Bool           // a trigger has stopped; it never unlocks reading
	commitFailure atomic.Pointer[error] // from the commit timer, for the next fetch to return

	// reading is held by the running Poll, Await or trigger, and guards the fields below.
	reading           sync.Mutex
	buffer            buffer
	feed              *feed                     // takes the place of the buffer while Realtime or Streams runs
	lastBatch         *Batch                    // from the last Poll, until it is acknowledged
	assigned          bool                      // the last fetch said that the assignment is complete
	bounds            partitionBounds           // from the last refreshBounds
	missingTopics     []string                  // the named topics that didn't exist then
	newPartitions     map[broker.Partition]bool // found since joining the group, and not yet known to have an owner
	filter            func(*segment) error      // applies a trigger's matcher
	queuedForHandlers bool                      // a trigger is running; see partitionState.firstUnread
	fatalErr          error                     // a gap or a matcher's failure, returned once the buffer is empty
}

var errClosed = fmt.Errorf("consumer %w", broker.ErrClosed)

// Open opens a consumer. It decides where reading starts before it returns, so no message
// sent afterwards is missed. The topics needn't exist yet. ctx limits only the opening.
func Open(ctx context.Context, b broker.Broker, cfg Config) (*Consumer, error) {
	c := &Consumer{broker: b, newPartitions: map[broker.Partition]bool{}}
	if err := c.open(ctx, cfg); err != nil {
		return nil, fmt.Errorf("consumer: %w", err)
	}
	c.lifetime, c.stop = context.WithCancel(context.Background())
	if c.cfg.Commit != None {
		c.commitLoop.Go(func() { c.committer.commitEvery(c.lifetime, c.cfg.CommitInterval, c.commitFailed) })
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
	c.committer = newCommitter(c.sendCommit)
	c.waitGuard.committer = c.committer
	c.sub.Granted, c.sub.Finished, c.sub.Unfinished = c.onGranted, c.committer.finished, c.committer.unfinished
	if err := c.checkPartition(ctx); err != nil {
		return err
	}
	bounds, err := c.refreshBounds(ctx)
	if err != nil {
		return err
	}
	if err := c.resolveStart(ctx, bounds); err != nil {
		return err
	}
	c.fetcher, err = fetcher.Open(ctx, c.broker, c.sub, c.cfg.fetchOptions(&c.monitor))
	return err
}

// Group returns the group, or "" for none.
func (c *Consumer) Group() string { return c.cfg.Group }

// Broker returns the broker that it reads from.
func (c *Consumer) Broker() broker.Broker { return c.broker }

// withCallSite returns the context for c's handlers.
func (c *Consumer) withCallSite(ctx context.Context) context.Context {
	return callsite.With(ctx, callsite.Read{Broker: c.broker, Group: c.cfg.Group})
}

// lockReading starts a reading call other than Poll. If it returns nil, the caller holds c.reading.
func (c *Consumer) lockReading() error {
	if c.cfg.Commit == Transactional {
		return errTransactional
	}
	return c.lockReadingForPoll()
}

// lockReadingForPoll is lockReading for Poll, the only call that works in Transactional mode.
func (c *Consumer) lockReadingForPoll() error {
	if c.lifetime.Err() != nil {
		return errClosed
	}
	if !c.reading.TryLock() {
		return errors.New("another call is reading from this consumer, and would take this one's messages")
	}
	return nil
}

// ackLastBatch finishes the previous batch in Auto mode. Only a call that succeeds may do
// so: if its context was cancelled, the work on that batch may have been cancelled too.
func (c *Consumer) ackLastBatch() {
	if c.lastBatch != nil && c.cfg.Commit == Auto {
		c.finish(c.lastBatch.ranges...)
		c.lastBatch = nil
	}
}

// closeGrace is the time that Close gets after its context has ended, to commit and leave
// the group. Otherwise the next member would have to wait for our session to time out.
const closeGrace = 250 * time.Millisecond

// closeFailure is for the errors of Close's requests. If closeGrace has run out, that must not look like a clean shutdown.
func closeFailure(err error) error {
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w: %s", broker.ErrUnavailable, err.Error())
	}
	return err
}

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
		c.commitLoop.Wait()
		last, cancel := context.WithTimeout(ctx, commitTimeout)
		defer cancel()
		c.waitGuard.unregister()
		c.renewOffsets()
		restoreStart := c.checkStart(last)
		failure := closeFailure(c.committer.commit(last))
		if failure != nil && c.committer.hasUncommittedWork() {
			err = fmt.Errorf("close: finished messages aren't committed, and will come again: %w", failure)
		} else if failure != nil && c.startUnsaved() {
			err = startLost(failure)
		}
		err = errors.Join(err, c.fetcher.Close(ctx))
		err = cmp.Or(err, restoreStart())
		if c.triggerEnded.Load() {
			err = errors.Join(err, c.gapAtClose(ctx))
		} else if c.reading.TryLock() {
			defer c.reading.Unlock()
			err = errors.Join(err, c.gapAtClose(ctx))
		}
	})
	return err
}
