// Command inbox times handlers in key order and exactly-once effects, on real Kafka
// and PostgreSQL, beside their peers.
//
//	load.go      the topics, and the clock that every side uses
//	handlers.go  Realtime by key; parallel.go and parallel/ are its peer
//	reply_*.go   a handler's wait
//	stuck.go     memory, with one key failing
//	effects.go   the inbox's rows and handlers; usual.go is their peer
//	site.go      a service that catches up on a load
//	parked.go    the inbox with 100,000 keys parked
package main

import (
	"context"
	"log/slog"

	"github.com/waybill-go/waybill/bench/internal/rig"
)

var (
	ctx = context.Background()
	// quiet is for the rows whose handlers fail on purpose.
	quiet = slog.New(slog.DiscardHandler)
)

func main() {
	b := rig.Broker()
	defer b.Close(ctx)
	peer := new(parallelConsumer)
	compareLimits(b)
	compareHotKey(b, peer)
	compareEmpty(b, peer)
	peer.stop()
	measureStuck(b)

	postgres := new(rig.Postgres)
	defer postgres.Close()
	compareEffects(b, postgres)
	compareParked(b, postgres)
}
