package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// Once is for a job that polls one batch and exits. It calls handle, even with
// an empty batch, and commits the batch if that succeeds. With Transactional
// commits, that is left to handle's transaction.
func Once(ctx context.Context, b broker.Broker, cfg Config, handle BatchHandler) (err error) {
	c, err := Open(ctx, b, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, windUp(ctx, c.Close)) }()
	batch, err := c.Poll(ctx)
	if err != nil {
		return err
	}
	if err := handle(ctx, batch); err != nil || cfg.Commit == Transactional {
		return err
	}
	return windUp(ctx, batch.Commit)
}

// windUpGrace is how long a last step may run once its context has ended.
const windUpGrace = 5 * time.Second

// windUp runs a step that is worth a moment even at shutdown: committing
// finished work, or leaving the group.
func windUp(ctx context.Context, step func(context.Context) error) error {
	late, cancel := wait.Outlast(ctx, windUpGrace)
	defer cancel()
	return step(late)
}
