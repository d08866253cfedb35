package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
)

var errTurnOver = errors.New("another replica has taken over")

// errUnclaimed holds back every other relay, whose rows might overtake those of version 1.
var errUnclaimed = errors.New("the tables come from version 1, whose rows name no destination, and no relay has taken those: " +
	`add "" to the Destinations of the broker that relayed them, or in a services file give outbox.unnamed_rows to a service on it`)

// A turn is the time in which one relay holds the locks of all its destinations.
// Clocks decide only when the next may start. Every write checks the turn's number,
// so a relay that wakes from a pause changes nothing. Any failure ends the turn,
// which also voids a write of its own that is still on its way.
type turn struct {
	*relay
	number int64
	links  map[string]*link // by destination
	notes  []note           // as the turn found them
	floor  floor
}

// take returns nil while another relay has one of the destinations. last is this relay's latest turn.
func (r *relay) take(ctx context.Context, last int64) (*turn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	t := &turn{relay: r, links: map[string]*link{}, floor: floor{checked: time.Now()}}
	var taken, unclaimed bool
	err := r.write(ctx, func(tx session) (err error) {
		if err := tx.get(r.sql.obstacles, list(r.names), last).Scan(&taken, &unclaimed); err != nil || taken {
			return err
		}
		if unclaimed {
			return errUnclaimed
		}
		if t.notes, err = r.readNotes(tx); err != nil {
			return err
		}
		if err := tx.get(r.sql.nextTurn).Scan(&t.number); err != nil {
			return err
		}
		return tx.exec(r.sql.take, list(r.names), t.number, r.Takeover.Milliseconds())
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("take the lock: %w", err)
	case taken:
		return nil, nil
	}
	return t, nil
}

// run relays until ctx ends or something fails. It gives the locks up either way,
// since another replica may be able to reach the broker.
func (t *turn) run(ctx context.Context) error {
	defer briefly(ctx, func(ctx context.Context) error {
		return t.write(ctx, func(tx session) error { return tx.exec(t.sql.leave, t.number) })
	})
	var renewing sync.WaitGroup
	defer renewing.Wait()
	stop, end := context.WithCancelCause(ctx)
	defer end(nil)
	work, cancel := wait.Outlast(stop, finishGrace)
	defer cancel()
	renewing.Go(func() { end(t.keep(stop)) })

	for _, target := range t.targets {
		l, err := t.newLink(stop, target)
		if err != nil {
			return err
		}
		defer l.hangUp(ctx)
		for _, name := range target.Destinations {
			t.links[name] = l
			t.listeners.Store(name, t.staged)
		}
		t.Logger.Info("outbox relay has the lock", "turn", t.number, "destinations", list(target.Destinations), "exactly_once", l.exactlyOnce())
	}
	err := t.settleNotes(stop)
	if err == nil {
		err = t.drain(stop, work)
	}
	if stop.Err() != nil {
		return context.Cause(stop)
	}
	return err
}

// keep renews the locks until ctx ends or one is lost.
func (t *turn) keep(ctx context.Context) error {
	for wait.Sleep(ctx, t.Takeover/4) == nil {
		err := t.guarded(ctx, "renew the lock", func(tx session) error { return tx.exec(t.sql.renew, t.number, t.Takeover.Milliseconds()) })
		if isAny(err, errTurnOver, ErrVersion) {
			return err
		}
	}
	return ctx.Err()
}

// guarded commits what f does only if this turn still has all its locks.
func (t *turn) guarded(ctx context.Context, action string, f func(session) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := t.write(ctx, func(tx session) error {
		var locks int
		if err := tx.get(t.sql.guard, t.number).Scan(&locks); err != nil {
			return err
		}
		if locks != len(t.names) {
			return errTurnOver
		}
		return f(tx)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

const (
	// A destination is an orphan when no relay has had it for this long.
	orphanAge = time.Minute
	// Audits start after Takeover, and the time between them doubles up to this.
	longestAudit = 10 * time.Minute
)

// audit reports rows that no relay takes, as after a sender has been renamed.
func (t *turn) audit(ctx context.Context) error {
	if time.Since(t.audited) < t.auditInterval {
		return nil
	}
	t.audited, t.auditInterval = time.Now(), min(2*t.auditInterval, longestAudit)
	t.floor = floor{} // it can't see a sequence that it may not read being set back
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return t.read(ctx, func(tx session) error {
		orphans, err := column[string](tx, t.sql.orphans, orphanAge.Milliseconds())
		if len(orphans) > 0 {
			t.Logger.Error("outbox rows wait for destinations that no relay takes: see RelayTo, or Senders.Relay of a services file", "destinations", list(orphans))
		}
		return err
	})
}
