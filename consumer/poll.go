package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/fetcher"
)

// Poll returns the next batch, within Config.Batch. It returns as soon as the
// batch is full, or has messages and has reached the end of the log.
//
// An outage is an error, never an empty batch. After an error no message is lost,
// and Poll can be called again. The exceptions are broker.ErrOutcomeUnknown, from the
// last batch's transaction, and broker.ErrGap: only a new Consumer can go on from
// there. A Poll that fails finishes nothing.
func (c *Consumer) Poll(ctx context.Context) (*Batch, error) {
	if err := c.admit(); err != nil {
		return nil, fmt.Errorf("poll: %w", err)
	}
	defer c.reading.Unlock()
	if err := c.waits.allowOthers(); err != nil {
		return nil, fmt.Errorf("poll: %w", err)
	}
	batch, err := c.repeat(ctx)
	if err != nil {
		return nil, fmt.Errorf("poll: %w", err)
	}
	if batch == nil {
		if batch, err = c.poll(ctx); err != nil {
			return nil, fmt.Errorf("poll: %w", c.explain(err))
		}
	}
	c.acknowledge()
	c.previous = batch
	return batch, nil
}

func (c *Consumer) poll(ctx context.Context) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	count, full := c.buffer.fit(c.cfg.Batch)
	stop := Full
	if !full {
		if last := c.previous; last != nil && c.cfg.Commit == Auto {
			last.offer(true)
			defer last.offer(false)
		}
		var err error
		stop, err = c.gather(ctx)
		count, _ = c.buffer.fit(c.cfg.Batch)
		// What is in hand needn't wait for the end of an outage, or share a later message's failure.
		if count > 0 && err != nil && (errors.Is(err, broker.ErrUnavailable) || errors.Is(err, c.halted)) {
			stop, err = TimedOut, nil
		}
		if err != nil {
			return nil, err
		}
	}
	if c.cfg.Commit != Transactional {
		return c.take(count, stop), nil
	}
	// A commit that lands after the batch's transaction would undo that.
	var batch *Batch
	err := c.committer.busy.Do(ctx, func() error {
		if slices.ContainsFunc(c.committer.live(), (*track).unstored) {
			if err := c.committer.commitAlone(ctx); err != nil {
				return err
			}
		}
		batch = c.take(count, stop)
		return nil
	})
	return batch, err
}

// gather fetches until there is a reason to stop.
func (c *Consumer) gather(ctx context.Context) (Stop, error) {
	limits := c.cfg.Batch
	began := time.Now()
	progress := began
	surveyed := false // a fetched end may be old, so CaughtUp is checked with the broker
	for {
		count, full := c.buffer.fit(limits)
		if full {
			return Full, nil
		}
		if c.halted != nil {
			return TimedOut, c.halted
		}
		// The time-out is for messages not yet written. Written ones get time to arrive.
		atEnd, patience := c.atEnd(), *limits.Timeout
		if !atEnd {
			patience = max(patience, answerTimeout)
		}
		left := patience - time.Since(progress)
		budget := fetcher.Forever
		if limits.MaxDuration > 0 {
			budget = limits.MaxDuration - time.Since(began)
		}

		switch settled := atEnd && (count > 0 || left <= 0); {
		case budget <= 0:
			return TimedOut, c.fetcher.Outage()
		case surveyed && settled && len(c.bounds) > 0:
			return CaughtUp, nil
		case surveyed && (settled || left <= 0 && c.assigned):
			return TimedOut, c.fetcher.Outage()
		case settled || left <= 0:
			granted, err := c.confirm(ctx, budget)
			if err != nil {
				return TimedOut, err
			}
			// Wait afresh for messages just learnt of, or for a group that is still forming.
			if surveyed = !granted; granted || !c.atEnd() && (atEnd || !c.assigned) {
				progress = time.Now()
			}
			continue
		}

		fetched, err := c.fetch(ctx, min(left, budget))
		if err != nil {
			return TimedOut, err
		}
		surveyed = surveyed && len(fetched.Granted) == 0
		if now, _ := c.buffer.fit(limits); now > count || len(fetched.Granted) > 0 || len(fetched.Chunks) > 0 && !c.atEnd() {
			progress = time.Now()
		}
	}
}

// confirm brings the ends and the assignment up to date, and reports whether there
// are new leases. Only a fetch tells of a rebalance, or of the end of an outage,
// and a poll with no time-out might otherwise never make one.
func (c *Consumer) confirm(ctx context.Context, budget time.Duration) (granted bool, err error) {
	if c.fetcher.Outage() != nil {
		if _, err := c.fetch(ctx, 0); err != nil || c.fetcher.Outage() != nil {
			return false, cmp.Or(err, c.fetcher.Outage())
		}
	}
	prompt, cancel := context.WithTimeout(ctx, min(budget, answerTimeout))
	defer cancel()
	if _, err = c.survey(prompt); err == nil {
		fetched, err := c.fetch(ctx, 0)
		return len(fetched.Granted) > 0, err
	}
	switch {
	case ctx.Err() != nil:
		return false, ctx.Err()
	case prompt.Err() != nil && budget <= answerTimeout:
		return false, nil // MaxDuration is spent
	case prompt.Err() != nil:
		// The cause is only quoted: our own time-out must not pass for the caller's.
		err = fmt.Errorf("%w: the ends couldn't be read in %v: %s", broker.ErrUnavailable, answerTimeout, err.Error())
	}
	_, failure := c.fetch(ctx, 0) // the partitions that do answer needn't wait for another Poll
	c.monitor.RecordError(err)
	return false, cmp.Or(failure, err)
}

// take delivers up to count buffered messages: fewer if a lease has just ended.
func (c *Consumer) take(count int, stop Stop) *Batch {
	batch := &Batch{Stop: stop, consumer: c}
	var last *track
	for r := c.buffer.front(); r != nil && len(batch.Messages) < count; r = c.buffer.front() {
		taken := r.take(min(len(r.messages), count-len(batch.Messages)))
		batch.add(taken, count)
		last = r.track
	}
	c.buffer.rotate(last)
	if c.cfg.ReportEnds {
		batch.Ends = c.reachedEnds(stop == CaughtUp)
	}
	return batch
}

// reachedEnds returns the partitions that have newly been delivered to their end.
// The end of one that has given no message is known only when surveyed.
func (c *Consumer) reachedEnds(surveyed bool) broker.Offsets {
	ends := broker.Offsets{}
	for _, t := range c.committer.live() {
		if t.taken >= t.end && t.reported != t.taken && (surveyed || t.fetched > t.lease.Start) {
			ends[t.lease.Partition], t.reported = t.taken, t.taken
		}
	}
	return ends
}
