package sqlstore

import (
	"database/sql"
	"slices"
)

// A watermark is an id up to which a Poller's destinations have no rows, and will get
// none. Polls start above it. Otherwise each would walk over every deleted row that
// PostgreSQL keeps for an old snapshot, such as a backup's.
//
// An open transaction may hold a low id and commit it late. So an id is first a
// candidate, becomes final when the transactions that were inserting at that time have
// ended, and becomes the watermark when a later poll finds no row up to it.
type watermark struct {
	id    int64
	epoch string // the database ignores a watermark from another epoch

	final         int64 // every row up to this id is visible, or never will be
	highestPolled int64

	candidate int64
	writers   []string // the transactions that must end before candidate is final
}

// insertState is what a database tells about the inserts into a table.
type insertState struct {
	// epoch changes whenever rows may have appeared among the old ids.
	epoch string
	// lastID is the last id that was given out. It is null if the role may not read it.
	lastID sql.NullInt64
	// writers names the open transactions that have written to the table. "" is one without a name.
	writers []string
}

// An idRange is the first and last id that a poll returned, if any.
type idRange struct {
	first, last int64
	any         bool
}

func (r *idRange) add(id int64) {
	if !r.any {
		r.first, r.any = id, true
	}
	r.last = id
}

// afterPoll raises the watermark. The poll must have begun after the last call of observe.
func (w *watermark) afterPoll(ids idRange) {
	w.id = w.final
	if ids.any {
		w.id = min(w.final, ids.first-1)
		w.highestPolled = max(w.highestPolled, ids.last)
	}
}

// observe makes the candidate final if its transactions have ended, and picks the next.
func (w *watermark) observe(now insertState) {
	if now.epoch != w.epoch || now.lastID.Valid && now.lastID.Int64 < w.candidate { // old ids may be in use again
		*w = watermark{epoch: now.epoch}
	}
	// A prepared transaction has lost its name, so it may be any of those that we wait for.
	if slices.ContainsFunc(now.writers, func(name string) bool { return name == "" || slices.Contains(w.writers, name) }) {
		return
	}
	w.final, w.candidate, w.writers = w.candidate, w.highestPolled, now.writers
	if now.lastID.Valid {
		w.candidate = now.lastID.Int64
	}
	if len(now.writers) == 0 {
		w.final = w.candidate
	}
}
