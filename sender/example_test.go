package sender_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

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

func Example() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 12}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	orders := must(sender.New(b, sender.Config{Topic: "orders", KeyXPath: "/Order/@OrderNo"}))
	defer orders.Close(ctx)
	receipt := must(orders.Send(ctx, sender.Message{Value: []byte(`<Order OrderNo="Y1001"/>`)}))
	fmt.Printf("%s is at offset %d\n", receipt.Key, receipt.Offset)

	_, err := orders.Send(ctx, sender.Message{Value: []byte(`<Order OrderNo="Y1002">`)})
	fmt.Println("a malformed order is", broker.OutcomeOf(err))
	// Output:
	// Y1001 is at offset 0
	// a malformed order is not stored
}

func ExampleSender_SendAsync() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	orders := must(sender.New(b, sender.Config{Topic: "orders", KeyJSONPath: "id"}))
	for _, order := range []string{`{"id":"A"}`, `{"id":"B"}`} {
		err := orders.SendAsync(ctx, sender.Message{Value: []byte(order)}, func(r sender.Receipt, err error) {
			fmt.Printf("%s: %s\n", r.Key, broker.OutcomeOf(err))
		})
		if err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println("close:", orders.Close(ctx))
	// Output:
	// A: stored
	// B: stored
	// close: <nil>
}

func ExampleTransactions_Do() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"invoices": 1, "audit": 1}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	invoices := must(sender.New(b, sender.Config{Topic: "invoices", Transactional: true}))
	audit := must(sender.New(b, sender.Config{Topic: "audit", Transactional: true}))
	pool := must(sender.NewTransactions(ctx, b, sender.TxConfig{ID: "billing-replica-1"}))
	defer pool.Close(ctx)

	err := pool.Do(ctx, func(tx *sender.Tx) error {
		return errors.Join(
			invoices.SendIn(ctx, tx, sender.Message{Value: []byte("<Invoice/>")}),
			audit.SendIn(ctx, tx, sender.Message{Value: []byte("invoiced")}))
	})
	fmt.Println("both are", broker.OutcomeOf(err))
	// Output: both are stored
}

func ExampleConfig_keyFunc() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 12}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	firstColumn := func(m *broker.Message) ([]byte, error) {
		key, _, found := bytes.Cut(m.Value, []byte(","))
		if !found {
			return nil, errors.New("not a CSV row")
		}
		return key, nil
	}
	orders := must(sender.New(b, sender.Config{Topic: "orders", KeyFunc: firstColumn}))
	defer orders.Close(ctx)

	receipt := must(orders.Send(ctx, sender.Message{Value: []byte("Y1001,shipped")}))
	fmt.Printf("%s\n", receipt.Key)
	// Output: Y1001
}

func ExampleEncoder() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	compact := sender.EncoderFunc(func(_ context.Context, _ string, value []byte) ([]byte, error) {
		var out bytes.Buffer
		err := json.Compact(&out, value)
		return out.Bytes(), err
	})
	orders := must(sender.New(b, sender.Config{Topic: "orders", Encoder: compact}))
	defer orders.Close(ctx)

	for _, order := range []string{`{ "id": "Y1001" }`, `{ "id": `} {
		_, err := orders.Send(ctx, sender.Message{Value: []byte(order)})
		fmt.Println(broker.OutcomeOf(err))
	}
	// Output:
	// stored
	// not stored
}

func ExampleMiddleware() {
	ctx := context.Background()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(ctx)

	audit := func(next sender.SendFunc) sender.SendFunc {
		return func(ctx context.Context, m sender.Outgoing) error {
			m.OnResult(func(_ sender.Receipt, err error) { fmt.Println(m.Topic()+":", broker.OutcomeOf(err)) })
			if bytes.Contains(m.Value, []byte("CardNo")) {
				return errors.New("card numbers must not be sent")
			}
			m.Headers = append(m.Headers, broker.Header{Key: "audited", Value: []byte("yes")})
			return next(ctx, m)
		}
	}
	orders := must(sender.New(b, sender.Config{Topic: "orders", Middleware: []sender.Middleware{audit}}))
	defer orders.Close(ctx)

	must(orders.Send(ctx, sender.Message{Value: []byte(`<Order/>`)}))
	_, err := orders.Send(ctx, sender.Message{Value: []byte(`<Order CardNo="4111"/>`)})
	fmt.Println(err)
	// Output:
	// orders: stored
	// orders: not stored
	// send to "orders": card numbers must not be sent
}
