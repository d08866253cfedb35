package broker_test

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/sender"
)

// A loggingBroker prints each message that its readers fetch.
type loggingBroker struct{ broker.Wrapper }

func (b loggingBroker) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	r, err := b.Broker.Subscribe(ctx, sub)
	if err != nil {
		return nil, err
	}
	return loggingReader{broker.ReaderWrapper{Reader: r}}, nil
}

type loggingReader struct{ broker.ReaderWrapper }

func (r loggingReader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	fetched, err := r.Reader.Fetch(ctx, wait)
	for _, chunk := range fetched.Chunks {
		for _, m := range chunk.Messages {
			fmt.Println("fetched", m.Place())
		}
	}
	return fetched, err
}

func ExampleWrapper() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}}))
	defer server.Close()
	b := loggingBroker{broker.Wrapper{Broker: must(broker.Open(ctx, server.URL()))}}
	defer b.Close(ctx)

	_, transactions := broker.As[broker.Transactor](b)
	fmt.Println("transactions:", transactions)

	orders := must(sender.New(b, sender.Config{Topic: "orders"}))
	must(orders.Send(ctx, sender.Message{Value: []byte("Y1001")}))
	c := must(consumer.Open(ctx, b, consumer.Config{Topics: []string{"orders"}}))
	defer c.Close(ctx)
	must(c.Poll(ctx))
	// Output:
	// transactions: true
	// fetched orders/0@0
}
