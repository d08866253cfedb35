// Command cloudevents sends XML orders as CloudEvents, in the binary mode of their
// Kafka binding: the value stays as it is, and the event's attributes are headers.
// The broker is $WAYBILL_BROKER.
//
//	cloudevents -topic order-events order.xml...
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/iggy"
	_ "github.com/waybill-go/waybill/kafka"
	_ "github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/sender"
)

var topic = flag.String("topic", "order-events", "the `topic` to send to")

func main() {
	flag.Parse()
	if err := run(context.Background(), flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, files []string) error {
	b, err := broker.Open(ctx, os.Getenv("WAYBILL_BROKER"))
	if err != nil {
		return err
	}
	defer b.Close(ctx)
	if err := broker.CreateTopic(ctx, b, broker.Topic{Name: *topic}); err != nil {
		return err
	}
	events, err := sender.New(b, sender.Config{
		Topic: *topic, KeyXPath: "/Order/@OrderNo", RequireKey: true,
		Headers: []broker.Header{
			{Key: "ce_specversion", Value: []byte("1.0")},
			{Key: "ce_source", Value: []byte("/shop/orders")},
			{Key: "ce_type", Value: []byte("com.example.order.created")},
			{Key: "content-type", Value: []byte("application/xml")}, // the one without ce_
		},
	})
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := announce(ctx, events, file); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

func announce(ctx context.Context, events *sender.Sender, file string) error {
	order, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	orderNo, err := events.Key(sender.Message{Value: order})
	if err != nil {
		return err
	}
	// Readers know a repeat by its source and id. So the id names what happened, and isn't random: an order
	// that is sent again, after a crash or an unknown outcome, is the same event. For something that can
	// happen twice to an order, add the order's version.
	_, err = events.Send(ctx, sender.Message{Key: orderNo, Value: order, Headers: []broker.Header{
		{Key: "ce_id", Value: fmt.Appendf(nil, "%s/created", orderNo)},
		{Key: "ce_subject", Value: orderNo},
	}})
	return err
}
