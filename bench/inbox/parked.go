package main

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
)

// parkedKeys is how many keys fail. They are numbered after hotKey.
const parkedKeys = 100_000

// compareParked has two sites read one topic, which grows by a round's laps at a time. Its first
// messages fail at one site and are passed over at the other. Their retries keep the default schedule.
func compareParked(b broker.Broker, postgres *rig.Postgres) {
	works := []string{"100,000 keys parked, message handler", "100,000 keys parked, batch handler"}
	if !slices.ContainsFunc(works, ratio.Wanted) {
		return
	}
	l := newLoad(b, shape{size: 2048}, 0)
	defer l.remove()
	l.send(func(send func(key, seq int)) {
		for i := range parkedKeys {
			send(hotKey+1+i, 1)
		}
	})
	l.extend(1)

	var retries atomic.Int64
	fail := func(d consumer.Delivery) bool {
		key, _ := decode(d.Value)
		if key > hotKey {
			retries.Add(1)
		}
		return key > hotKey
	}
	eachOr := func(failure error) inbox.Handler {
		return func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
			if fail(d) {
				return failure
			}
			return upsertPgx(ctx, tx, d)
		}
	}
	batch := func(ctx context.Context, tx *sql.Tx, batch []consumer.Delivery) error {
		if slices.ContainsFunc(batch, fail) {
			return errFailing
		}
		return upsertPipelined(ctx, tx, batch)
	}

	parked, control := newSite(postgres, inboxConns), newSite(postgres, inboxConns)
	defer parked.Drop()
	defer control.Drop()
	rig.Must(control.catchUp(l, perMessage(inbox.Config{}, eachOr(nil))))
	start := time.Now()
	rig.Must(parked.catchUp(l, perMessage(inbox.Config{NoOutageRule: true}, eachOr(errFailing))))
	fmt.Printf("  parking them took %.0f s\n", time.Since(start).Seconds())

	for i, row := range []struct {
		laps  int
		serve service
	}{{messageLaps, perMessage(inbox.Config{}, eachOr(errFailing))}, {batchLaps, perBatch(batch)}} {
		if !ratio.Wanted(works[i]) {
			continue
		}
		side := func(name string, s *site, want int64) ratio.Side {
			return ratio.Side{Name: name, Run: func() (float64, error) {
				if s.laps == l.laps {
					l.extend(row.laps)
				}
				ns, err := s.catchUp(l, row.serve)
				if got := rig.Must(s.inbox(inbox.Config{}).Stats(ctx)).Parked; err == nil && got != want {
					err = fmt.Errorf("%d keys are parked, not %d", got, want)
				}
				return ns, err
			}}
		}
		retries.Store(0)
		ratio.Compare(works[i], ratio.Target{Speed: 0.9}, side("Waybill", parked, parkedKeys), side("none parked", control, 0))
		fmt.Printf("  %d retries ran and failed meanwhile\n", retries.Load())
	}
}
