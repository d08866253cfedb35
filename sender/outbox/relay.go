package outbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/broker"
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

	// PollInterval is the longest pause between two looks at an empty outbox. The
	// pauses are shorter just after a row, and after a send through this Outbox. Default 100 ms.
	PollInterval time.Duration
	// Takeover is how long the other replicas wait for a relay that died or froze.
	// No guarantee depends on it. Default 10 s.
	Takeover time.Duration

	// OnParked is called, on the relay's goroutine, after it has parked a row.
	OnParked func(Row)
	// Logger gets outages and parked rows. Default slog.Default().
	Logger *slog.Logger
}

const (
	// patience is how long the relay waits for the database, or for a broker transaction.
	patience = time.Minute
	// A batch under way gets finishGrace after the relay's context ends, and each step of tidying up leaveGrace.
	finishGrace = 2 * time.Second
	leaveGrace  = 500 * time.Millisecond

	shortestPause = 2 * time.Millisecond
	firstBackoff  = 20 * time.Millisecond
	lastBackoff   = 5 * time.Second
)

type relay struct {
	*Outbox
	RelayConfig
	targets []Target
	names   []string      // of all their destinations
	staged  chan struct{} // hears of a row that is about to commit in this process
	backoff time.Duration // the pause after the next failure
	most    int           // rows in the next batch

	audited       time.Time
	auditInterval time.Duration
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
// It logs and rides out failures of the broker and the database. It gives up
// only with ErrInDoubt, ErrVersion, broker.ErrClosed, or for a mistake in its
// settings, such as ErrNoTransactions and ErrTwoClusters.
func (o *Outbox) Relay(ctx context.Context, b broker.Broker, cfg RelayConfig) error {
	targets, err := targetsOf(b)
	if err != nil {
		return o.failed("relay", err)
	}
	return o.RelayTo(ctx, cfg, targets...)
}

// RelayTo is Relay for the rows of the targets' destinations, and no others. Call it
// once for each cluster. Order holds across the targets of one call, and an outage
// of one delays them all. Separate calls don't delay each other.
func (o *Outbox) RelayTo(ctx context.Context, cfg RelayConfig, targets ...Target) error {
	targets, names, err := o.checkTargets(targets, cfg.AtLeastOnce)
	if err != nil {
		return o.failed("relay", err)
	}
	cfg.ID = cmp.Or(cfg.ID, "waybill-outbox-"+o.name)
	cfg.PollInterval = cmp.Or(cfg.PollInterval, 100*time.Millisecond)
	cfg.Takeover = cmp.Or(cfg.Takeover, 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("outbox", o.sql.table)
	if cfg.PollInterval < time.Millisecond || cfg.Takeover < time.Millisecond {
		return o.failed("relay", errors.New("the poll interval or the takeover time is under a millisecond"))
	}
	r := &relay{
		Outbox: o, RelayConfig: cfg, targets: targets, names: names, staged: make(chan struct{}, 1),
		backoff: firstBackoff, most: batchRows, audited: time.Now(), auditInterval: cfg.Takeover,
	}
	for began, last := time.Now(), int64(-1); ; {
		t, err := r.take(ctx, last)
		if t != nil {
			last, err = t.number, t.run(ctx)
		}
		pause := min(cfg.Takeover/4, time.Second)
		switch {
		case ctx.Err() != nil:
			return nil
		case isAny(err, ErrInDoubt, ErrVersion, ErrNoTransactions, ErrTwoClusters, broker.ErrClosed),
			errors.Is(err, errUnclaimed) && time.Since(began) > cfg.Takeover: // their relay may start beside this one
			return o.failed("relay", err)
		case err != nil:
			pause, r.backoff = r.backoff, min(2*r.backoff, lastBackoff)
			r.Logger.Warn("outbox relay failed, and will try again", "destinations", list(names), "error", explainPooler(err), "pause", pause)
		}
		if wait.Sleep(ctx, pause) != nil {
			return nil
		}
	}
}

// drain sends batch after batch until stop ends. work lasts a little longer.
func (t *turn) drain(stop, work context.Context) error {
	for pause := shortestPause; ; {
		if err := cmp.Or(t.audit(stop), t.raiseFloor(stop)); err != nil {
			return err
		}
		rows, err := t.pending(stop)
		if err != nil {
			return err
		}
		if rows = rows[:min(len(rows), t.most)]; len(rows) > 0 {
			began := time.Now()
			err := t.deliver(work, rows)
			if t.resize(len(rows), time.Since(began), err); err != nil {
				return err
			}
			t.backoff, pause = firstBackoff, shortestPause
			continue
		}
		t.backoff = firstBackoff
		if pause, err = t.idle(stop, min(pause, t.PollInterval)); err != nil {
			return err
		}
	}
}

// resize fits batches to a slow link or a quota, where one that ran out of time would do so for ever.
func (r *relay) resize(rows int, took time.Duration, err error) {
	switch {
	case isAny(err, context.DeadlineExceeded, broker.ErrTxTimeout):
		r.most = max(1, rows/4)
	case err == nil && took < patience/4:
		r.most = min(max(r.most, 2*rows), batchRows)
	}
}

// idle waits before the next look, and returns the pause to take after that one.
func (t *turn) idle(ctx context.Context, pause time.Duration) (time.Duration, error) {
	select {
	case <-time.After(pause):
		return pause + pause/2, nil
	case <-t.staged:
		return shortestPause, wait.Sleep(ctx, shortestPause) // the row has yet to commit
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// briefly runs a step of tidying up, also when ctx has ended. If the step fails,
// a time-out or the next turn does its work.
func briefly(ctx context.Context, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveGrace)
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
