package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox/pgxinbox"
)

// measureDeadlines starts waits that get no reply, one at a time for several seconds. Their deadlines are up
// to two seconds off, so they fall in every phase of the replica's timers, and some before it has seen the wait.
func measureDeadlines(b broker.Broker, postgres *rig.Postgres) {
	const n, apart = 300, 23 * time.Millisecond
	work := fmt.Sprintf("Deadlines on a quiet topic: the latest of %d", n)
	if !ratio.Wanted(work) {
		return
	}
	var (
		mu   sync.Mutex
		late []float64 // in seconds
		kind = together
	)
	kind.OnTimeout = pgxinbox.Func(func(ctx context.Context, tx pgx.Tx, w durable.Row) error {
		mu.Lock()
		late = append(late, time.Since(w.Deadline).Seconds())
		mu.Unlock()
		return onTimeout(ctx, tx, w)
	})
	s, orders := newWaybill(b, postgres, 1, kind), newOrders(0, 1+n)
	defer s.close()
	// One reply shows that the replica has joined its group.
	s.start(orders[:1])
	s.complete(orders[:1])
	for i := range n {
		rig.OK(s.startTogether(orders[1+i:2+i], time.Now().Add(time.Duration(i%20)*100*time.Millisecond)))
		time.Sleep(apart)
	}
	until("the waits time out", apart, func() bool { return s.waits.Counts()[kindName].TimedOut >= n })
	s.stop()
	rig.OK(s.Check(len(orders), 1))
	if earliest := slices.Min(late); earliest < 0 {
		rig.OK(fmt.Errorf("a wait timed out %.3f s before its deadline", -earliest))
	}
	ratio.AtMost(work, slices.Max(late), 1, "s")
	fmt.Printf("  the median was %.3f s\n", ratio.Median(late))
}
