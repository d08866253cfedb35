package outbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// RelayConfig is the settings of a relay. All are optional.
type RelayConfig struct {
	// ID is the transactional id and the group that exactly-once uses. It is the same
	// for all replicas, and differs between outboxes. The default is
	// "waybill-outbox-" and a random name that is kept in the tables. A Target
	// whose destinations all have names adds a hyphen and the first of them.
	ID string
	// AtLeastOnce does without broker transactions where the backend has them.
	AtLeastOnce bool

	// PollInterval is the longest pause between two polls of an empty outbox. The
	// pauses are shorter just after a row, and after a send through this Outbox. Default 100 ms.
	PollInterval time.Duration
	// Takeover is how long the other replicas wait for a relay that died or froze.
	// No guarantee depends on it. Default 10 s.
	Takeover time.Duration

	// OnParked is called, on the relay's goroutine, after it has parked a row.
	OnParked func(Row)
	// OnAttempt is called, on the relay's goroutine, after each try at sending. Telemetry.RelayAttempt is for it.
	OnAttempt func(Attempt)
	// Logger gets outages and parked rows. Default slog.Default().
	Logger *slog.Logger
}

const (
	// operationTimeout is how long the relay waits for the database, or for a broker transaction.
	operationTimeout = time.Minute
	// shutdownGrace is how long the batch under way may go on after the relay's context ends.
	shutdownGrace = 2 * time.Second
	// cleanupTimeout is for each step of cleaning up, such as closing a producer.
	cleanupTimeout = 500 * time.Millisecond

	minPollPause = 2 * time.Millisecond
	minBackoff   = 20 * time.Millisecond
	maxBackoff   = 5 * time.Second
)

// A relay is one call of RelayTo. It has the state that lasts from one leaderTerm to the next.
type relay struct {
	*Outbox
	RelayConfig
	targets      []Target
	destinations []string      // of all the targets
	wakeup       chan struct{} // signals a row that is about to commit in this process
	backoff      time.Duration // the pause after the next failure
	batchLimit   int           // the most rows in the next batch

	orphansChecked      time.Time
	orphanCheckInterval time.Duration
}

// Relay takes committed rows to b, and deletes them, until ctx ends. Then it
// finishes the batch under way, for at most a few seconds, and returns nil. It takes
// the rows without a destination, or if b is from a services file, those that the
// file gives to b's cluster.
//
// Every replica can run it: one works, and the others stand by. On a backend with
// transactions, read-committed consumers see each message exactly once. Elsewhere
// they see it at least once. Messages with one topic and key keep their order,
// unless their SQL transactions overlapped.
//
// After a failure of the broker or the database, it logs it and tries again. It gives up
// only with ErrInDoubt, ErrVersion, broker.ErrClosed, or for a mistake in its
// settings, such as ErrNoTransactions, ErrNotDurable and ErrTwoClusters.
func (o *Outbox) Relay(ctx context.Context, b broker.Broker, cfg RelayConfig) error {
	targets, err := targetsOf(b)
	if err != nil {
		return o.wrapError("relay", err)
	}
	return o.RelayTo(ctx, cfg, targets...)
}

// RelayTo is Relay for the rows of the targets' destinations, and no others. Call it
// once for each cluster. Order holds across the targets of one call, and an outage
// of one delays them all. Separate calls don't delay each other.
func (o *Outbox) RelayTo(ctx context.Context, cfg RelayConfig, targets ...Target) error {
	targets, destinations, err := o.checkTargets(targets, cfg.AtLeastOnce)
	if err != nil {
		return o.wrapError("relay", err)
	}
	cfg.ID = cmp.Or(cfg.ID, "waybill-outbox-"+o.store.ID())
	cfg.PollInterval = cmp.Or(cfg.PollInterval, 100*time.Millisecond)
	cfg.Takeover = cmp.Or(cfg.Takeover, 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("outbox", o.cfg.table())
	if cfg.PollInterval < time.Millisecond || cfg.Takeover < time.Millisecond {
		return o.wrapError("relay", errors.New("the poll interval or the takeover time is under a millisecond"))
	}
	r := &relay{
		Outbox: o, RelayConfig: cfg, targets: targets, destinations: destinations, wakeup: make(chan struct{}, 1),
		backoff: minBackoff, batchLimit: maxBatchRows, orphansChecked: time.Now(), orphanCheckInterval: cfg.Takeover,
	}
	return o.wrapError("relay", r.run(ctx))
}

// run tries to become the leader again and again, until ctx ends or an error needs an operator.
func (r *relay) run(ctx context.Context) error {
	began, previousTerm := time.Now(), int64(-1)
	for {
		term, err := r.becomeLeader(ctx, previousTerm)
		if term != nil {
			previousTerm = term.number
			err = term.run(ctx)
		}
		pause := min(r.Takeover/4, time.Second)
		switch {
		case ctx.Err() != nil:
			return nil
		case isAny(err, ErrInDoubt, ErrVersion, ErrNoTransactions, ErrNotDurable, ErrTwoClusters, broker.ErrClosed):
			return err
		case errors.Is(err, errVersion1Unclaimed) && time.Since(began) > r.Takeover: // until then, the relay of those rows may still be starting
			return err
		case err != nil:
			pause, r.backoff = r.backoff, min(2*r.backoff, maxBackoff)
			r.Logger.Warn("outbox relay failed, and will try again",
				"destinations", sqlstore.JSONList(r.destinations), "error", r.explain(err), "pause", pause)
		}
		if wait.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// adjustBatchLimit shrinks batches after one has timed out, and lets them grow after a quick
// one. Otherwise a batch that is too large for a slow network or a quota would time out for ever.
func (r *relay) adjustBatchLimit(rows int, took time.Duration, err error) {
	switch {
	case isAny(err, context.DeadlineExceeded, broker.ErrTxTimeout):
		r.batchLimit = max(1, rows/4)
	case err == nil && took < operationTimeout/4:
		r.batchLimit = min(max(r.batchLimit, 2*rows), maxBatchRows)
	}
}

// waitForRows pauses after an empty poll, and returns the pause to take if the next is empty too.
func (r *relay) waitForRows(ctx context.Context, pause time.Duration) (time.Duration, error) {
	select {
	case <-time.After(pause):
		return pause + pause/2, nil
	case <-r.wakeup:
		return minPollPause, wait.Sleep(ctx, minPollPause) // the row has yet to commit
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// cleanUp runs a step with a short time-out, also when ctx has ended. It ignores the step's
// error, since a time-out on the server or the next term does the same work.
func cleanUp(ctx context.Context, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = step(ctx)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
