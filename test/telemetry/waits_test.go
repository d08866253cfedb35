package telemetry_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/pgserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { pgserver.ThenClose(m).Run() }

func TestWaitsReportWhatIsOpenOverdueAndEnded(t *testing.T) {
	databases.Each(t, func(t *testing.T, d databases.DB) {
		const refused = "ann@example.com"
		b, db, start := newBed(t), d.Connect(t), time.Now()
		waits := expect.Must(durable.Setup(b.ctx, db, durable.Config{Dialect: d.Dialect, Group: b.topic, Topics: map[string]await.Key{b.topic: nil}}))(t)
		kind := waits.Define("payment", durable.Kind{
			OnReply: func(context.Context, *sql.Tx, durable.Reply) error { return nil },
			OnTimeout: func(_ context.Context, _ *sql.Tx, w durable.Row) error {
				if w.Key == refused {
					return consumer.Permanent(errRefused)
				}
				return nil
			},
		})
		tx := expect.Must(db.BeginTx(b.ctx, nil))(t)
		for _, w := range []durable.Wait{
			{Key: "a"}, {Key: "b"}, {Key: "c"}, {Key: "open"}, {Key: "cancelled"},
			{Key: "x", Deadline: start}, {Key: "y", Deadline: start}, {Key: refused, Deadline: start.Add(-time.Hour)},
		} {
			expect.OK(t, kind.Start(b.ctx, tx, w))
		}
		expect.OK(t, errors.Join(kind.Cancel(b.ctx, tx, "cancelled"), tx.Commit()))
		for _, key := range strings.Fields("a b c a a b b") {
			testbed.Put(t, b.broker, broker.Message{Topic: b.topic, Key: []byte(key)})
		}

		stop := b.WatchWaits("orders", waits)
		values := b.during(func(ctx context.Context) error { return waits.Run(ctx, b.broker) }, func(values map[string]float64) bool {
			_, assigned := values["waybill.consumer.paused"]
			return assigned && values["waybill.waits.open"] == 2 && values["waybill.waits.ended timed out"] == 2 &&
				values["waybill.waits.late_replies"] == 4 && values["waybill.consumer.messages handled"] > 0
		})
		expect.Equal(t, values["waybill.waits.overdue"], 1)
		if age := values["waybill.waits.overdue_age"] - 3600; age <= 0 || age > time.Since(start).Seconds()+1 {
			t.Errorf("the wait has been overdue for an hour and %v s, of %v", age, time.Since(start))
		}
		everything := fmt.Sprintf("%+v", b.collectAll())
		expect.Equal(t, []bool{strings.Contains(everything, "payment"), strings.Contains(everything, refused)}, []bool{true, false})

		stop()
		values = b.collect()
		_, reported := values["waybill.waits.open"]
		expect.Equal(t, []bool{reported, values["waybill.consumer.messages handled"] > 0}, []bool{false, true})
		expect.Equal(t, []float64{
			values["waybill.waits.ended replied"], values["waybill.waits.ended timed out"], values["waybill.waits.ended cancelled"], values["waybill.waits.late_replies"],
		}, []float64{3, 2, 1, 4})
	})
}

func TestAGapThatEndedTheWaitsIsReported(t *testing.T) {
	b := newBed(t)
	waits := expect.Must(durable.Setup(b.ctx, b.db, durable.Config{Dialect: durable.SQLite, Group: b.topic, Topics: map[string]await.Key{b.topic: nil}}))(t)
	waits.Define("payment", durable.Kind{OnReply: func(context.Context, *sql.Tx, durable.Reply) error { return nil }})
	stop := b.WatchWaits("orders", waits)
	expect.Is(t, waits.Run(b.ctx, lossy{broker.Wrapper{Broker: b.broker}}), broker.ErrGap)
	stop()
	expect.Equal(t, b.collect()["waybill.consumer.missed"], 4)
}
