package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
)

// catchUpTimeout is how long the readers have, without faults, to reach the end.
const catchUpTimeout = 2 * time.Minute

var errStalled = fmt.Errorf("stalled for %s without a fault", catchUpTimeout)

// finish stops the senders, lets the readers catch up unless they have stalled already, stops
// them too, and reads the logs. If the readers don't catch up, there is both a run and an error.
func (t *trial) finish(ctx context.Context, stalled error) (*check.Run, error) {
	t.log.Print("the faults are over")
	if err := t.restartCrashedClients(ctx); err != nil {
		return nil, err
	}
	t.stopClients(ctx, (*clientProcess).sends)
	if stalled == nil {
		stalled = t.catchUp(ctx)
	}
	t.stopClients(ctx, func(c *clientProcess) bool { return c.process != nil })
	// A message whose outcome was unknown may have arrived since.
	if err := errors.Join(t.orders.readToEnd(ctx, t.broker), t.copies.readToEnd(ctx, t.broker)); err != nil {
		return nil, errors.Join(stalled, err)
	}
	run := &check.Run{Orders: t.orders.everStored, Copies: t.copies.everStored, Repartitioned: slices.Contains(t.kinds, addPartitions), Minimum: t.minimum}
	var err error
	switch {
	case t.hasWaits():
		run.Waits, err = client.Retry(ctx, t.readWaits)
	case t.database != nil:
		run.Tables, err = client.Retry(ctx, t.database.tables)
	case t.pipes != nil:
		run.Pipes, err = t.readRoutes(ctx)
	}
	if err != nil {
		return nil, errors.Join(stalled, err)
	}
	if run.Tables != nil {
		run.Tables.AtLeastOnce, run.Tables.WithoutIDs = !t.transactions, t.inbox.hideIDs == 1
	}
	return run, stalled
}

func (t *trial) restartCrashedClients(ctx context.Context) error {
	for _, c := range t.processes {
		if c.process == nil {
			continue
		}
		if err := c.restartIfCrashed(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) stopClients(ctx context.Context, which func(*clientProcess) bool) {
	var stopping sync.WaitGroup
	for _, c := range t.processes {
		if which(c) {
			stopping.Go(func() { c.stop(ctx) })
		}
	}
	stopping.Wait()
}

// catchUp reads the orders that there are, and waits until every group has committed them,
// the follower has read them, and no wait's message is among them. An outbox must be empty before
// that, and an inbox after.
func (t *trial) catchUp(ctx context.Context) error {
	if t.hasWaits() {
		return t.catchUpWaits(ctx)
	}
	if t.database != nil {
		if err := t.waitUntilCaughtUp(ctx, t.database.relayBehind); err != nil {
			return err
		}
	}
	if err := t.orders.readToEnd(ctx, t.broker); err != nil {
		return err
	}
	return t.waitUntilCaughtUp(ctx, func(ctx context.Context) error {
		if t.database != nil {
			return errors.Join(t.groupsBehind(ctx), t.database.stillParked(ctx))
		}
		return errors.Join(t.groupsBehind(ctx), t.progress.behind(t.orders.present, t.clientProcess(client.Follower) != nil))
	})
}

// waitUntilCaughtUp calls behind until it returns nil, and fails after catchUpTimeout.
func (t *trial) waitUntilCaughtUp(ctx context.Context, behind func(context.Context) error) error {
	for start := time.Now(); ; {
		err := behind(ctx)
		if err == nil {
			return nil
		}
		if time.Since(start) > catchUpTimeout {
			return fmt.Errorf("%w: %w", errStalled, err)
		}
		if err := errors.Join(wait.Sleep(ctx, 2*tick), t.restartCrashedClients(ctx)); err != nil {
			return err
		}
	}
}

func (t *trial) groupsBehind(ctx context.Context) error {
	for group := range t.groups {
		offsets, err := t.recordCommitted(ctx, group)
		if err != nil {
			return err
		}
		if err := checkCaughtUp("the group of "+group, offsets, t.orders.present); err != nil {
			return err
		}
	}
	return nil
}

// checkCaughtUp returns an error unless next lies past the last order in every partition.
func checkCaughtUp(who string, next map[int32]int64, orders check.Log) error {
	for partition, entries := range orders {
		if len(entries) == 0 {
			continue
		}
		if last := entries[len(entries)-1]; next[partition] <= last.Offset {
			return fmt.Errorf("%s stands at offset %d, before %s", who, next[partition], last)
		}
	}
	return nil
}
