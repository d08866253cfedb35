package main

import (
	"flag"
	"log"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
)

// Each kind of side has the waits that take it about a second or more.
const dbosWaits, startedWaits, singleWaits, batchedWaits = 2000, 15_000, 25_000, 50_000

var scale = flag.Float64("scale", 1, "multiplies the waits that a round starts or completes beside DBOS and bare SQL")

// A service is one side, on a site of its own. Each method returns when its work is committed.
type service interface {
	// start starts each order's wait in a transaction of its own.
	start(orders []order)
	// prepare starts them in any way, where that isn't timed.
	prepare(orders []order)
	// complete sends the orders' replies, which end their waits.
	complete(orders []order)
	Check(keys, seq int) error
	close()
}

func compareCompleting(b broker.Broker, postgres *rig.Postgres) {
	ours := func(name string, n, topics int, kind durable.Kind) ratio.Side {
		return completing(name, n, func() service { return newWaybill(b, postgres, topics, kind) })
	}
	bare := func(name string, n int, write upsert) []ratio.Side {
		return []ratio.Side{completing(name, n, func() service { return newBare(postgres, write) })}
	}
	var (
		each   = ours("OnReply", singleWaits, 1, singly)
		batch  = ours("OnReplies", batchedWaits, 1, together)
		theirs = dbosSides(postgres, completing)
		target = ratio.Target{Speed: 15}
	)
	ratio.CompareAll(
		ratio.Row{Work: "Waits completed, OnReply, an upsert each", Target: target, Ours: each, Peers: theirs},
		ratio.Row{Work: "Waits completed, OnReplies, one statement", Target: target, Ours: batch, Peers: theirs},
		ratio.Row{Work: "Waits completed, a kind with two topics", Ours: ours("two topics", singleWaits, 2, together), Peers: theirs},
		ratio.Row{Work: "Beside bare SQL: completing singly", Ours: each, Peers: bare("DELETE, and an upsert each", singleWaits, upsertEach)},
		ratio.Row{Work: "Beside bare SQL: completing in batches", Ours: batch, Peers: bare("DELETE, and one statement", batchedWaits, upsertTogether)},
	)
}

func compareStarting(b broker.Broker, postgres *rig.Postgres) {
	var (
		ours   = starting("Waybill", startedWaits, func() service { return newWaybill(b, postgres, 1, together) })
		theirs = dbosSides(postgres, starting)
		bare   = starting("one INSERT a transaction", startedWaits, func() service { return newBare(postgres, upsertTogether) })
	)
	ratio.CompareAll(
		ratio.Row{Work: "Waits started, a transaction each", Target: ratio.Target{Speed: 4}, Ours: ours, Peers: theirs},
		ratio.Row{Work: "Beside bare SQL: starting", Ours: ours, Peers: []ratio.Side{bare}},
	)
}

// A stage is a part of the life of some orders' waits.
type stage func(service, []order)

func noStage(service, []order) {}

func completing(name string, n int, open func() service) ratio.Side {
	return side(name, n, open, service.prepare, service.complete, noStage)
}

// starting completes the waits too, which shows that they were there.
func starting(name string, n int, open func() service) ratio.Side {
	return side(name, n, open, noStage, service.start, service.complete)
}

// side has a new service for each round. That first completes a few waits, so that joining
// the group and preparing statements aren't counted.
func side(name string, n int, open func() service, before, measured, after stage) ratio.Side {
	const few = 400
	var s service
	all := newOrders(0, few+max(int(float64(n)**scale), 1))
	warmUp, orders := all[:few], all[few:]
	return ratio.Side{
		Name: name,
		Setup: func() func() {
			s = open()
			s.start(warmUp)
			s.complete(warmUp)
			before(s, orders)
			return func() {
				after(s, orders)
				err := s.Check(len(all), 1)
				s.close()
				if err != nil {
					log.Fatalf("%s: %v", name, err)
				}
			}
		},
		Run: func() (float64, error) { return timed(s, measured, orders), nil },
	}
}

// timed returns the nanoseconds per order.
func timed(s service, do stage, orders []order) float64 {
	start := time.Now()
	do(s, orders)
	return ratio.Since(start, len(orders))
}
