package durable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
)

// maxLookBack is how many waits one look-back takes. It is well above roundSize.
const maxLookBack = 100_000

// lookBack checks the next rounds, in the partitions that have passed a mark from after them. Whatever
// was read before those waits were committed is then finished, and all that follows meets them in settle.
func (r *runner) lookBack(ctx context.Context) error {
	if _, err := wait.For(ctx, r.wakeLookBack); err != nil {
		return err
	}
	var (
		behind   []*reader
		wanted   sinceByLane
		from, to int64 = never, never
	)
	err := r.read(ctx, func(tx sqlstore.Tx) error {
		all, err := r.rows.readProgress(tx)
		for _, reader := range r.currentReaders() {
			if checked, round := all[reader.source].checked, reader.lastPassed().round; checked < round {
				behind, from, to = append(behind, reader), min(from, checked), min(to, round)
			}
		}
		if err == nil && len(behind) > 0 {
			wanted, to, err = r.readRounds(tx, from, to)
		}
		return err
	})
	if err == nil && len(behind) == 0 {
		return nil
	}
	if err != nil {
		wait.Signal(r.wakeLookBack)
		return err
	}
	var checked []int64
	for _, reader := range behind {
		failure := reader.lookBack(ctx, wanted)
		if failure == nil {
			checked = append(checked, reader.source)
		} else if !errors.Is(failure, broker.ErrRevoked) { // its next owner looks back
			err = errors.Join(err, failure)
		}
	}
	if len(checked) == 0 && err == nil { // the readers are on their way out
		err = wait.Sleep(ctx, tick)
	}
	defer wait.Signal(r.wakeLookBack) // there may be more
	defer wait.Signal(r.wakeTracker)
	return errors.Join(err, r.update(ctx, func(tx sqlstore.Tx) error {
		setChecked := r.store.Statement(`UPDATE ` + r.tables.progress + ` SET checked = ? WHERE source = ? AND checked >= ? AND checked < ?`)
		for _, source := range checked {
			if err := tx.Exec(setChecked, to, source, from, to); err != nil {
				return err
			}
		}
		return nil
	}))
}

// readRounds returns the open waits of the rounds after from, up to last. That is to, unless they are too many.
func (r *runner) readRounds(tx sqlstore.Tx, from, to int64) (wanted sinceByLane, last int64, err error) {
	query := r.store.Statement(`SELECT lane, round, since, started, inserted FROM ` + r.tables.open + ` WHERE round > ? AND round <= ? ORDER BY round LIMIT ?`)
	var lane, round, since, started, inserted, count int64
	wanted = sinceByLane{}
	err = tx.ForEachRow([]any{&lane, &round, &since, &started, &inserted}, func() {
		since -= skewOf(started, inserted)
		if earlier, found := wanted[lane]; !found || since < earlier {
			wanted[lane] = since
		}
		count++
	}, query, from, to, maxLookBack)
	if count == maxLookBack {
		to = round - 1
	}
	return wanted, to, err
}

// lookBack stores the partition's finished messages that are replies to the waits of the lanes.
func (r *reader) lookBack(ctx context.Context, wanted sinceByLane) error {
	hits, covered := r.recent.search(wanted)
	if covered.floor == never {
		return broker.ErrRevoked
	}
	if len(wanted) == 0 {
		return nil
	}
	var pause time.Duration
	if since := slices.Min(slices.Collect(maps.Values(wanted))); since <= covered.floor {
		began := time.Now()
		older, kept, err := r.scan(ctx, wanted, since, covered)
		if err != nil {
			return err
		}
		hits = older.join(hits, wanted)
		if !kept { // the next round will scan again, so leave time for other work
			pause = min(time.Since(began), time.Second)
		}
	}
	slices.SortFunc(hits, func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
	if err := r.forEachBatch(ctx, hits, func(events []*event) error { return r.runner.offer(ctx, events) }); err != nil {
		return err
	}
	return wait.Sleep(ctx, pause)
}

// join returns the hits of x, and those of a later index that don't repeat an entry of x.
func (x *index) join(later []entry, wanted sinceByLane) []entry {
	slices.SortFunc(later, func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
	for _, e := range later {
		e.previous = 0
		x.push(e)
	}
	return x.find(wanted)
}

// scan reads the log from a time up to where the recent messages begin, and indexes the lanes that are
// wanted. It reports whether there was room to add all that it has read to the recent messages.
func (r *reader) scan(ctx context.Context, wanted sinceByLane, since int64, covered coverage) (found index, kept bool, err error) {
	offsets, err := ask(ctx, func(ctx context.Context) (broker.Offsets, error) {
		return r.runner.broker.OffsetsAt(ctx, time.UnixMilli(max(since-maxSkew, 1)), r.Partition().Topic)
	})
	if err != nil {
		return found, false, err
	}
	marks, err := r.storedMarks(ctx, since)
	if err != nil {
		return found, false, err
	}
	from := min(offsets[r.Partition()], covered.start)
	if len(marks) > 0 {
		from = min(from, marks[0].end())
	}
	var (
		all   []entry
		after int64
	)
	r.mu.Lock()
	stored := r.stored
	r.mu.Unlock()
	err = r.Reread(ctx, from, covered.start, func(messages []broker.Message) error {
		for i := range messages {
			for ; len(marks) > 0 && marks[0].end() <= messages[i].Offset; marks = marks[1:] {
				after = marks[0].taken
			}
			before := covered.floor
			if messages[i].Offset < stored.end && messages[i].Time.UnixMilli() <= stored.answered { // else the log may have been truncated
				before = min(before, stored.answered)
			}
			if e := r.newEvent(&messages[i], date(&messages[i], after, before)); len(e.key) > 0 {
				en := newEntry(&e, 0)
				en.event = nil
				if _, isWanted := wanted[e.lane]; isWanted {
					found.push(en)
				}
				if len(all) <= maxEntries {
					all = append(all, en)
				}
			}
		}
		return nil
	})
	return found, err == nil && r.recent.extend(all, covered, coverage{from, since - 1}), err
}

// storedMarks returns the partition's last mark before a time, and those that follow.
func (r *reader) storedMarks(ctx context.Context, since int64) (marks []mark, err error) {
	store, table := r.runner.store, r.runner.tables.marks
	err = r.runner.read(ctx, func(tx sqlstore.Tx) error {
		var first sql.NullInt64
		if err := tx.QueryRow(store.Statement(`SELECT max(taken) FROM `+table+` WHERE source = ? AND taken <= ?`), r.source, since).Scan(&first); err != nil {
			return err
		}
		var m mark
		return tx.ForEachRow([]any{&m.taken, &m.bounds.End}, func() { marks = append(marks, m) },
			store.Statement(`SELECT taken, end_offset FROM `+table+` WHERE source = ? AND taken >= ? ORDER BY taken`), r.source, first.Int64)
	})
	return marks, err
}

// forEachBatch calls f with the events of entries, which are sorted. It reads those again that are no longer in memory.
func (r *reader) forEachBatch(ctx context.Context, entries []entry, f func([]*event) error) error {
	const maxEvents, maxBytes = 1000, 4 << 20
	var (
		batch []*event
		bytes int
	)
	add := func(e *event) error {
		batch, bytes = append(batch, e), bytes+e.Size()
		if len(batch) < maxEvents && bytes < maxBytes {
			return nil
		}
		defer func() { batch, bytes = nil, 0 }()
		return f(batch)
	}
	var missing []entry
	for _, en := range entries {
		if en.event == nil {
			missing = append(missing, en)
		} else if err := add(en.event); err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		err := r.Reread(ctx, missing[0].offset, missing[len(missing)-1].offset+1, func(messages []broker.Message) error {
			for _, m := range messages {
				if i, found := slices.BinarySearchFunc(missing, m.Offset, func(e entry, at int64) int { return cmp.Compare(e.offset, at) }); found {
					if err := add(new(r.newEvent(new(footprint.Detach(m)), missing[i].dating))); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return f(batch)
}
