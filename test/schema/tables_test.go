package schema_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/registryserver"
)

func TestAParkedMessageWaitsForTheRegistryAfterARestart(t *testing.T) {
	f := newFixture(t, schema.Avro)
	parked := make(chan inbox.Row, 1)
	in := expect.Must(inbox.Setup(f.ctx, databases.SQLite(t).Connect(t), inbox.Config{
		Dialect: inbox.SQLite, Logger: quiet, Backoff: 20 * time.Millisecond, Matcher: f.jsonPath("order.id", "A"), OnParked: func(r inbox.Row) { parked <- r },
	}))(t)
	run := func(handle inbox.Handler) func() {
		c := f.consumer(f.config())
		return f.background(func(ctx context.Context) error { return in.Run(ctx, c, handle) })
	}
	f.send(0, "A", 1, "")
	stop := run(func(context.Context, *sql.Tx, consumer.Delivery) error {
		return consumer.Permanent(errors.New("no stock"))
	})
	row := expect.Receive(t, parked)
	stop()

	f.registry = f.open(schema.Config{URL: f.front.URL})
	f.front.Break(registryserver.Drop)
	expect.OK(t, in.Retry(f.ctx, row.ID))
	run(func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error { return f.record(&d.Message) })
	f.meetsFault()
	expect.Equal(t, expect.Must(in.Row(f.ctx, row.ID))(t).Reason, row.Reason)
	f.front.Heal()
	f.send(0, "A", 2, "")
	f.sees("A1", "A2")
}

func TestADurableWaitTakesADecodedReplyAfterAnOutage(t *testing.T) {
	f := newFixture(t, schema.Protobuf)
	db := databases.SQLite(t).Connect(t)
	// With this key a reply goes through the table of answers, and its first failure parks it.
	waits := expect.Must(durable.Setup(f.ctx, db, durable.Config{
		Dialect: durable.SQLite, Group: f.topic, Topics: map[string]await.Key{f.topic: await.ByJSONPath("order.id")},
		Registry: f.registry, Logger: quiet, Inbox: inbox.Config{Backoff: 20 * time.Millisecond},
	}))(t)
	var calls atomic.Int32
	kind := waits.Define("second step", durable.Kind{
		Matcher: f.jsonPath("step", "2"),
		OnReply: func(_ context.Context, _ *sql.Tx, r durable.Reply) error {
			if err := r.Decode(new(event)); err != nil {
				t.Error(err)
			}
			if calls.Add(1) <= 5 {
				return errors.New("not yet")
			}
			return f.record(&r.Message)
		},
		OnTimeout: func(context.Context, *sql.Tx, durable.Row) error { t.Error("a false time-out"); return nil },
	})
	f.send(0, "A", 1, "")
	f.send(1, "A", 2, "")
	tx := expect.Must(db.BeginTx(f.ctx, nil))(t)
	expect.OK(t, errors.Join(kind.Start(f.ctx, tx, durable.Wait{Key: "A", LookBack: time.Hour, Deadline: time.Now().Add(100 * time.Millisecond)}), tx.Commit()))
	f.front.Break(registryserver.Drop)
	f.background(func(ctx context.Context) error { return waits.Run(ctx, f.broker) })
	f.meetsFault()
	f.meetsFault()
	f.front.Heal()
	f.sees("A2")
}
