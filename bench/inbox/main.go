// Command inbox times handlers in key order and exactly-once effects, on real Kafka
// and PostgreSQL, beside their peers.
package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/bench/internal/rig"
)

// patience is how long a round may take before its messages count as lost.
const patience = 3 * time.Minute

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
}
