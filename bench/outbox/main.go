// Command outbox times how fast a backlog in PostgreSQL reaches real Kafka,
// beside Watermill's SQL forwarder. Waybill is exactly-once, and Watermill at least once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/bench/internal/orders"
	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
)

// distinctKeys is how many orders the messages are about.
const distinctKeys = 1000

var ctx = context.Background()

func main() {
	b := rig.Broker()
	defer b.Close(ctx)
	postgres := new(rig.Postgres)
	defer postgres.Close()

	for _, row := range []struct {
		size, messages int
		target         ratio.Target
	}{
		{2048, 10_000, ratio.Target{Speed: 5}},
		{200, 10_000, ratio.Target{}},
		{50 << 10, 1000, ratio.Target{}},
	} {
		work := fmt.Sprintf("Outbox drain, %d B, PostgreSQL to Kafka", row.size)
		if !ratio.Wanted(work) {
			continue
		}
		l := load{broker: b, postgres: postgres, count: row.messages}
		for i := range distinctKeys {
			key := fmt.Sprintf("Y%07d", i)
			l.orders = append(l.orders, sender.Message{Key: []byte(key), Value: orders.Sterling(row.size, key)})
		}
		ratio.Compare(work, row.target,
			l.side("Waybill", l.waybill),
			l.side("Watermill forwarder, log", l.watermill(logSchema)),
			l.side("Watermill forwarder, queue", l.watermill(queueSchema)))
	}
}

// A load is a backlog to drain.
type load struct {
	broker   broker.Broker
	postgres *rig.Postgres
	orders   []sender.Message
	count    int
}

// A contender is one side's outbox, with its tables made.
type contender struct {
	write func(pgx.Tx, sender.Message) error
	// drain starts the relay, and returns when the last message is stored.
	drain func() error
	stop  func() error
}

// An opener makes a contender's tables in an empty schema.
type opener func(pool *pgxpool.Pool, topic string) contender

// side times the drain of a new backlog to a new topic, from the relay's start, and checks what arrived.
func (l load) side(name string, open opener) ratio.Side {
	return ratio.Side{Name: name, Run: func() (float64, error) {
		topic, remove := rig.Topic(l.broker)
		defer remove()
		pool, drop := l.postgres.Schema(4)
		defer drop()

		c := open(pool, topic)
		rig.OK(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) (err error) {
			for i := 0; i < l.count && err == nil; i++ {
				err = c.write(tx, l.orders[i%len(l.orders)])
			}
			return err
		}))
		start := time.Now()
		err := c.drain()
		ns := ratio.Since(start, l.count)
		return ns, errors.Join(err, c.stop(), l.check(topic))
	}}
}

// check reads the topic as a read-committed consumer.
func (l load) check(topic string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	reader := rig.Must(l.broker.Subscribe(ctx, broker.Subscription{Topics: []string{topic}}))
	defer reader.Close(ctx)
	perKey := map[string]int{}
	for read := 0; read < l.count; {
		fetched, err := reader.Fetch(ctx, time.Second)
		if err != nil {
			return fmt.Errorf("%d of %d messages arrived: %w", read, l.count, err)
		}
		for _, chunk := range fetched.Chunks {
			for _, m := range chunk.Messages {
				perKey[string(m.Key)]++
				read++
			}
		}
	}
	for _, order := range l.orders {
		if got, want := perKey[string(order.Key)], l.count/len(l.orders); got != want {
			return fmt.Errorf("key %s arrived %d times, not %d", order.Key, got, want)
		}
	}
	return nil
}

func (l load) waybill(pool *pgxpool.Pool, topic string) contender {
	db := stdlib.OpenDBFromPool(pool)
	box := rig.Must(outbox.Setup(ctx, db, outbox.Config{}))
	s := rig.Must(sender.New(l.broker, sender.Config{Topic: topic}))
	stoppable, stop := context.WithCancel(ctx)
	relay, running := errgroup.WithContext(stoppable)
	return contender{
		write: func(tx pgx.Tx, m sender.Message) error { return s.SendIn(ctx, outbox.InPgx(box, tx), m) },
		drain: func() (err error) {
			relay.Go(func() error {
				return box.Relay(running, l.broker, outbox.RelayConfig{Logger: slog.New(slog.DiscardHandler)})
			})
			for left := true; left && err == nil; time.Sleep(5 * time.Millisecond) {
				err = pool.QueryRow(running, `SELECT EXISTS (SELECT FROM waybill_outbox WHERE id = $1)`, l.count).Scan(&left)
			}
			return err
		},
		stop: func() error { stop(); return errors.Join(relay.Wait(), db.Close()) },
	}
}
