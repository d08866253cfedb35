package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/test/databases"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAFailingMessageIsParkedAndHoldsOnlyItsKey(t *testing.T) {
	for _, batches := range []bool{false, true} {
		t.Run(fmt.Sprint("batches=", batches), func(t *testing.T) {
			onEachDatabase(t, func(f *fixture) {
				all := events(20, "a", "b", "c")
				f.put(0, all...)
				f.failing.Store("b.9", errors.New("no stock \x00\xff 📦"))
				reported := make(chan inbox.Row, 2)
				f.cfg.OnParked = func(row inbox.Row) { reported <- row }
				start := func() replica {
					if batches {
						return f.runBatch(f.applyAll)
					}
					return f.run(f.apply)
				}
				r := start()
				f.applies(slices.Concat(without(all, "b"), events(9, "b"))...)
				row := f.keeps(1, 10)[0]
				expect.Equal(f, []any{row.Group, row.Message.Place(), string(row.Message.Value), row.Reason, row.Attempts, row.Held},
					[]any{f.reader.Group, f.topic + "/0@28", "b.9", "no stock \uFFFD\uFFFD 📦", 2, int64(10)})
				if wait := row.NextRetry.Sub(row.Since); wait < 47*time.Minute || wait > time.Hour {
					f.Errorf("the first retry comes after %v", wait)
				}
				expect.Equal(f, expect.Receive(f, reported).ID, row.ID)
				var held []string
				for m, err := range f.in.Held(f.ctx, row.ID) {
					expect.OK(f, err)
					held = append(held, string(m.Value))
				}
				expect.Equal(f, held, events(20, "b")[10:])
				f.mirrors(60)
				r.stop()
				expect.Equal(f, r.Health().SetAside, 1)

				// The key is still held after a restart, and on another partition.
				start()
				f.put(1, "b.20")
				f.keeps(1, 11)
				f.fail("b.15")
				f.failing.Delete("b.9")
				expect.OK(f, f.in.Retry(f.ctx, row.ID, row.ID))
				second := expect.Receive(f, reported)
				expect.Equal(f, []any{string(second.Message.Value), second.Held}, []any{"b.15", int64(5)})
				expect.Is(f, f.in.Retry(f.ctx, row.ID), inbox.ErrNotParked)
				f.failing.Clear()
				expect.OK(f, f.in.RetryAll(f.ctx))
				f.applies(append(all, "b.20")...)
				f.keeps(0, 0)
			})
		})
	}
}

func TestAnOperatorReplacesAndDiscards(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.put(0, events(3, "a", "b")...)
		f.put(0, "c.0")
		f.failing.Store("a.0", consumer.Permanent(errNoStock))
		f.fail("b.0", "c.0")
		f.run(f.apply)
		rows := f.keeps(3, 4)
		a, b, c := rows[0], rows[1], rows[2]
		expect.Equal(f, []any{a.Attempts, a.NextRetry.IsZero(), b.NextRetry.IsZero()}, []any{1, true, false})
		expect.Equal(f, expect.Must(f.in.Row(f.ctx, b.ID))(f), b)

		expect.Is(f, f.in.Discard(f.ctx, b.ID, 1<<40), inbox.ErrNotParked)
		expect.Says(f, f.in.Replace(f.ctx, a.ID, broker.Message{Key: []byte("b")}), `must stay "a"`)
		f.keeps(3, 4)
		expect.OK(f, f.in.Replace(f.ctx, a.ID, broker.Message{Value: []byte("a.mended")}))
		expect.OK(f, f.in.Discard(f.ctx, b.ID, c.ID))
		f.applies("a.mended", "a.1", "a.2", "b.1", "b.2")
		f.keeps(0, 0)
		_, err := f.in.Row(f.ctx, b.ID)
		expect.Is(f, err, inbox.ErrNotParked)
	})
}

func TestAParkedMessageIsStoredWhole(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		testbed.Put(f, f.broker,
			broker.Message{Topic: f.topic, Key: []byte{0, 0xff}, Headers: []broker.Header{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte("2")}}},
			broker.Message{Topic: f.topic, Key: []byte(strings.Repeat("k", 5000)), Value: []byte(strings.Repeat("\x00v", 200_000))},
			broker.Message{Topic: f.topic, Value: []byte{}})
		f.run(func(_ context.Context, _ *sql.Tx, d consumer.Delivery) error {
			clear(d.Headers)
			panic("boom")
		})
		rows := f.keeps(3, 0)
		for i, want := range testbed.ReadAll(f, f.broker, f.topic) {
			got := rows[i].Message
			expect.Equal(f, []any{got.Time.Equal(want.Time), rows[i].Reason}, []any{true, "panic: boom"})
			got.Time = want.Time
			expect.Equal(f, got, want)
		}
	})
}

func TestADamagedRowIsParkedAndCanBeReplaced(t *testing.T) {
	f := onSQLite(t)
	f.put(0, events(3, "a")...)
	f.fail("a.0")
	f.run(f.apply)
	f.keeps(1, 2)
	f.exec(`UPDATE waybill_inbox_held SET message = x'02ff' WHERE message_offset = 1`)
	f.failing.Clear()
	expect.OK(t, f.in.RetryAll(f.ctx))
	row := f.keeps(1, 1)[0]
	expect.Says(t, errors.New(row.Reason), "damaged")
	expect.OK(t, f.in.Replace(f.ctx, row.ID, f.messages(0, "a.1")[0]))
	f.applies(events(3, "a")...)
}

func TestRetriesSlowDown(t *testing.T) {
	f := onSQLite(t)
	f.cfg.Backoff, f.cfg.MaxBackoff = time.Hour, 5*time.Hour
	f.put(0, "a.0")
	f.fail("a.0")
	f.run(f.apply)
	first := f.keeps(1, 0)[0]
	for i, want := range []time.Duration{2 * time.Hour, 4 * time.Hour, 5 * time.Hour} {
		expect.OK(t, f.in.Retry(f.ctx, first.ID))
		var row inbox.Row
		expect.Eventually(t, "it is retried", func() bool {
			row = expect.Must(f.in.Row(f.ctx, first.ID))(t)
			return row.Attempts == 3+i
		})
		if wait := time.Until(row.NextRetry); wait > want || wait < want*4/5-time.Minute || row.Since != first.Since {
			t.Errorf("after %d attempts the next is in %v, want about %v; parked since %v, want %v", row.Attempts, wait, want, row.Since, first.Since)
		}
	}
}

func TestMessagesWithoutAKeyKeepTheirPartitionsOrder(t *testing.T) {
	f := onSQLite(t)
	testbed.PutValues(t, f.broker, f.topic, 0, "p.0", "p.1")
	testbed.PutValues(t, f.broker, f.topic, 1, "q.0")
	f.put(0, "a.0")
	f.fail("p.0")
	f.run(f.apply)
	f.keeps(1, 1)
	f.applies("a.0", "q.0")
}

func TestNoOtherGroupSeesWhatIsParked(t *testing.T) {
	f := onSQLite(t)
	f.put(0, "a.0", "a.1")
	f.cfg.Backoff, f.cfg.MaxBackoff = time.Millisecond, time.Millisecond
	f.run(func(context.Context, *sql.Tx, consumer.Delivery) error { return errNoStock })
	f.keeps(1, 1)
	failing := f.reader.Group
	f.reader.Group = testbed.Name()
	f.run(f.apply)
	f.applies("a.0", "a.1")
	stats := expect.Must(f.in.StatsByGroup(f.ctx))(t)
	expect.Equal(t, []any{len(stats), stats[f.reader.Group], stats[failing].Parked, stats[failing].Held}, []any{2, inbox.Stats{}, int64(1), int64(1)})
}

func TestAHandlerThatHangsIsParkedAndItsRetriesHoldUpNothing(t *testing.T) {
	onEachServer(t, func(f *fixture) {
		f.put(0, "a.0", "a.1", "b.0")
		hang := func(entered chan<- struct{}) inbox.Handler {
			return func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
				if string(d.Value) != "a.0" {
					return f.apply(ctx, tx, d)
				}
				entered <- struct{}{}
				<-ctx.Done()
				return ctx.Err()
			}
		}
		entered := make(chan struct{}, 1)
		f.cfg.Timeout = 3 * time.Second
		r := f.run(hang(entered))
		expect.Says(f, errors.New(f.keeps(1, 1)[0].Reason), "timed out")
		<-entered
		f.applies("b.0")
		r.stop()

		f.cfg.Timeout, f.cfg.DrainTimeout = time.Hour, time.Second
		r = f.run(hang(entered))
		expect.OK(f, f.in.RetryAll(f.ctx))
		expect.Receive(f, entered)
		f.put(0, "a.2", "b.1")
		f.applies("b.0", "b.1")
		f.keeps(1, 2)
		r.cancel()
		_ = expect.Receive(f, r.ended) // on a busy machine, the handler may be late to return
		f.keeps(1, 2)
	})
}

// The retrier and the partitions race for keys that are parked, held and released all the time.
func TestRandomFailuresLoseDoubleAndReorderNothing(t *testing.T) {
	onEachDatabase(t, func(f *fixture) {
		f.cfg.Backoff, f.cfg.MaxBackoff, f.cfg.Logger = time.Millisecond, 4*time.Millisecond, slog.New(slog.DiscardHandler)
		random := rand.New(rand.NewPCG(14, uint64(f.Dialect)))
		var (
			all      []string
			failures sync.Map
			parked   atomic.Int64
		)
		f.cfg.OnParked = func(inbox.Row) { parked.Add(1) }
		for _, event := range events(20, keys("k", 9)...) {
			if random.IntN(8) == 0 {
				left := new(atomic.Int64)
				left.Store(1 + random.Int64N(5))
				failures.Store(event, left)
			}
			all = append(all, event)
		}
		f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
			err := f.apply(ctx, tx, d)
			if left, fails := failures.Load(string(d.Value)); fails && left.(*atomic.Int64).Add(-1) >= 0 {
				return errNoStock
			}
			return err
		})
		for part := range slices.Chunk(all, 18) {
			messages := f.messages(0, part...)
			for i := range messages {
				messages[i].Partition = int32(i % 3)
			}
			testbed.Put(f, f.broker, messages...)
		}
		f.applies(all...)
		f.keeps(0, 0)
		if parked.Load() == 0 {
			f.Error("nothing was parked")
		}
	})
}

func TestRetriesThatHangKeepNoOtherRetryWaiting(t *testing.T) {
	f := onPostgreSQL(t)
	f.cfg.DrainTimeout = time.Millisecond
	f.put(0, "a.0")
	for partition := range int32(3) {
		f.put(partition, fmt.Sprintf("slow%d.0", partition))
	}
	f.fail("a.0")
	var hang atomic.Bool
	hanging := make(chan struct{}, 3)
	r := f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		switch {
		case string(d.Key) == "a":
			return f.apply(ctx, tx, d)
		case hang.Load():
			hanging <- struct{}{}
			<-ctx.Done()
		}
		time.Sleep(600 * time.Millisecond)
		return errNoStock
	})
	rows := f.keeps(4, 0)
	hang.Store(true)
	f.exec(`UPDATE waybill_inbox_parked SET due = 0 WHERE slow`)
	expect.Receive(t, hanging)
	f.failing.Clear()
	a := slices.IndexFunc(rows, func(row inbox.Row) bool { return string(row.Message.Key) == "a" })
	expect.OK(t, f.in.Retry(f.ctx, rows[a].ID))
	expect.Sooner(t, 20*time.Second, func() { f.applies("a.0") })
	r.cancel()
	_ = expect.Receive(t, r.ended) // the drain time-out is too short for a clean end
}

func TestAKeyThatKeepsGrowingIsReleasedUnderSerializableIsolation(t *testing.T) {
	t.Parallel()
	f := newFixture(t, databases.PostgreSQL(t).With("default_transaction_isolation=serializable"))
	f.put(0, "a.0", "a.1")
	f.fail("a.0")
	var (
		sent    atomic.Int64
		growing atomic.Bool
	)
	sent.Store(2)
	f.run(func(ctx context.Context, tx *sql.Tx, d consumer.Delivery) error {
		if growing.Load() && d.Offset == 0 { // one more is held during each attempt
			f.put(0, fmt.Sprint("a.", sent.Add(1)-1))
			time.Sleep(200 * time.Millisecond)
		}
		return f.apply(ctx, tx, d)
	})
	f.keeps(1, 1)
	f.failing.Clear()
	growing.Store(true)
	expect.OK(t, f.in.RetryAll(f.ctx))
	expect.Eventually(t, "the first takes effect", func() bool { return len(f.effects()) > 0 })
	f.applies(events(int(sent.Load()), "a")...)
}
