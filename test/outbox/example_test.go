package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/embedded"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
)

// This example is here, and not beside the package, because it needs a SQL driver.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	server := must(embedded.Start(embedded.Config{Topics: map[string]int{"orders": 1}}))
	defer server.Close()
	b := must(broker.Open(ctx, server.URL()))
	defer b.Close(context.Background())
	dir := must(os.MkdirTemp("", "shop"))
	defer os.RemoveAll(dir)
	db := must(sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)"))
	defer db.Close()

	box := must(outbox.Setup(ctx, db, outbox.Config{Dialect: outbox.SQLite}))
	relayed := make(chan error)
	go func() { relayed <- box.Relay(ctx, b, outbox.RelayConfig{}) }()

	orders := must(sender.New(b, sender.Config{Topic: "orders", KeyXPath: "/Order/@No"}))
	tx := must(db.BeginTx(ctx, nil))
	// The application's own writes go here.
	check(orders.SendIn(ctx, box.In(tx), sender.Message{Value: []byte(`<Order No="42"/>`)}))
	check(tx.Commit())

	for reader := must(b.Subscribe(ctx, broker.Subscription{Topics: []string{"orders"}})); ctx.Err() == nil; {
		for _, chunk := range must(reader.Fetch(ctx, time.Second)).Chunks {
			for _, m := range chunk.Messages {
				fmt.Printf("%s: %s\n", m.Key, m.Value)
				stop()
			}
		}
	}
	check(<-relayed)
	// Output: 42: <Order No="42"/>
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
