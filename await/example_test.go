package await_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/sender"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// A wait is saved with its request, and resumed by the next run of the program.
func ExampleHub() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"status": 2}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)
	cfg := await.Config{Topics: []string{"status"}, Key: await.ByJSONPath("order")}

	hub := must(await.Open(ctx, b, cfg))
	saved := must(must(hub.Register(await.Wait{Key: "Y1001"})).Cursor().MarshalText())
	hub.Close(ctx)

	warehouse := must(sender.New(b, sender.Config{Topic: "status"}))
	must(warehouse.Send(ctx, sender.Message{Value: []byte(`{"order":"Y1001","status":"packed"}`)}))

	hub = must(await.Open(ctx, b, cfg))
	defer hub.Close(ctx)
	var cursor await.Cursor
	if err := cursor.UnmarshalText(saved); err != nil {
		fmt.Println(err)
	}
	reply := must(must(hub.Register(await.Wait{Key: "Y1001", From: cursor})).Wait(ctx))
	fmt.Printf("got %s\n", reply.Value)
	// Output:
	// got {"order":"Y1001","status":"packed"}
}

// One function gives the sender its partition key, and finds each reply's waiter.
func ExampleByFunc() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 2, "status": 2}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	orderNo := func(m *broker.Message) ([]byte, error) {
		no, _, found := bytes.Cut(m.Value, []byte(";"))
		if !found {
			return nil, nil // it has no key
		}
		return no, nil
	}
	orders := must(sender.New(b, sender.Config{Topic: "orders", KeyFunc: orderNo}))
	hub := must(await.Open(ctx, b, await.Config{Topics: []string{"status"}, Key: await.ByFunc(orderNo)}))
	defer hub.Close(ctx)

	order := sender.Message{Value: []byte("Y1001;2 chairs")}
	waiter := must(hub.Register(await.Wait{Key: string(must(orders.Key(order)))}))
	must(orders.Send(ctx, order))

	// The warehouse's replies have no message key.
	warehouse := must(sender.New(b, sender.Config{Topic: "status"}))
	for _, status := range []string{"heartbeat", "Y1000;shipped", "Y1001;packed"} {
		must(warehouse.Send(ctx, sender.Message{Value: []byte(status)}))
	}
	fmt.Printf("got %s\n", must(waiter.Wait(ctx)).Value)
	// Output:
	// got Y1001;packed
}
