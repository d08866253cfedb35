// Command transform turns XML orders into JSON with a Wasm module, exactly once, on the Kafka in
// $WAYBILL_BROKER. Each message of TOPIC ends in TOPIC-json or, if the module fails on it, in
// TOPIC-invalid, however often the program is killed. A new version of the file takes over at once.
//
//	transform -topic orders -module reshape.wasm -replica 1
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	_ "github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/wasm"
)

var (
	topic   = flag.String("topic", "orders", "the `topic` to read")
	module  = flag.String("module", "reshape.wasm", "the transform's Wasm `file`")
	cache   = flag.String("cache", "", "a `folder` that keeps the compiled module, for a quick restart")
	replica = flag.String("replica", "1", "this replica's `name`: its own, and the same after a restart")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	group, converted, invalid := "transform-"+*topic, *topic+"-json", *topic+"-invalid"
	b, err := broker.Open(ctx, os.Getenv("WAYBILL_BROKER"))
	if err != nil {
		return err
	}
	defer b.Close(ctx)
	for _, name := range []string{converted, invalid} {
		if err := broker.CreateTopic(ctx, b, broker.Topic{Name: name, Partitions: 3}); err != nil {
			return err
		}
	}
	reshape, err := wasm.Watch(ctx, *module, wasm.Config{CacheDir: *cache})
	if err != nil {
		return err
	}
	defer reshape.Close(ctx)

	p, err := pipe.Open(ctx, b, b, pipe.Config{
		Consumer:  consumer.Config{Topics: []string{*topic}, Group: group},
		Transform: reshape, Topic: converted, DeadLetterTopic: invalid,
		TransactionalID: group + "-" + *replica, // so that a restart rolls back what a killed run left open
	})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))
	log.Printf("transforming %s to %s with module %.12s", *topic, converted, reshape.SHA256())
	return p.Run(ctx)
}
