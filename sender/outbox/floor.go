package outbox

import (
	"context"
	"database/sql"
	"slices"
	"time"
)

// floorInterval is the time between two tries to raise a floor.
const floorInterval = 2 * time.Second

// A floor is an id up to which a relay's destinations have no rows, and will get none.
// Polls start above it. Otherwise each would walk over every deleted row that
// PostgreSQL keeps for an old snapshot, such as a backup's.
type floor struct {
	id    int64
	epoch string // the database ignores a floor from another epoch

	final   int64 // every row up to here shows, or never will
	highest int64 // of the ids that polls have returned

	// An id that becomes final when these transactions, which may hold lower ones, have ended.
	candidate int64
	writers   []string

	checked time.Time
}

// polled takes in the rows of a poll, which began after final was last set.
func (f *floor) polled(rows []*row) {
	f.id = f.final
	if len(rows) > 0 {
		f.id, f.highest = min(f.final, rows[0].id-1), max(f.highest, rows[len(rows)-1].id)
	}
}

// observe takes in the latest id, if the relay may read it, and the transactions that were inserting after that.
func (f *floor) observe(epoch string, last sql.NullInt64, writers []string) {
	if epoch != f.epoch || last.Valid && last.Int64 < f.candidate { // the ids have started anew
		*f = floor{epoch: epoch}
	}
	if slices.ContainsFunc(writers, func(w string) bool { return w == "" || slices.Contains(f.writers, w) }) {
		return // a prepared transaction has no name, and may be any of them
	}
	f.final, f.candidate, f.writers = f.candidate, f.highest, writers
	if last.Valid {
		f.candidate = last.Int64
	}
	if len(writers) == 0 {
		f.final = f.candidate
	}
}

// raiseFloor is a write, because its commit makes the sequence's value outlast a crash.
func (t *turn) raiseFloor(ctx context.Context) error {
	if t.sql.lastID == "" || time.Since(t.floor.checked) < floorInterval {
		return nil
	}
	var (
		epoch   string
		last    sql.NullInt64
		writers []string
	)
	err := t.guarded(ctx, "read the latest id", func(tx session) (err error) {
		if err = tx.get(t.sql.lastID, t.sql.pendingName).Scan(&epoch, &last); err == nil {
			writers, err = column[string](tx, t.sql.writers, t.sql.pendingName)
		}
		return err
	})
	if err == nil {
		t.floor.observe(epoch, last, writers)
		t.floor.checked = time.Now()
	}
	return err
}
