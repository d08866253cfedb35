package main

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

// A key's row has the number of its last message. One that isn't the next marks it wrong for good.
const (
	createEffects = `CREATE TABLE effects (key int PRIMARY KEY, seq int NOT NULL, wrong bool NOT NULL DEFAULT false)`
	onConflict    = ` ON CONFLICT (key) DO UPDATE SET seq = excluded.seq, wrong = effects.wrong OR effects.seq + 1 <> excluded.seq`
	upsert        = `INSERT INTO effects (key, seq) VALUES ($1, $2)` + onConflict
	upsertMany    = `INSERT INTO effects (key, seq) SELECT * FROM unnest($1::int[], $2::int[])` + onConflict
)

// A site is a service: its schema, with a row of effects for each key, and its group.
type site struct {
	pool  *pgxpool.Pool
	db    *sql.DB
	group string
	drop  func()
	laps  int // how many have taken effect
}

// A service consumes a load until ctx ends, and tells the stopwatch of each message.
type service func(ctx context.Context, s *site, l *load, w *stopwatch) error

// newSite fills the table, so that a short load has no greater share of inserts than a long one.
func newSite(postgres *rig.Postgres, conns int32) *site {
	pool, drop := postgres.Schema(conns + 1) // one is the check's
	rig.Must(pool.Exec(ctx, createEffects))
	rig.Must(pool.Exec(ctx, `INSERT INTO effects (key, seq) SELECT generate_series(0, $1::int - 1), 0`, keys))
	db := stdlib.OpenDBFromPool(pool)
	return &site{pool: pool, db: db, group: rig.Name(), drop: func() { rig.OK(db.Close()); drop() }}
}

// catchUp times the laps that the site hasn't had, until their last effect is committed.
func (s *site) catchUp(l *load, serve service) (ns float64, err error) {
	w := l.stopwatch()
	stop := background(func(ctx context.Context) error { return serve(ctx, s, l, w) })
	if err := w.wait(); err != nil {
		return 0, err
	}
	for deadline := time.Now().Add(10 * time.Second); s.check(l) != nil && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	ns = ratio.Since(w.start, (l.laps-s.laps)*keys)
	stop()
	s.laps = l.laps
	return ns, s.check(l)
}

func (s *site) check(l *load) error {
	var right int
	rig.OK(s.pool.QueryRow(ctx, `SELECT count(*) FROM effects WHERE seq = $1 AND NOT wrong`, l.laps).Scan(&right))
	if right != keys {
		return fmt.Errorf("%d of %d keys had an effect lost, repeated or out of order", keys-right, keys)
	}
	return nil
}
