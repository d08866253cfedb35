package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// bound is the default of MaxBufferedBytes.
const bound = 64 << 20

var errFailing = errors.New("this order fails")

// measureStuck sends ten times the bound past a key whose handler fails. With a small share,
// the key's messages would fit, but not the fetches that they came in. With a large one, neither would.
func measureStuck(b broker.Broker) {
	const size = 2048
	for _, hotEvery := range []int{19, 1} {
		work := fmt.Sprintf("Stuck key with %d%% of 640 MiB: peak live heap", 100/(hotEvery+1))
		if !ratio.Wanted(work) {
			continue
		}
		others := 10 * bound / size * hotEvery / (hotEvery + 1)
		l := newLoad(b, shape{size: size, hotEvery: hotEvery}, 1+others/keys)
		ratio.AtMost(work, float64(rig.Must(l.peakWhileStuck()))/(1<<20), bound>>20, "MiB")
		l.remove()
	}
}

// peakWhileStuck watches the heap until nothing more is handled. It then lets the key
// succeed, and checks that every message comes, in order.
func (l *load) peakWhileStuck() (peak int64, err error) {
	var (
		check   = checker{stopwatch: l.stopwatch()}
		handled atomic.Int64
		mended  atomic.Bool
	)
	// The peak is the whole heap's. Pools keep the sender's buffers through one collection.
	runtime.GC()
	runtime.GC()
	retry := consumer.Retry{Attempts: math.MaxInt32, MaxBackoff: 100 * time.Millisecond}
	stop := l.trigger(consumer.Trigger{Concurrency: 16, Retry: retry}, func(_ context.Context, d consumer.Delivery) error {
		check.begin()
		if key, _ := decode(d.Value); key == hotKey && !mended.Load() {
			return errFailing
		}
		check.handle(d.Value, func() {})
		handled.Add(1)
		return nil
	})
	deadline := time.Now().Add(rig.Patience)
	for seen, moved := int64(0), deadline; time.Since(moved) < 2*time.Second; time.Sleep(10 * time.Millisecond) {
		peak = max(peak, liveHeap())
		if now := handled.Load(); now > seen {
			seen, moved = now, time.Now()
		}
	}
	mended.Store(true)
	all := int64(l.laps*keys + l.hot)
	for handled.Load() < all && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	stop()
	if handled.Load() != all {
		return 0, fmt.Errorf("handled %d of %d messages", handled.Load(), all)
	}
	return peak, check.result()
}

func liveHeap() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
