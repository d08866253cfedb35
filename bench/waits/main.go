// Command waits times durable waits, on real Kafka and PostgreSQL, beside DBOS.
//
//	orders.go    the orders, their replies and effects, and how all sides are driven
//	compare.go   waits completed and started; waybill.go, dbos.go and bare.go are the sides
//	million.go   a million open waits against a thousand
//	memory.go    a replica in a process of its own
//	deadline.go  how late a deadline fires
package main

import (
	"context"
	"flag"

	"github.com/waybill-go/waybill/bench/internal/rig"
)

var ctx = context.Background()

func main() {
	flag.Parse()
	b, postgres := rig.Broker(), new(rig.Postgres)
	defer b.Close(ctx)
	defer postgres.Close()
	if *replicaOf != "" {
		runReplica(b, postgres)
		return
	}
	compareCompleting(b, postgres)
	compareStarting(b, postgres)
	measureDeadlines(b, postgres)
	compareSizes(b, postgres)
}
