package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	_ "github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/wasmtest"
	"github.com/waybill-go/waybill/wasm"
)

// maxOpen keeps a backlog on a slow machine from looking like a leak.
const maxOpen = 200

// A load is a shop that sends orders and awaits their confirmation, and a warehouse that answers.
type load struct {
	broker           broker.Broker
	orders, statuses *sender.Sender
	matcher          *wasm.Module
	hub              *await.Hub
	confirmed        atomic.Int64
	open             *semaphore.Weighted
}

func newLoad(ctx context.Context, url string) (*load, error) {
	module, err := wasmtest.Go("examples/confirmed")
	if err != nil {
		return nil, err
	}
	l := &load{open: semaphore.NewWeighted(maxOpen)}
	if l.matcher, err = wasm.LoadFile(ctx, module, wasm.Config{}); err != nil {
		return nil, err
	}
	if l.broker, err = broker.Open(ctx, url); err != nil {
		return nil, err
	}
	for topic, s := range map[string]**sender.Sender{"orders": &l.orders, "statuses": &l.statuses} {
		if err := broker.CreateTopic(ctx, l.broker, broker.Topic{Name: topic, Partitions: 6}); err != nil {
			return nil, err
		}
		if *s, err = sender.New(l.broker, sender.Config{Topic: topic, KeyXPath: "/*/@OrderNo"}); err != nil {
			return nil, err
		}
	}
	l.hub, err = await.Open(ctx, l.broker, await.Config{Topics: []string{"statuses"}, Key: await.ByXPath("/OrderStatus/@OrderNo", nil)})
	return l, err
}

// order sends until ctx ends. No order number comes twice, so anything kept per key shows as growth.
func (l *load) order(ctx context.Context, rate int) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	start := time.Now()
	for n := 0; wait.Sleep(ctx, 100*time.Millisecond) == nil; {
		for ; n < int(time.Since(start).Seconds()*float64(rate)) && ctx.Err() == nil; n++ {
			if err := l.place(ctx, "Y"+strconv.Itoa(n), fail); err != nil {
				fail(err)
			}
		}
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (l *load) place(ctx context.Context, orderNo string, fail func(error)) error {
	if err := l.open.Acquire(ctx, 1); err != nil {
		return err
	}
	_, err := l.hub.Register(await.Wait{
		Key: orderNo, Matcher: l.matcher, Args: orderNo, Deadline: time.Now().Add(time.Minute),
		Then: func(_ await.Reply, err error) {
			l.open.Release(1)
			if err != nil {
				fail(fmt.Errorf("order %s: %w", orderNo, err))
				return
			}
			l.confirmed.Add(1)
		},
	})
	if err != nil {
		return err
	}
	// A wait that nothing answers must leave nothing behind either.
	if _, err = l.hub.Register(await.Wait{Key: orderNo + "-return", Deadline: time.Now().Add(100 * time.Millisecond)}); err != nil {
		return err
	}
	return l.orders.SendAsync(ctx, sender.Message{Value: fmt.Appendf(nil, `<Order OrderNo=%q/>`, orderNo)}, nil)
}

// answer gives each order a status that doesn't match, and then one that does.
func (l *load) answer(ctx context.Context) error {
	c, err := consumer.Open(ctx, l.broker, consumer.Config{Topics: []string{"orders"}, Group: "warehouse"})
	if err != nil {
		return err
	}
	return c.Realtime(ctx, consumer.Trigger{Concurrency: 64, Order: consumer.PerKey}, func(ctx context.Context, d consumer.Delivery) error {
		const status = `<OrderStatus OrderNo=%q Status=%q ShipDate="2026-01-02"/>`
		_, err := l.statuses.SendBatch(ctx, []sender.Message{
			{Value: fmt.Appendf(nil, status, d.Key, "Received")},
			{Value: fmt.Appendf(nil, status, d.Key, "Confirmed")},
		})
		return err
	})
}

func (l *load) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return errors.Join(l.orders.Close(ctx), l.statuses.Close(ctx), l.hub.Close(ctx), l.matcher.Close(ctx), l.broker.Close(ctx))
}
