package inbox

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// An idTable has the statements on the table of outbox ids. They only drop a relay's
// repeats: positions keep a message from being applied twice.
type idTable struct {
	store                       *sqlstore.Store
	find, insert, oldest, purge sqlstore.Statement
}

// purgeRows is how many ids one purge deletes. It is small enough to hold up nothing.
const purgeRows = 5000

func newIDTable(s *sqlstore.Store, t tables) idTable {
	return idTable{
		store:  s,
		find:   s.WhereIn(`SELECT high, low FROM `+t.ids, "high", ""),
		insert: s.Statement(`INSERT INTO ` + t.ids + ` (high, low, position_id, created) SELECT a, b, ?, ? FROM ` + s.Pairs()),
		oldest: s.Statement(`SELECT high FROM ` + t.ids + ` WHERE position_id = ? AND created < ? ORDER BY created LIMIT ?`),
		purge:  s.WhereIn(`DELETE FROM `+t.ids, "high", ""),
	}
}

// known maps the first half of each stored digest to its second, for the first halves of these.
func (t idTable) known(tx sqlstore.Tx, digests []digest) (map[int64]int64, error) {
	if len(digests) == 0 {
		return nil, nil
	}
	highs := make([]int64, len(digests))
	for i, d := range digests {
		highs[i] = d[0]
	}
	var d digest
	found := make(map[int64]int64, len(digests))
	return found, tx.ForEachRow([]any{&d[0], &d[1]}, func() { found[d[0]] = d[1] }, t.find, sqlstore.JSONList(highs))
}

func (t idTable) add(tx sqlstore.Tx, positionID int64, digests []digest) error {
	if len(digests) == 0 {
		return nil
	}
	return tx.Exec(t.insert, positionID, time.Now().UnixMilli(), sqlstore.JSONList(digests))
}

// deleteSome deletes some of the ids that a partition stored before a time, and reports whether there may be more.
func (t idTable) deleteSome(ctx context.Context, positionID int64, before time.Time) (more bool, err error) {
	var highs []int64
	err = t.store.Read(ctx, func(tx sqlstore.Tx) (err error) {
		highs, err = sqlstore.QueryColumn[int64](tx, t.oldest, positionID, before.UnixMilli(), purgeRows)
		return err
	})
	if err != nil || len(highs) == 0 {
		return false, err
	}
	err = t.store.Write(ctx, func(tx sqlstore.Tx) error { return tx.Exec(t.purge, sqlstore.JSONList(highs)) })
	return err == nil && len(highs) == purgeRows, err
}

func (r *runner) purgeInterval() time.Duration { return min(time.Minute, r.cfg.KeepIDs) }

// purgeIDs deletes some of the partition's old ids, if that is due.
func (p *partition) purgeIDs(ctx context.Context) {
	now := time.Now()
	if now.Before(p.nextPurge) {
		return
	}
	reached := now
	if len(p.waiting) > 0 && p.waiting[0].Time.Before(now) {
		reached = p.waiting[0].Time // a backlog may have repeats of what was handled long ago
	}
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	more, err := p.ids.deleteSome(ctx, p.row.row, reached.Add(-p.cfg.KeepIDs))
	if err != nil && !isClosed(p.stream.Stopping()) {
		p.cfg.Logger.Warn("can't purge old ids", "error", p.wrapError("purge", err))
	}
	if !more {
		p.nextPurge = now.Add(p.purgeInterval())
	}
}
