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
	if handle == nil {
		return errNilHandler
	}
	c, err := Open(ctx, b, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runWithGrace(ctx, c.Close)) }()
	batch, err := c.Poll(ctx)
	if err != nil {
		return err
	}
	if err := handle(c.withCallSite(ctx), batch); err != nil || cfg.Commit == Transactional {
		return err
	}
	return runWithGrace(ctx, batch.Commit)
}

// shutdownGrace is how long a last step may run after its context has ended.
const shutdownGrace = 5 * time.Second

// runWithGrace runs a step that should complete even at shutdown: committing finished
// work, or leaving the group.
func runWithGrace(ctx context.Context, step func(context.Context) error) error {
	late, cancel := wait.Outlast(ctx, shutdownGrace)
	defer cancel()
	return step(late)
}
