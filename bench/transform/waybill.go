package main

import (
	"context"
	"errors"

	"github.com/waybill-go/waybill/bench/internal/guests"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/transforms"
)

func guestPipe(b broker.Broker) mover {
	return mover{name: "Waybill, Rust guest", changes: true, transactional: true, start: func(r route) (stop func()) {
		module := rig.Must(guests.Stamper(ctx))
		stopPipe := startPipe(b, r, module)
		return func() {
			stopPipe()
			rig.OK(module.Close(ctx))
		}
	}}
}

func functionPipe(b broker.Broker) mover {
	transform := transforms.Func(func(_ context.Context, m *broker.Message) ([]transforms.Output, error) {
		output := transforms.Copy(m)
		output.Value = stamp(m.Value)
		return []transforms.Output{output}, nil
	})
	return mover{name: "Waybill, Go function", changes: true, transactional: true, start: func(r route) (stop func()) {
		return startPipe(b, r, transform)
	}}
}

func copyPipe(b broker.Broker) mover {
	return mover{name: "Waybill, no transform", transactional: true, start: func(r route) (stop func()) { return startPipe(b, r, nil) }}
}

// startPipe uses the default settings, and so every limit.
func startPipe(b broker.Broker, r route, transform transforms.Transform) (stop func()) {
	p := rig.Must(pipe.Open(ctx, b, b, pipe.Config{
		Consumer: consumer.Config{Topics: []string{r.from}, Group: r.group}, Transform: transform, Topic: r.to,
	}))
	if !p.ExactlyOnce() {
		rig.OK(errors.New("the pipe isn't exactly-once"))
	}
	return rig.Background(func(running context.Context) error { return errors.Join(p.Run(running), p.Close(ctx)) })
}
