package outbox

import (
	"context"
	"database/sql"
	"time"
)

// deliver sends a batch. A lane that passes from one link to another waits for the
// next round, so that senders with different settings keep their common order.
func (t *turn) deliver(ctx context.Context, rows []*row) error {
	held, rows := split(rows, func(r *row) bool { return r.held })
	if err := t.setAside(ctx, held, sql.NullString{}); err != nil {
		return err
	}
	blocked, began := map[int64]bool{}, time.Now()
	for _, round := range t.rounds(rows) {
		for len(round) > 0 {
			d := delivery{t, t.links[round[0].destination], blocked}
			rows, round = split(round, func(r *row) bool { return t.links[r.destination] == d.link })
			if err := d.deliver(ctx, rows); err != nil {
				return err
			}
		}
		if time.Since(began) > roundTime {
			break
		}
	}
	return nil
}

func (t *turn) rounds(rows []*row) (rounds [][]*row) {
	if len(t.targets) == 1 {
		return [][]*row{rows}
	}
	type place struct {
		link  *link
		round int
	}
	lanes := map[int64]place{}
	for _, r := range rows {
		at, begun := lanes[r.lane]
		if begun && at.link != t.links[r.destination] {
			at.round++
		}
		if at.round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[at.round], lanes[r.lane] = append(rounds[at.round], r), place{t.links[r.destination], at.round}
	}
	return rounds
}
