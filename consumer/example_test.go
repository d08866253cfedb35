package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/sender"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// threeOrders returns a broker whose topic "orders" has three.
func threeOrders(ctx context.Context) (b broker.Broker, stop func()) {
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}}))
	b = must(broker.Open(ctx, server.URL()))
	must(must(sender.New(b, sender.Config{Topic: "orders", KeyXPath: "/Order/@No"})).SendBatch(ctx, []sender.Message{
		{Value: []byte(`<Order No="1"/>`)}, {Value: []byte(`<Order No="2" Rush="Y"/>`)}, {Value: []byte(`<Order No="3"/>`)},
	}))
	return b, func() { b.Close(ctx); server.Close() }
}

func ExampleConsumer_Poll() {
	ctx := context.Background()
	b, stop := threeOrders(ctx)
	defer stop()

	c := must(consumer.Open(ctx, b, consumer.Config{Topics: []string{"orders"}, Group: "billing", Batch: consumer.Limits{MaxMessages: 2}}))
	defer c.Close(ctx)
	for {
		batch := must(c.Poll(ctx))
		fmt.Println(len(batch.Messages), batch.Stop)
		if batch.Stop != consumer.Full {
			fmt.Println("commit:", batch.Commit(ctx)) // no further Poll will finish the last batch
			break
		}
	}
	// Output:
	// 2 full
	// 1 caught up
	// commit: <nil>
}

func ExampleConsumer_Await() {
	ctx := context.Background()
	b, stop := threeOrders(ctx)
	defer stop()

	c := must(consumer.Open(ctx, b, consumer.Config{Topics: []string{"orders"}, Group: "release"}))
	defer c.Close(ctx)
	match := must(c.Await(ctx, matchers.Key(matchers.Arg("no")), map[string]string{"no": "3"}))
	fmt.Println(match.Place(), match.Commit(ctx))
	// Output: orders/0@2 <nil>
}

func ExampleConsumer_Realtime() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	b, stop := threeOrders(ctx)
	defer stop()

	rush := must(matchers.XPath("/Order/@Rush = 'Y'", nil))
	c := must(consumer.Open(ctx, b, consumer.Config{Topics: []string{"orders"}, Group: "courier"}))
	err := c.Realtime(ctx, consumer.Trigger{Matcher: rush}, func(_ context.Context, d consumer.Delivery) error {
		fmt.Printf("order %s is a rush order\n", d.Key)
		shutDown()
		return nil
	})
	fmt.Println(err)
	// Output:
	// order 2 is a rush order
	// <nil>
}

// Middleware sees every attempt, and can change a handler's result.
func ExampleMiddleware() {
	ctx, shutDown := context.WithCancel(context.Background())
	defer shutDown()
	b, stop := threeOrders(ctx)
	defer stop()

	var logged consumer.Middleware = func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, d consumer.Delivery) error {
			err := next(ctx, d)
			fmt.Printf("order %s: %v\n", d.Key, err)
			return err
		}
	}
	calls := 0
	bill := func(context.Context, consumer.Delivery) error {
		calls++
		switch calls {
		case 2:
			return errors.New("the database is busy")
		case 4:
			shutDown()
		}
		return nil
	}

	c := must(consumer.Open(ctx, b, consumer.Config{Topics: []string{"orders"}, Group: "billing"}))
	if err := c.Realtime(ctx, consumer.Trigger{}, logged(bill)); err != nil {
		fmt.Println(err)
	}
	// Output:
	// order 1: <nil>
	// order 2: the database is busy
	// order 2: <nil>
	// order 3: <nil>
}

func ExampleBatchMiddleware() {
	ctx := context.Background()
	b, stop := threeOrders(ctx)
	defer stop()

	var counted consumer.BatchMiddleware = func(next consumer.BatchHandler) consumer.BatchHandler {
		return func(ctx context.Context, batch *consumer.Batch) error {
			fmt.Println(len(batch.Messages), "orders")
			return next(ctx, batch)
		}
	}
	export := func(_ context.Context, batch *consumer.Batch) error {
		fmt.Printf("the first is %s\n", batch.Messages[0].Value)
		return nil
	}
	if err := consumer.Once(ctx, b, consumer.Config{Topics: []string{"orders"}, Group: "export"}, counted(export)); err != nil {
		fmt.Println(err)
	}
	// Output:
	// 3 orders
	// the first is <Order No="1"/>
}
