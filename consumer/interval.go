package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// Interval polls one batch at once and then every Trigger.Every. It calls handle unless
// the batch is empty, and commits if that succeeds. Calls never overlap. With a matcher,
// the batch limits count matches. A batch is retried or dead-lettered as a whole.
// The handler's context ends with the cause [broker.ErrRevoked] when all of the batch's
// partitions are revoked. Interval ends as Realtime does.
//
// What doesn't fit in a batch waits for the next tick, so Config.Batch must allow
// more than arrives in one period. The defaults allow 10 messages a minute.
func (c *Consumer) Interval(ctx context.Context, t Trigger, handle BatchHandler) error {
	if handle == nil {
		return errNilHandler
	}
	return c.runTrigger(ctx, asTrigger, t, c.lockReading, func(r *triggerRunner) {
		ticker := time.NewTicker(r.Every)
		defer ticker.Stop()
		for r.runCtx.Err() == nil {
			switch err := r.handleOneBatch(handle); {
			case err == nil || r.runCtx.Err() != nil:
			case errors.Is(err, broker.ErrRevoked), isTransient(err) && c.fatalErr == nil:
				c.cfg.Logger.Warn("interval trigger goes on after an error", "error", err)
			default:
				r.stop(err)
			}
			// If all that is left is a fatal error, report it without waiting for the tick.
			if c.fatalErr == nil || c.buffer.front() != nil {
				_, _ = wait.For(r.runCtx, ticker.C) // the loop's condition checks the context
			}
		}
	})
}

// handleOneBatch is one tick of Interval: poll, handle, commit.
func (r *triggerRunner) handleOneBatch(handle BatchHandler) error {
	batch, err := r.consumer.poll(r.runCtx)
	if err != nil {
		return err
	}
	if len(batch.Messages) > 0 && !r.handleWithRetries(batch, handle) {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.handlerCtx, commitTimeout)
	defer cancel()
	return batch.Commit(ctx)
}

// handleWithRetries calls handle until the batch is finished, or given up.
func (r *triggerRunner) handleWithRetries(batch *Batch, handle BatchHandler) (finished bool) {
	ctx, cancel := context.WithCancelCause(r.handlerCtx)
	defer cancel(nil)
	go func() {
		for _, r := range batch.ranges {
			_, _ = wait.For(ctx, r.partition.lease.Done()) // if ctx has ended, cancel does nothing
		}
		cancel(broker.ErrRevoked)
	}()
	revoked := func() bool {
		return !slices.ContainsFunc(batch.ranges, func(r offsetRange) bool { return !r.partition.revoked() })
	}
	health := &r.consumer.health
	stuck := stuckAt(&batch.Messages[0], time.Now())
	stuck.Key, stuck.Waiting = nil, len(batch.Messages)-1
	health.watch(stuck)
	defer health.describe.Store(nil)
	for attempt := 1; r.runCtx.Err() == nil && !revoked(); attempt++ {
		err := r.callRecovering(func() error { return handle(ctx, batch.forAttempt()) })
		next, pause := r.judge(batch.Messages, attempt, 0, err, revoked())
		if next == finish && err == nil {
			health.handled.Add(int64(len(batch.Messages)))
		}
		if next != retry {
			return next == finish
		}
		stuck.Attempts, stuck.Err = attempt, err
		health.watch(stuck)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		case <-r.runCtx.Done():
		}
	}
	return false
}
