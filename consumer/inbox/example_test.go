package inbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
)

// The application opens these, with the driver and the backend of its choice.
var (
	db *sql.DB
	b  broker.Broker
	in *inbox.Inbox
)

func Example() {
	ctx := context.Background()
	in, err := inbox.Setup(ctx, db, inbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	c, err := consumer.Open(ctx, b, consumer.Config{Topics: []string{"payments"}, Group: "billing"})
	if err != nil {
		log.Fatal(err)
	}
	err = in.Run(ctx, c, func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		_, err := tx.ExecContext(ctx, `UPDATE orders SET payments = payments + 1 WHERE no = $1`, string(d.Key))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleInbox_Parked() {
	for row, err := range in.Parked(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%q has failed %d times, and holds %d: %s\n", row.Message.Key, row.Attempts, row.Held, row.Reason)
	}
}
