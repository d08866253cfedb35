package inbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/matchers"
)

// calls is what one transaction has asked of the handler.
type calls struct {
	// The messages before to have been passed on. If a call has failed, its own begin at from.
	from, to int
	matched  int // how many of them the matcher has let through
	took     time.Duration
	timedOut bool
	// current is the first message of the latest call, for Health.
	current atomic.Pointer[broker.Message]
}

// errTxEnded stops Run, since such a handler can't be exactly-once through a crash.
var errTxEnded = errors.New("the handler committed or rolled back the transaction, which it must leave to the inbox")

// batchTime is when a transaction stops taking more messages, so that a slow handler keeps no lock for long.
const batchTime = 100 * time.Millisecond

// handleAll calls the handler on the messages, until one call fails or batchTime is over.
func (r *runner) handleAll(txCtx context.Context, shared sqlstore.Shared, messages []*broker.Message, c *calls) error {
	ctx, tx, err := shared.HandOver(txCtx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, r.cfg.Timeout)
	defer cancel()
	deliveries := make([]consumer.Delivery, len(messages))
	for began := time.Now(); c.to < len(messages) && c.took <= min(batchTime, r.cfg.Timeout/10); {
		from, to := c.to, min(c.to+r.callSize, len(messages))
		for i := from; i < to; i++ {
			deliveries[i].Message = *messages[i]
			deliveries[i].Headers = slices.Clone(messages[i].Headers) // the handler may edit them
		}
		c.current.Store(messages[from])
		err := r.call(ctx, tx, deliveries[from:to:to], c)
		c.to, c.took, c.timedOut = to, time.Since(began), errors.Is(ctx.Err(), context.DeadlineExceeded)
		if shared.Ended() && txCtx.Err() == nil {
			return fmt.Errorf("%s: %w", messages[to-1].Place(), errTxEnded)
		}
		if err != nil || c.timedOut {
			c.from = from
			return err
		}
	}
	return nil
}

// call passes the batch through the matcher to the handler, and turns a panic into an error.
func (r *runner) call(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery, c *calls) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			r.cfg.Logger.Error("handler panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	if r.cfg.Matcher != nil {
		if batch, err = r.match(ctx, batch); err != nil || len(batch) == 0 {
			return err
		}
	}
	c.matched += len(batch)
	return r.handle(ctx, tx, batch)
}

// match returns the batch's matches, in its own memory.
func (r *runner) match(ctx context.Context, batch []consumer.Delivery) ([]consumer.Delivery, error) {
	messages := make([]broker.Message, len(batch))
	for i := range batch {
		messages[i] = batch[i].Message
	}
	hits, err := r.cfg.Matcher.Match(ctx, matchers.Request{Messages: messages, Args: r.args})
	for i, hit := range hits {
		if hit.Err != nil {
			return nil, &matchers.Error{Message: messages[hit.Index], Err: hit.Err}
		}
		batch[i] = consumer.Delivery{Message: messages[hit.Index], Payload: hit.Payload}
	}
	return batch[:len(hits)], err
}
