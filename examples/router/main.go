// Command router copies the orders that a Wasm filter picks from the broker in
// $ROUTER_FROM to the one in $ROUTER_TO, such as from Kafka to Iggy. Each arrives
// at least once, in order per key. What the filter can't read, and what is too
// large for the target, goes to the topic TOPIC-dead on the source.
//
//	router -topic orders -filter priority.wasm -priority rush
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	_ "github.com/waybill-go/waybill/iggy"
	_ "github.com/waybill-go/waybill/kafka"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/wasm"
)

var (
	topic    = flag.String("topic", "orders", "the `topic` to read; the copies go to TOPIC-PRIORITY")
	module   = flag.String("filter", "priority.wasm", "the Wasm `module` that picks the orders")
	priority = flag.String("priority", "rush", "the filter's argument")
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
	routed, dead := *topic+"-"+*priority, *topic+"-dead"
	// The pipe has drained by the time that these are closed, so they needn't wait.
	source, err := open(ctx, "ROUTER_FROM", dead)
	if err != nil {
		return err
	}
	defer source.Close(ctx)
	target, err := open(ctx, "ROUTER_TO", routed)
	if err != nil {
		return err
	}
	defer target.Close(ctx)
	filter, err := wasm.LoadFile(ctx, *module, wasm.Config{})
	if err != nil {
		return err
	}
	defer filter.Close(ctx)

	p, err := pipe.Open(ctx, source, target, pipe.Config{
		Consumer: consumer.Config{Topics: []string{*topic}, Group: "router-" + routed},
		Matcher:  filter, MatcherArgs: *priority,
		Topic: routed, DeadLetterTopic: dead,
	})
	if err != nil {
		return err
	}
	defer p.Close(context.WithoutCancel(ctx))
	log.Printf("routing %s to %s", *topic, routed)
	return p.Run(ctx)
}

// open connects to the broker in an environment variable, and gives it a topic.
func open(ctx context.Context, variable, topic string) (broker.Broker, error) {
	b, err := broker.Open(ctx, os.Getenv(variable))
	if err != nil {
		return nil, fmt.Errorf("$%s: %w", variable, err)
	}
	if err := broker.CreateTopic(ctx, b, broker.Topic{Name: topic, Partitions: 3}); err != nil {
		return nil, errors.Join(err, b.Close(ctx))
	}
	return b, nil
}
