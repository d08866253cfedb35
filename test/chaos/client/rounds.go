package client

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// playRounds plays so many rounds at once, until ctx ends. All clients of a role draw their rounds with the
// statement next, and a round's number says when it is due. So they share one rate, and make up for an outage.
func (c *client) playRounds(ctx context.Context, atOnce int, next string, perRound int64, play func(ctx context.Context, round int64) error) error {
	playNext := func() error {
		var round int64
		switch err := c.db.QueryRowContext(ctx, next).Scan(&round); {
		case errors.Is(err, sql.ErrNoRows): // the backlog is too long
			return wait.Sleep(ctx, tick)
		case err != nil:
			return err
		}
		due := c.Start.Add(time.Duration(float64(round*perRound) / c.Rate * float64(time.Second)))
		if err := wait.Sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		return play(ctx, round)
	}
	var loops sync.WaitGroup
	for range atOnce {
		loops.Go(func() {
			for ctx.Err() == nil {
				if err := playNext(); err != nil {
					log.Print(err)
					time.Sleep(tick)
				}
			}
		})
	}
	loops.Wait()
	return ctx.Err()
}

// inTransaction commits the work, unless it fails or rollBack is set.
func (c *client) inTransaction(ctx context.Context, rollBack bool, work func(*sql.Tx) error) (outcome history.Kind, _ error) {
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return history.Failed, err
	}
	switch err := work(tx); {
	case err != nil:
		return history.Failed, errors.Join(err, tx.Rollback())
	case rollBack:
		return history.RolledBack, tx.Rollback()
	}
	if err := tx.Commit(); err != nil {
		return history.Unknown, err
	}
	return history.Done, nil
}
