package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
)

// Poll returns the next batch, limited by Config.Batch. It returns as soon as the
// batch is full, or has messages and has reached the end of the log.
//
// An outage is an error, never an empty batch. After an error no message is lost,
// and Poll can be called again. The exceptions are broker.ErrOutcomeUnknown, from the
// last batch's transaction, and broker.ErrGap: only a new Consumer can go on from
// there. A Poll that fails finishes nothing.
func (c *Consumer) Poll(ctx context.Context) (*Batch, error) {
	if err := c.lockReadingForPoll(); err != nil {
		return nil, fmt.Errorf("poll: %w", err)
	}
	defer c.reading.Unlock()
	if err := c.waitGuard.checkPollAllowed(); err != nil {
		return nil, fmt.Errorf("poll: %w", err)
	}
	batch, err := c.repeatUncommitted(ctx)
	if err != nil {
		return nil, fmt.Errorf("poll: %w", err)
	}
	if batch == nil {
		if batch, err = c.poll(ctx); err != nil {
			return nil, fmt.Errorf("poll: %w", c.addTimeoutCause(err))
		}
	}
	c.ackLastBatch()
	c.lastBatch = batch
	return batch, nil
}

// poll builds a new batch, for Poll and Interval.
func (c *Consumer) poll(ctx context.Context) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	count, full := c.buffer.batchSize(c.cfg.Batch)
	stop := Full
	if !full {
		if last := c.lastBatch; last != nil && c.cfg.Commit == Auto {
			last.setPendingAck(true)
			defer last.setPendingAck(false)
		}
		var err error
		stop, err = c.fillBuffer(ctx)
		count, _ = c.buffer.batchSize(c.cfg.Batch)
		// Deliver what is buffered despite an outage, a gap or a matcher's failure. The
		// error comes back when the buffer is empty.
		if count > 0 && err != nil && (errors.Is(err, broker.ErrUnavailable) || errors.Is(err, c.fatalErr)) {
			stop, err = TimedOut, nil
		}
		if err != nil {
			return nil, err
		}
	}
	if c.cfg.Commit != Transactional {
		return c.takeBatch(count, stop), nil
	}
	var batch *Batch
	err := c.withoutPlainCommits(ctx, func() { batch = c.takeBatch(count, stop) })
	return batch, err
}

// fillBuffer fetches until a batch is full, the end of the log is reached, or time runs out.
func (c *Consumer) fillBuffer(ctx context.Context) (Stop, error) {
	limits := c.cfg.Batch
	began := time.Now()
	lastProgress := began
	// The end offset in a fetch may be old, so ask the broker before saying CaughtUp.
	boundsFresh := false
	for {
		count, full := c.buffer.batchSize(limits)
		if full {
			return Full, nil
		}
		if c.fatalErr != nil {
			return TimedOut, c.fatalErr
		}
		// Timeout is the wait for new messages. Even if it is 0, existing ones get time to arrive.
		atEnd, timeout := c.atEnd(), *limits.Timeout
		if !atEnd {
			timeout = max(timeout, responseTimeout)
		}
		left := timeout - time.Since(lastProgress)
		budget := fetcher.Forever
		if limits.MaxDuration > 0 {
			budget = limits.MaxDuration - time.Since(began)
		}

		switch canStop := atEnd && (count > 0 || left <= 0); {
		case budget <= 0:
			return TimedOut, c.fetcher.Outage()
		case boundsFresh && canStop && len(c.bounds) > 0:
			return CaughtUp, nil
		case boundsFresh && (canStop || left <= 0 && c.assigned):
			return TimedOut, c.fetcher.Outage()
		case canStop || left <= 0:
			granted, err := c.refreshAssignment(ctx, budget)
			if err != nil {
				return TimedOut, err
			}
			boundsFresh = !granted
			// Restart the time-out for new partitions or messages, or while the group is forming.
			if granted || !c.atEnd() && (atEnd || !c.assigned) {
				lastProgress = time.Now()
			}
			continue
		}

		fetched, err := c.fetch(ctx, min(left, budget))
		if err != nil {
			return TimedOut, err
		}
		boundsFresh = boundsFresh && len(fetched.Granted) == 0
		if now, _ := c.buffer.batchSize(limits); now > count || len(fetched.Granted) > 0 || len(fetched.Chunks) > 0 && !c.atEnd() {
			lastProgress = time.Now()
		}
	}
}

// refreshAssignment brings the bounds and the assignment up to date, and reports whether
// there are new leases. It fetches without waiting, because only a fetch reports a rebalance
// or the end of an outage, and a Poll with Timeout 0 might otherwise never make one.
func (c *Consumer) refreshAssignment(ctx context.Context, budget time.Duration) (granted bool, err error) {
	if c.fetcher.Outage() != nil {
		if _, err := c.fetch(ctx, 0); err != nil || c.fetcher.Outage() != nil {
			return false, cmp.Or(err, c.fetcher.Outage())
		}
	}
	bounded, cancel := context.WithTimeout(ctx, min(budget, responseTimeout))
	defer cancel()
	_, err = c.refreshBounds(bounded)
	if err == nil {
		fetched, err := c.fetch(ctx, 0)
		return len(fetched.Granted) > 0, err
	}
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case bounded.Err() != nil && budget <= responseTimeout:
		return false, nil // MaxDuration is spent
	case bounded.Err() != nil:
		// Don't wrap the cause: the caller would take our time-out for that of its context.
		err = fmt.Errorf("%w: the ends couldn't be read in %v: %s", broker.ErrUnavailable, responseTimeout, err.Error())
	}
	_, failure := c.fetch(ctx, 0) // other partitions may be reachable, and have messages
	c.monitor.RecordError(err)
	return false, cmp.Or(failure, err)
}

// takeBatch delivers count buffered messages, or fewer if a lease has just been revoked.
func (c *Consumer) takeBatch(count int, stop Stop) *Batch {
	batch := &Batch{Stop: stop, consumer: c}
	var last *partitionState
	for seg := c.buffer.front(); seg != nil && len(batch.Messages) < count; seg = c.buffer.front() {
		taken := seg.take(min(len(seg.messages), count-len(batch.Messages)))
		batch.add(taken, count)
		last = seg.partition
	}
	c.buffer.rotate(last)
	if c.cfg.ReportEnds {
		batch.Ends = c.reachedEnds(stop == CaughtUp)
	}
	return batch
}

// reachedEnds returns the partitions that have been delivered to an end not yet reported.
// If nothing was fetched from a partition, its end is known only when the bounds are fresh.
func (c *Consumer) reachedEnds(boundsFresh bool) broker.Offsets {
	ends := broker.Offsets{}
	for _, ps := range c.committer.live() {
		if ps.deliveredTo >= ps.end && ps.reportedEnd != ps.deliveredTo && (boundsFresh || ps.fetchedTo > ps.lease.Start) {
			ends[ps.lease.Partition], ps.reportedEnd = ps.deliveredTo, ps.deliveredTo
		}
	}
	return ends
}
