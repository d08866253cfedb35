// Command transform times a pipe with a Wasm transform, on real Kafka, beside Bento and franz-go.
//
//	load.go     the orders, and the check of what a side has made of them
//	round.go    how every side is timed
//	waybill.go, bento.go and franz.go are the sides
package main

import (
	"context"
	"flag"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/wasmtest"
)

var (
	ctx   = context.Background()
	scale = flag.Float64("scale", 1, "multiplies the number of orders in a round")
)

func main() {
	flag.Parse()
	b := rig.Broker()
	defer b.Close(ctx)
	compare(b, "200 B", 200, 1_000_000, 2)
	compare(b, "2 KB", 2048, 200_000, 1.2)
}

func compare(b broker.Broker, name string, size, count int, timesBento float64) {
	l := newLoad(b, size, max(int(*scale*float64(count)), 1))
	guest := l.side(guestPipe(b))
	bentos := []ratio.Side{l.side(bento(500)), l.side(bento(2000)), l.side(bento(8000))}
	copies := []ratio.Side{l.side(franz(10_000, l.count)), l.side(franz(50_000, l.count)), l.side(franz(200_000, l.count))}

	var rows []ratio.Row
	add := func(work string, speed float64, ours ratio.Side, peers []ratio.Side, needs ...func() error) {
		work = fmt.Sprintf(work, name)
		lacks := func(find func() error) bool {
			err := find()
			if err != nil {
				fmt.Printf("*** SKIPPED: %s: %v ***\n", work, err)
			}
			return err != nil
		}
		if ratio.Wanted(work) && !slices.ContainsFunc(needs, lacks) {
			rows = append(rows, ratio.Row{Work: work, Target: ratio.Target{Speed: speed}, Ours: ours, Peers: peers})
		}
	}
	add("Pipe, Rust guest, %s, against Bento", timesBento, guest, bentos, wasmtest.FindRust, bentoPeer.Fetch)
	add("Pipe, Rust guest, %s, against a bare copy", 0.8, guest, copies, wasmtest.FindRust)
	add("Pipe, Go function, %s, against a bare copy", 0, l.side(functionPipe(b)), copies)
	add("Pipe, no transform, %s, against a bare copy", 0, l.side(copyPipe(b)), copies)
	if len(rows) > 0 {
		remove := l.write()
		defer remove()
		ratio.CompareAll(rows...)
	}
}
