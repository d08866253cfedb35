package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// Interval polls one batch now and then at each Trigger.Every, calls handle
// unless it is empty, and commits when that succeeds. Calls never overlap. With
// a matcher, the batch limits count matches. A batch is retried, or
// dead-lettered, whole. It ends as Realtime does.
//
// What a Full batch leaves waits for the next tick, so Config.Batch must allow
// more than arrives in one period. The defaults allow 10 messages a minute.
func (c *Consumer) Interval(ctx context.Context, t Trigger, handle BatchHandler) error {
	return c.runJob(ctx, t, func(j *job) {
		ticker := time.NewTicker(j.Every)
		defer ticker.Stop()
		for j.running.Err() == nil {
			switch err := j.tick(handle); {
			case err == nil || j.running.Err() != nil:
			case errors.Is(err, broker.ErrRevoked), transient(err) && c.halted == nil:
				c.cfg.Logger.Warn("interval trigger goes on after an error", "error", err)
			default:
				j.stop(err)
			}
			if c.halted == nil || c.buffer.front() != nil {
				_, _ = wait.For(j.running, ticker.C) // the loop's condition sees the end
			}
		}
	})
}

func (j *job) tick(handle BatchHandler) error {
	batch, err := j.consumer.poll(j.running)
	if err != nil {
		return err
	}
	if len(batch.Messages) > 0 {
		// While any of its partitions is ours, the batch must be seen through.
		held := func() bool {
			return slices.ContainsFunc(batch.portions, func(p portion) bool { return !p.track.lease.Revoked() })
		}
		if !j.handle(batch.Messages, held, func() error { return handle(j.working, batch) }) || j.working.Err() != nil {
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(j.working, commitTimeout)
	defer cancel()
	return batch.Commit(ctx)
}
