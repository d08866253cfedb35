package wasmtest_test

import (
	"bytes"
	"context"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/backends"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
	"github.com/waybill-go/waybill/wasm"
)

func TestABusyTriggerGoesOnWhileItsModuleIsSwapped(t *testing.T) {
	const rounds, perRound = 20, 500
	ctx, b := expect.Context(t), backends.Broker(t)
	topic := testbed.Topic(t, b, 1)
	load := func() *wasm.Module {
		return expect.Must(wasm.LoadFile(ctx, "../../wasm/testdata/status.wasm", wasm.Config{Timeout: time.Minute}))(t)
	}
	matcher := testbed.Closing(t, wasm.NewSwappable(load()))
	c := expect.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{topic}, MaxIdleSleep: 10 * time.Millisecond}))(t)
	running, stop := context.WithCancel(ctx)
	defer stop()
	var next int64
	ended := expect.Go(func() error {
		return c.Realtime(running, consumer.Trigger{Matcher: matcher, Args: "PAID"}, func(_ context.Context, d consumer.Delivery) error {
			if d.Offset != next {
				t.Errorf("got offset %d, want %d", d.Offset, next)
			}
			next = d.Offset + 1
			if next == rounds*perRound {
				stop()
			}
			return nil
		})
	})

	impatient, cancel := context.WithCancel(ctx)
	cancel()
	for round := range rounds {
		module := load()
		testbed.PutValues(t, b, topic, 0, slices.Repeat([]string{`<Order Status="PAID"/>`}, perRound)...)
		expect.OK(t, matcher.Swap([]context.Context{ctx, impatient}[round%2], module))
	}
	expect.OK(t, expect.Receive(t, ended))
	expect.Equal(t, next, rounds*perRound)
}

func TestAGroupsWaitGoesOnAfterASwap(t *testing.T) {
	t.Parallel()
	ctx, b := expect.Context(t), backends.Broker(t)
	topic, first := testbed.Topic(t, b, 1), expect.Must(os.ReadFile("../../wasm/testdata/status.wasm"))(t)
	load := func(module []byte) *wasm.Module {
		return expect.Must(wasm.Load(ctx, module, wasm.Config{Timeout: time.Minute}))(t)
	}
	matcher := testbed.Closing(t, wasm.NewSwappable(load(first)))
	testbed.PutValues(t, b, topic, 0, `<Order Status="OPEN"/>`, `<Order Status="PAID"/>`, `<Order Status="PAID"/>`, `<Order Stage2="PAID"/>`)
	c := testbed.Closing(t, expect.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{topic}, Group: testbed.Name()}))(t))

	expect.Equal(t, expect.Must(c.Await(ctx, matcher, "PAID"))(t).Offset, 1)
	expect.OK(t, matcher.Swap(ctx, load(bytes.Replace(first, []byte("@Status"), []byte("@Stage2"), 1))))
	expect.Equal(t, expect.Must(c.Await(ctx, matcher, "PAID"))(t).Offset, 3)
}
