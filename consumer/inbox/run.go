package inbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/callsite"
	"github.com/waybill-go/waybill/internal/inboxext"
	"github.com/waybill-go/waybill/internal/matchargs"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Handler applies one message in tx, which other messages may share. It must return
// every error of tx, and leave the commit and the rollback to the inbox.
//
// What it does in tx takes effect once. It can be called several times for a message, also
// after it has succeeded, so anything else that it does must be safe to repeat. To send a
// message, use an outbox with tx. The rules of [consumer.Handler] for changing d hold too.
type Handler = func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error

// A BatchHandler is a Handler for several messages of one topic, in order. A key can occur
// more than once. If it fails, it gets smaller batches, until one message is alone.
type BatchHandler = func(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) error

// Run calls handle for each message of c, which needs a group. It keeps trying through outages
// of the broker and the database, and retries the parked messages of c's topics. When ctx
// ends, it lets running handlers drain, closes c and returns nil. It fails if reading does,
// as with broker.ErrGap. Any number of replicas can run at once.
func (in *Inbox) Run(ctx context.Context, c *consumer.Consumer, handle Handler) error {
	if handle == nil {
		return in.run(ctx, c, nil, 1)
	}
	return in.run(ctx, c, func(ctx context.Context, tx *sql.Tx, one []consumer.Delivery) error { return handle(ctx, tx, one[0]) }, 1)
}

// RunBatch is Run with one call for each transaction, which can save round trips to the database.
func (in *Inbox) RunBatch(ctx context.Context, c *consumer.Consumer, handle BatchHandler) error {
	return in.run(ctx, c, handle, in.cfg.MaxBatch)
}

// RunExtension is RunBatch for package durable. Applications have no use for it.
func (in *Inbox) RunExtension(ctx context.Context, extension *inboxext.Extension, handle BatchHandler) error {
	r := in.newRunner(extension.Group, handle, in.cfg.MaxBatch)
	r.extension = extension
	return r.run(ctx, func(ctx context.Context) error {
		return extension.Streams(ctx, inboxext.Host{
			Apply: r.readPartition, DrainTimeout: in.cfg.DrainTimeout, Parked: in.tables.parked,
			Offsets: func(tx sqlstore.Tx, partitions []broker.Partition) (broker.Offsets, error) {
				return in.positions.offsets(tx, r.group, partitions)
			},
		})
	})
}

// A runner is what the partitions and the retrier of one Run share.
type runner struct {
	*Inbox
	group      string
	extension  *inboxext.Extension // or nil
	handle     BatchHandler
	args       json.RawMessage // the matcher's
	callSize   int             // the most messages in one call of handle
	slots      chan struct{}   // has an element for each partition's open transaction
	lastCommit atomic.Int64    // when a partition last committed, in Unix milliseconds
	outage     outageRule
	retrier    *retrier
}

func (in *Inbox) newRunner(group string, handle BatchHandler, callSize int) *runner {
	return &runner{
		Inbox: in, group: group, handle: handle, callSize: callSize,
		slots: make(chan struct{}, in.cfg.Concurrency), outage: outageRule{off: in.cfg.NoOutageRule},
	}
}

func (in *Inbox) run(ctx context.Context, c *consumer.Consumer, handle BatchHandler, callSize int) error {
	ctx = callsite.With(ctx, callsite.Read{Broker: c.Broker(), Group: c.Group()}) // for the retries, which no stream runs
	r := in.newRunner(c.Group(), handle, callSize)
	if err := r.prepare(ctx); err != nil {
		return in.wrapError("run", errors.Join(err, c.Close(ctx)))
	}
	return r.run(ctx, func(ctx context.Context) error {
		return c.Streams(ctx, in.cfg.DrainTimeout, func(ctx context.Context, s *consumer.Stream) error { return r.readPartition(ctx, s) })
	})
}

// run retries parked messages for as long as read runs.
func (r *runner) run(ctx context.Context, read func(context.Context) error) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	handlerCtx, cancelHandlers := wait.Outlast(running, r.cfg.DrainTimeout)
	defer cancelHandlers()

	r.retrier = newRetrier(r, running.Done())
	retried := make(chan error, 1)
	go func() {
		defer stop()
		retried <- r.retrier.run(handlerCtx)
	}()
	err := read(running)
	stop()
	grace, cancel := wait.Outlast(handlerCtx, releaseTime)
	defer cancel()
	retryErr, late := wait.For(grace, retried)
	if late != nil {
		retryErr = fmt.Errorf("a retry was still running after the drain time-out of %v; its message stays parked", r.cfg.DrainTimeout)
	}
	return r.wrapError("run", errors.Join(err, retryErr))
}

// prepare checks Run's arguments, and the matcher's.
func (r *runner) prepare(ctx context.Context) (err error) {
	switch {
	case r.handle == nil:
		return errors.New("the handler is nil")
	case r.group == "":
		return errors.New("the consumer needs a group, under which its positions are stored")
	}
	if r.args, err = matchargs.Encode(r.cfg.Args, r.cfg.Matcher != nil); err == nil && r.cfg.Matcher != nil {
		_, err = r.match(ctx, nil)
	}
	return err
}

func (r *runner) reportParked(row Row) {
	r.cfg.Logger.Warn("message parked", "id", row.ID, "group", row.Group, "message", row.Message.Place(), "reason", row.Reason)
	if r.cfg.OnParked != nil {
		r.cfg.OnParked(row)
	}
}

// setbackPause is how long to wait after this many failures in a row that no message is to blame for.
func setbackPause(failures int) time.Duration {
	return wait.Doubled(10*time.Millisecond, failures-1, 5*time.Second)
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

func sleep(unless <-chan struct{}, d time.Duration) {
	select {
	case <-time.After(d):
	case <-unless:
	}
}
