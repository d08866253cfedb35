// Command sweep times each feature through the API and the command line, on each
// backend, over message sizes and partition counts. It has no peers: it shows
// where one cell is out of line with its neighbours.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/waybill-go/waybill/bench/internal/guests"
	"github.com/waybill-go/waybill/bench/internal/orders"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/iggy"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/matchers"
)

var ctx = context.Background()

// A shape is one row's load.
type shape struct {
	name                    string
	size, partitions, count int
}

var shapes = []shape{
	{"100 B", 100, 1, 20_000}, {"100 B", 100, 64, 20_000},
	{"2 KB", 2048, 1, 8000}, {"2 KB", 2048, 64, 8000}, {"2 KB", 2048, 64, 80_000},
	{"50 KB", 50 << 10, 1, 400}, {"50 KB", 50 << 10, 64, 400},
	{"900 KB", 900 << 10, 1, 24}, {"900 KB", 900 << 10, 64, 24},
}

// A cell is what a feature is timed on. The features run in order, on one topic.
type cell struct {
	shape
	url, dir, topic string
	broker          broker.Broker
	orders          [][]byte
	matcher         matchers.Matcher
}

// A feature returns how many messages it has handled, or 0 if the backend lacks it.
type feature struct {
	name string
	run  func(*cell) int
}

// The readers come after "async" and before the other senders, so the topic then has count messages.
var features = []feature{
	{"async", (*cell).sendAsync}, {"poll", (*cell).poll}, {"trigger", (*cell).realtime}, {"await", (*cell).await}, {"hub", (*cell).hub},
	{"cli jsonl", func(c *cell) int { return c.export("jsonl") }}, {"cli csv", func(c *cell) int { return c.export("csv") }},
	{"cli await", (*cell).awaitCommand}, {"cli send", (*cell).sendCommand},
	{"sync", (*cell).sendSync}, {"as JSON", (*cell).sendJSON}, {"tx", (*cell).sendInTransactions}, {"outbox", (*cell).outbox},
}

func main() {
	slog.SetLogLoggerLevel(slog.LevelWarn) // the relay's news would break up the table
	dir := rig.Must(os.MkdirTemp("", "waybill-sweep-"))
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-o", filepath.Join(dir, "waybill"), "./cmd/waybill")
	build.Dir, build.Stderr = "..", os.Stderr
	rig.OK(build.Run())
	module := rig.Must(guests.Waybill(ctx, guests.Go, guests.XML))
	defer module.Close(ctx)

	fmt.Print("µs a message, from one run, with start-up\n\n| Backend | Size | Partitions | Count |")
	for _, f := range features {
		fmt.Printf(" %s |", f.name)
	}
	fmt.Println("\n" + strings.Repeat("|---", 4+len(features)) + "|")
	for url := range strings.FieldsSeq(os.Getenv("WAYBILL_TEST_BROKERS")) {
		for _, s := range shapes {
			label := fmt.Sprintf("%s | %s | %d | %d", rig.Must(broker.ParseURL(url)).Scheme, s.name, s.partitions, s.count)
			if ratio.Wanted(label) {
				row(label, &cell{shape: s, url: url, dir: dir, matcher: module})
			}
		}
	}
	sweepInbox(dir)
}

func row(label string, c *cell) {
	c.broker, c.topic = rig.Must(broker.Open(ctx, c.url)), rig.Name()
	defer c.broker.Close(ctx)
	rig.OK(broker.CreateTopic(ctx, c.broker, broker.Topic{Name: c.topic, Partitions: c.partitions}))
	for i := range min(c.count, 1000) {
		order := fmt.Appendf(nil, `<Order OrderNo="Y%07d" Note="%066d"/>`, i, 0)
		if c.size > len(order) {
			order = bytes.ReplaceAll(orders.Sterling(c.size, fmt.Sprintf("Y%07d", i)), []byte("\n"), []byte(" "))
		}
		c.orders = append(c.orders, order)
	}
	rig.OK(os.WriteFile(filepath.Join(c.dir, "orders"), c.lines(), 0o600))

	fmt.Printf("| %s |", label)
	for _, f := range features {
		rig.WarmMemory(c.count * c.size)
		start := time.Now()
		if n := f.run(c); n == 0 {
			fmt.Print(" - |")
		} else if micros := ratio.Since(start, n) / 1000; micros < 10 {
			fmt.Printf(" %.1f |", micros)
		} else {
			fmt.Printf(" %.0f |", micros)
		}
	}
	fmt.Println()
}

func (c *cell) order(i int) []byte { return c.orders[i%len(c.orders)] }

func (c *cell) lines() (text []byte) {
	for i := range c.count {
		text = append(append(text, c.order(i)...), '\n')
	}
	return text
}

func expect(what string, got, want int) int {
	if got != want {
		rig.OK(fmt.Errorf("%s: %d, want %d", what, got, want))
	}
	return got
}
