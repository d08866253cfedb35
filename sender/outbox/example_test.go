package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
)

// The application opens these, with the driver and the backend of its choice.
var (
	db  *sql.DB
	b   broker.Broker
	box *outbox.Outbox
)

func Example() {
	ctx := context.Background()
	box, err := outbox.Setup(ctx, db, outbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if err := box.Relay(ctx, b, outbox.RelayConfig{}); err != nil {
			log.Fatal(err)
		}
	}()
	orders, err := sender.New(b, sender.Config{Topic: "orders", KeyXPath: "/Order/@No"})
	if err != nil {
		log.Fatal(err)
	}

	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	// The application's own writes go here.
	if err := orders.SendIn(ctx, box.In(tx), sender.Message{Value: []byte(`<Order No="42"/>`)}); err != nil {
		log.Fatal(err, tx.Rollback())
	}
	if err := tx.Commit(); err != nil {
		log.Fatal(err)
	}
}

func ExampleOutbox_Parked() {
	ctx := context.Background()
	for row, err := range box.Parked(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(row.ID, row.Message.Topic, row.Reason)
		if err := box.Retry(ctx, row.ID); err != nil {
			log.Fatal(err)
		}
	}
}
