package main

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/process"
)

// A target is a server or a client, which takes one fault at a time. Different targets' faults overlap.
type target struct {
	name string
	busy wait.Mutex
}

func newTarget(name string) target { return target{name, wait.NewMutex()} }

// A fault breaks a server, the database, some clients or the log. Its function returns once it has undone that.
type fault struct {
	name        string
	onNode      func(context.Context, *node, time.Duration) error
	onClient    func(context.Context, *clientProcess, time.Duration) error
	onDatabase  func(context.Context, *database, time.Duration) error
	onGroup     func(context.Context, *trial, time.Duration) error // it takes the members one by one itself
	onLog       *logFault
	membersOnly bool
	destination bool // onNode strikes the server that the bridges send to
	alone       bool // it strikes one client at a time
}

var (
	killBroker = &fault{name: "kill broker", onNode: func(ctx context.Context, n *node, length time.Duration) error {
		n.Kill()
		if err := wait.Sleep(ctx, length/4); err != nil { // starting takes time too
			return err
		}
		return n.Resume(ctx)
	}}
	killClient = &fault{name: "kill client", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		c.kill()
		return c.startAfter(ctx, length)
	}}
	pauseClient = &fault{name: "pause client", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return pause(ctx, c.process, length)
	}}
	rebalance = &fault{name: "rebalance", membersOnly: true, onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		c.stop(ctx)
		return c.startAfter(ctx, length)
	}}
	loseReplies = &fault{name: "lose replies", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return c.sendCommands(ctx, length/2, client.Withhold, client.Cut, client.Heal)
	}}
)

// processFaults break processes and connections, and leave the log whole.
var processFaults = []*fault{
	killBroker,
	{name: "pause broker", onNode: func(ctx context.Context, n *node, length time.Duration) error {
		return pause(ctx, n.Process(), length)
	}},
	killClient,
	pauseClient,
	rebalance,
	{name: "cut connections", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return c.sendCommands(ctx, length, client.Cut, client.Heal)
	}},
	{name: "delay replies", onClient: func(ctx context.Context, c *clientProcess, length time.Duration) error {
		return c.sendCommands(ctx, length, client.Withhold, client.Heal)
	}},
	loseReplies,
}

func pause(ctx context.Context, p *process.Process, length time.Duration) error {
	if err := p.Pause(); err != nil {
		return err
	}
	return errors.Join(wait.Sleep(ctx, length), p.Continue())
}
