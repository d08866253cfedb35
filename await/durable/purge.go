package durable

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// purge deletes some old marks and ended waits, if that is due. Their age counts from the
// slowest partition's watermark, since a backlog may have late replies to them.
func (t *tracker) purge(ctx context.Context) error {
	if time.Now().Before(t.nextPurge) {
		return nil
	}
	t.nextPurge = time.Now().Add(min(time.Minute, t.cfg.KeepEnded))
	return t.update(ctx, func(tx sqlstore.Tx) error {
		all, err := t.rows.readProgress(tx)
		if err != nil {
			return err
		}
		before := watermarks(t.last, t.bounds, all).passed - t.cfg.KeepEnded.Milliseconds()
		lanes, err := sqlstore.QueryColumn[int64](tx, t.store.Statement(`SELECT lane FROM `+t.tables.ended+` WHERE ended < ? ORDER BY ended LIMIT ?`), before, roundSize)
		if err != nil {
			return err
		}
		// The sum keeps the planner from the index of ages.
		if err := tx.Exec(t.store.WhereIn(`DELETE FROM `+t.tables.ended, "lane", ` AND ended + 0 < ?`), sqlstore.JSONList(lanes), before); err != nil {
			return err
		}
		if len(lanes) == roundSize {
			t.nextPurge = time.Time{}
			return nil
		}
		for source := range all {
			if err := tx.Exec(t.store.Statement(`DELETE FROM `+t.tables.marks+` WHERE source = ? AND taken < ?`), source, before); err != nil {
				return err
			}
		}
		return nil
	})
}
