package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// compareLimits times handlers that only wait. None can beat concurrency over handler time.
func compareLimits(b broker.Broker) {
	for _, row := range []struct {
		work              string
		concurrency, laps int
		wait              time.Duration
		pause             func(time.Duration)
		target            float64
	}{
		{"Handlers by key, 256 of 10 ms", 256, 4, 10 * time.Millisecond, awaitReply, 0.95},
		{"Handlers by key, 256 of time.Sleep(10 ms)", 256, 4, 10 * time.Millisecond, time.Sleep, 0},
		{"Handlers by key, 10,000 of 100 ms", 10_000, 20, 100 * time.Millisecond, time.Sleep, 0.9},
	} {
		if !ratio.Wanted(row.work) {
			continue
		}
		l := newLoad(b, shape{size: 200}, row.laps)
		limit := ratio.Side{Name: "the limit", Run: func() (float64, error) { return float64(row.wait) / float64(row.concurrency), nil }}
		ratio.Compare(row.work, ratio.Target{Speed: row.target}, l.realtime(row.concurrency, func() { row.pause(row.wait) }), limit)
		l.remove()
	}
}

// compareHotKey ends each round when the other keys are done. The hot key alone would take 16 s.
func compareHotKey(b broker.Broker, peer *parallelConsumer) {
	const work, concurrency, wait = "Handlers by key, one key has 5%: the other keys", 256, 10 * time.Millisecond
	if !ratio.Wanted(work) {
		return
	}
	l := newLoad(b, shape{size: 200, hotEvery: 19}, 3)
	defer l.remove()
	ratio.Compare(work, ratio.Target{Time: 1}, l.realtime(concurrency, func() { awaitReply(wait) }),
		peer.side(l, wait, tuning{concurrency: concurrency, batch: 1, buffer: 5000}))
}

// compareEmpty gives the peer a shorter load, so that both sides take a second or more.
func compareEmpty(b broker.Broker, peer *parallelConsumer) {
	const work = "Handlers by key, empty"
	if !ratio.Wanted(work) {
		return
	}
	long, short := newLoad(b, shape{size: 200}, 400), newLoad(b, shape{size: 200}, 40)
	defer long.remove()
	defer short.remove()
	ratio.Compare(work, ratio.Target{Speed: 8}, long.realtime(16, func() {}),
		peer.side(short, 0, tuning{concurrency: 16, batch: 1, buffer: 10_000}),
		peer.side(short, 0, tuning{concurrency: 2, batch: 100, buffer: 10_000}))
}

func (l *load) realtime(concurrency int, work func()) ratio.Side {
	return ratio.Side{Name: "Waybill", Run: func() (float64, error) {
		check := checker{stopwatch: l.stopwatch()}
		stop := l.trigger(consumer.Trigger{Concurrency: concurrency}, func(_ context.Context, d consumer.Delivery) error {
			check.handle(d.Value, work)
			return nil
		})
		err := check.wait()
		ns := ratio.Since(check.start, l.laps*keys)
		stop()
		return ns, errors.Join(err, check.result())
	}}
}

// trigger starts Realtime by key, in a new group.
func (l *load) trigger(t consumer.Trigger, handle consumer.Handler) (stop func()) {
	t.Order = consumer.PerKey
	return rig.Background(func(ctx context.Context) error { return l.consumer(rig.Name()).Realtime(ctx, t, handle) })
}

// A checker is a handler that wants each message once, and only after its key's previous one has ended.
type checker struct {
	*stopwatch
	last  [keys + 1]atomic.Int32
	wrong atomic.Int64
}

func (c *checker) handle(value []byte, work func()) {
	c.begin()
	key, seq := decode(value)
	if c.last[key].Load() != seq-1 {
		c.wrong.Add(1)
	}
	work()
	c.last[key].Store(seq)
	c.end(key, seq)
}

func (c *checker) result() error {
	if n := c.wrong.Load(); n > 0 {
		return fmt.Errorf("%d messages were repeated or out of order, or followed a lost one", n)
	}
	return nil
}
