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
// Interval ends as Realtime does.
//
// What doesn't fit in a batch waits for the next tick, so Config.Batch must allow
// more than arrives in one period. The defaults allow 10 messages a minute.
func (c *Consumer) Interval(ctx context.Context, t Trigger, handle BatchHandler) error {
	if handle == nil {
		return errNilHandler
	}
	return c.runTrigger(ctx, t, func(r *triggerRunner) {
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
	if len(batch.Messages) > 0 {
		// Keep retrying while any of the batch's partitions is still assigned to us.
		stillOwned := func() bool {
			return slices.ContainsFunc(batch.ranges, func(r offsetRange) bool { return !r.partition.revoked() })
		}
		finished := r.callWithRetries(batch.Messages, stillOwned, func() error { return handle(r.handlerCtx, batch.forAttempt()) })
		if !finished || r.handlerCtx.Err() != nil {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(r.handlerCtx, commitTimeout)
	defer cancel()
	return batch.Commit(ctx)
}
