package kafkago_test

import (
	"context"
	"fmt"
	"log"

	segmentio "github.com/segmentio/kafka-go"

	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/sender"
)

func ExampleOpen() {
	ctx := context.Background()
	server, err := embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	// The transport that the application's Writers already use, with its TLS and SASL.
	transport := &segmentio.Transport{ClientID: "shop"}

	b, err := kafkago.Open(ctx, kafkago.Config{Config: kafka.Config{Brokers: []string{server.Addr()}}, Transport: transport})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer b.Close(ctx)

	orders, err := sender.New(b, sender.Config{Topic: "orders"})
	if err != nil {
		fmt.Println(err)
		return
	}
	receipt, err := orders.Send(ctx, sender.Message{Key: []byte("Y1001"), Value: []byte("<Order/>")})
	fmt.Println(receipt.Offset, err)
	// Output: 0 <nil>
}
