package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// A leaderTerm is the time in which one relay holds the leases of all its destinations,
// and so polls and sends their rows. RelayTo runs one term after another.
//
// Clocks decide only when the next term may start. Every write checks the term's number,
// so a relay that wakes from a pause changes nothing. Any failure ends the term, which
// also voids a write of its own that is still on its way to the database.
type leaderTerm struct {
	*relay
	number        int64
	activeTargets map[string]*activeTarget // by destination
	batchRecords  []batchRecord            // as they were when the term began

	poller          *sqlstore.Poller[payload]
	insertsObserved time.Time
}

// becomeLeader begins a term. It returns nil while another relay leads one of the destinations.
func (r *relay) becomeLeader(ctx context.Context, previousTerm int64) (*leaderTerm, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	t := &leaderTerm{
		relay: r, activeTargets: map[string]*activeTarget{},
		poller: r.queue.NewPoller(r.destinations), insertsObserved: time.Now(),
	}
	err := r.store.Write(ctx, func(tx sqlstore.Tx) (err error) {
		t.number, err = r.leases.acquire(tx, r.destinations, previousTerm, r.Takeover)
		if err != nil {
			return err
		}
		t.batchRecords, err = r.batches.read(tx)
		return err
	})
	switch {
	case errors.Is(err, errLeaseHeld):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	return t, nil
}

// run relays until ctx ends or something fails. It releases the leases either way,
// since another replica may be able to reach the broker.
func (t *leaderTerm) run(ctx context.Context) error {
	defer cleanUp(ctx, func(ctx context.Context) error {
		return t.store.Write(ctx, func(tx sqlstore.Tx) error { return t.leases.release(tx, t.number) })
	})
	var renewing sync.WaitGroup
	defer renewing.Wait()
	// No batch starts after termCtx ends. The one under way has until batchCtx ends.
	termCtx, endTerm := context.WithCancelCause(ctx)
	defer endTerm(nil)
	batchCtx, cancel := wait.Outlast(termCtx, shutdownGrace)
	defer cancel()
	renewing.Go(func() { endTerm(t.renewLeases(termCtx)) })

	for _, target := range t.targets {
		active, err := t.activate(termCtx, target)
		if err != nil {
			return err
		}
		defer active.publisher.disconnect(ctx)
		for _, name := range target.Destinations {
			t.activeTargets[name] = active
			t.wakeups.Store(name, t.wakeup)
		}
		t.Logger.Info("outbox relay has the lock", "term", t.number,
			"destinations", sqlstore.JSONList(target.Destinations), "exactly_once", active.isExactlyOnce())
	}
	err := t.recoverBatches(termCtx)
	if err == nil {
		err = t.pollAndSend(termCtx, batchCtx)
	}
	if termCtx.Err() != nil {
		return context.Cause(termCtx)
	}
	return err
}

// renewLeases runs until ctx ends or a lease is lost.
func (t *leaderTerm) renewLeases(ctx context.Context) error {
	for wait.Sleep(ctx, t.Takeover/4) == nil {
		err := t.writeAsLeader(ctx, "renew the lock", func(tx sqlstore.Tx) error { return t.leases.renew(tx, t.number, t.Takeover) })
		if isAny(err, errLeaseLost, ErrVersion) {
			return err
		}
	}
	return ctx.Err()
}

// writeAsLeader commits what f does only if this term still has all its leases.
func (t *leaderTerm) writeAsLeader(ctx context.Context, action string, f func(sqlstore.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	err := t.store.Write(ctx, func(tx sqlstore.Tx) error {
		if err := t.leases.check(tx, t.number, len(t.destinations)); err != nil {
			return err
		}
		return f(tx)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

// pollAndSend sends batch after batch until termCtx ends or something fails.
func (t *leaderTerm) pollAndSend(termCtx, batchCtx context.Context) error {
	for pause := minPollPause; ; {
		if err := t.reportOrphans(termCtx); err != nil {
			return err
		}
		if err := t.observeInserts(termCtx); err != nil {
			return err
		}
		rows, err := t.poll(termCtx)
		if err != nil {
			return err
		}
		if len(rows) == 0 {
			t.backoff = minBackoff
			pause, err = t.waitForRows(termCtx, min(pause, t.PollInterval))
			if err != nil {
				return err
			}
			continue
		}
		rows = rows[:min(len(rows), t.batchLimit)]
		began := time.Now()
		err = t.sendBatch(batchCtx, rows)
		t.adjustBatchLimit(len(rows), time.Since(began), err)
		if err != nil {
			return err
		}
		t.backoff, pause = minBackoff, minPollPause
	}
}

// watermarkInterval is the time between two tries to raise the id from which polls start.
const watermarkInterval = 2 * time.Second

func (t *leaderTerm) observeInserts(ctx context.Context) error {
	if time.Since(t.insertsObserved) < watermarkInterval {
		return nil
	}
	err := t.poller.ObserveInserts(func(f func(sqlstore.Tx) error) error { return t.writeAsLeader(ctx, "read the latest id", f) })
	t.insertsObserved = time.Now()
	return err
}

const (
	// A destination is an orphan when it has rows, and has had no leader for this long.
	orphanAge = time.Minute
	// The first check for orphans comes after Takeover, and the time between checks doubles up to this.
	maxOrphanCheckInterval = 10 * time.Minute
)

// reportOrphans logs the destinations whose rows no relay takes, as after a sender has
// been renamed. It does nothing until the next check is due.
func (t *leaderTerm) reportOrphans(ctx context.Context) error {
	if time.Since(t.orphansChecked) < t.orphanCheckInterval {
		return nil
	}
	t.orphansChecked = time.Now()
	t.orphanCheckInterval = min(2*t.orphanCheckInterval, maxOrphanCheckInterval)
	// The watermark needs a reset now and then, and these checks are rare enough.
	t.poller.ResetWatermark()
	t.insertsObserved = time.Time{}

	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	orphans, err := t.orphans(ctx)
	if len(orphans) > 0 {
		t.Logger.Error("outbox rows wait for destinations that no relay takes: see RelayTo, or Clients.Relay of a services file",
			"destinations", sqlstore.JSONList(orphans))
	}
	return err
}

func (o *Outbox) orphans(ctx context.Context) (destinations []string, err error) {
	// The query steps from one destination to the next in the index, and so reads no backlog.
	query := o.store.Statement(fmt.Sprintf(`WITH RECURSIVE waiting (name) AS (
			SELECT min(destination) FROM %[1]s
			UNION ALL SELECT (SELECT min(destination) FROM %[1]s WHERE destination > name) FROM waiting WHERE name IS NOT NULL
		) SELECT name FROM waiting
		WHERE name IS NOT NULL AND NOT EXISTS (SELECT 1 FROM %[2]s WHERE destination = name AND turn_ends > ?)`, o.tables.pending, o.tables.relays))
	err = o.store.Read(ctx, func(tx sqlstore.Tx) error {
		now, err := o.store.Now(tx)
		if err != nil {
			return err
		}
		destinations, err = sqlstore.QueryColumn[string](tx, query, now-orphanAge.Milliseconds())
		return err
	})
	return destinations, err
}
