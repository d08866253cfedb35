package main

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/bench/internal/effects"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
)

// A site is a service's database, and how far it is in a load.
type site struct {
	*effects.Site
	laps int // how many have taken effect
}

// A service consumes a load until ctx ends, and tells the stopwatch of each message.
type service func(ctx context.Context, s *site, l *load, w *stopwatch) error

// newSite fills the table, so that a short load has no greater share of inserts than a long one.
func newSite(postgres *rig.Postgres, conns int32) *site {
	s := effects.NewSite(postgres, conns)
	rig.Must(s.Pool.Exec(ctx, `INSERT INTO effects (key, seq) SELECT generate_series(0, $1::int - 1), 0`, keys))
	return &site{Site: s}
}

// catchUp times the laps that the site hasn't had, until their last effect is committed.
func (s *site) catchUp(l *load, serve service) (ns float64, err error) {
	w := l.stopwatch()
	stop := rig.Background(func(ctx context.Context) error { return serve(ctx, s, l, w) })
	if err := w.wait(); err != nil {
		return 0, err
	}
	for deadline := time.Now().Add(10 * time.Second); s.Check(keys, l.laps) != nil && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
	ns = ratio.Since(w.start, (l.laps-s.laps)*keys)
	stop()
	s.laps = l.laps
	return ns, s.Check(keys, l.laps)
}
