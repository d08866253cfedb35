// Command schema times matching, decoding and encoding with a schema registry, against
// confluent-kafka-go and the bare libraries. Every side has its schema cached, so the registry is a fake.
package main

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/waybill-go/waybill/bench/internal/ratio"
)

var (
	matchTarget  = ratio.Target{Speed: 3}
	decodeTarget = ratio.Target{Speed: 0.9}
)

// The order's first and last fields.
var fields = []struct{ name, place string }{{"order_no", "first"}, {"order_ref", "last"}}

func main() {
	registry := srfake.New()
	defer registry.Close()
	compareAvro(registry.URL())
	compareProtobuf(registry.URL())
}

func row(work string, target ratio.Target, ours, peer ratio.Side) ratio.Row {
	return ratio.Row{Work: work, Target: target, Ours: ours, Peers: []ratio.Side{peer}}
}

// compareWithConfluent says so if the rows have to be left out.
func compareWithConfluent(rows ...ratio.Row) {
	if !slices.ContainsFunc(rows, func(r ratio.Row) bool { return ratio.Wanted(r.Work) }) {
		return
	}
	if err := confluentPeer.Fetch(); err != nil {
		fmt.Printf("*** SKIPPED: %s: %v ***\n", rows[0].Work, err)
		return
	}
	ratio.CompareAll(rows...)
}
