package telemetry_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAnInboxReportsWhatIsParkedAndHeld(t *testing.T) {
	b, start := newBed(t), time.Now()
	in := expect.Must(inbox.Setup(b.ctx, b.db, inbox.Config{Dialect: inbox.SQLite}))(t)
	for _, key := range []string{"bad", "good", "bad", "bad"} {
		testbed.Put(t, b.broker, broker.Message{Topic: b.topic, Key: []byte(key)})
	}
	c := b.consumer(testbed.Name())
	defer b.WatchConsumer(c)()
	stop := b.WatchInbox("orders", in)
	values := b.during(func(ctx context.Context) error {
		return in.Run(ctx, c, func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error {
			if string(d.Key) == "bad" {
				return consumer.Permanent(errRefused)
			}
			return nil
		})
	}, func(values map[string]float64) bool {
		return values["waybill.inbox.messages held"] == 2 && values["waybill.consumer.messages handled"] == 1 &&
			values["waybill.consumer.messages set aside"] > 0
	})
	expect.Equal(t, values["waybill.inbox.messages parked"], 1)
	if age := values["waybill.inbox.age"]; age <= 0 || age > time.Since(start).Seconds() {
		t.Errorf("the message has been parked for %v s, of %v", age, time.Since(start))
	}

	stop()
	_, reported := b.collect()["waybill.inbox.age"]
	expect.Equal(t, reported, false)
}
