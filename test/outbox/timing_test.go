package outbox_test

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender/outbox"
	"github.com/waybill-go/waybill/test/expect"
)

// memoryBroker stores each value in a channel. It has only what an at-least-once relay calls.
type memoryBroker struct {
	broker.Broker
	stored chan string
}

func (memoryBroker) Caps() broker.Caps { return broker.Caps{} }

func (memoryBroker) Bounds(_ context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	return map[broker.Partition]broker.Bounds{{Topic: topics[0]}: {}}, nil
}

func (b memoryBroker) Produce(m *broker.Message, _ broker.Route, done func(error)) {
	b.stored <- string(m.Value)
	done(nil)
}

// withFakeClock runs a test on SQLite and a memoryBroker, where time passes only while all goroutines wait.
func withFakeClock(t *testing.T, test func(f *fixture, stored <-chan string)) {
	synctest.Test(t, func(t *testing.T) {
		d, b := sqlite(t), memoryBroker{stored: make(chan string, 100)}
		f := &fixture{T: t, database: d, ctx: t.Context(), db: d.Connect(t), broker: b, topic: "orders"}
		f.box = expect.Must(outbox.Setup(f.ctx, f.db, outbox.Config{Dialect: d.Dialect}))(t)
		f.cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
		test(f, b.stored)
	})
}

func TestASendWakesAnIdleRelay(t *testing.T) {
	withFakeClock(t, func(f *fixture, stored <-chan string) {
		f.cfg.PollInterval, f.cfg.Takeover = time.Hour, 100*time.Hour
		f.start(f.broker)
		time.Sleep(10 * time.Hour)
		sent := time.Now()
		f.send(keyed("a")...)
		expect.Equal(f, <-stored, "a")
		expect.Equal(f, time.Since(sent), 2*time.Millisecond)
	})
}

func TestASlowKeyIsCutShortAndKeepsItsOrder(t *testing.T) {
	withFakeClock(t, func(f *fixture, stored <-chan string) {
		f.send(keyed("a0", "a1", "a2", "b0", "a3")...)
		pendingAtA2 := make(chan int64, 10)
		f.start(withHook(f.broker, func(_ step, m *broker.Message) error {
			switch string(m.Value) {
			case "a0", "a1":
				time.Sleep(600 * time.Millisecond) // longer than a batch may take
			case "a2":
				pendingAtA2 <- f.stats().Pending
			case "b0":
				return broker.ErrTooLarge
			}
			return nil
		}))
		f.settles(1, 0)
		expect.Equal(f, []string{<-stored, <-stored, <-stored, <-stored}, []string{"a0", "a1", "a2", "a3"})
		expect.Equal(f, len(stored), 0)
		expect.Equal(f, <-pendingAtA2, 2)
	})
}
