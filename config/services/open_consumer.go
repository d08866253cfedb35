package services

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
)

// A Consumer is a declared consumer with its broker. It has joined no group until Open is called.
type Consumer struct {
	// Config is what Open opens, and what a pipe takes as its Consumer.
	Config consumer.Config
	// Trigger is for Realtime and Interval. An inbox or a pipe takes its Matcher, and
	// whichever other fields its own settings have.
	Trigger consumer.Trigger

	declared connection
	broker   *lazyBroker
}

// Open joins the group. While the cluster is down it keeps trying, until ctx ends, so call it in the
// goroutine that will read. Close the result before the [Clients]: a trigger or an inbox does that itself.
func (c *Consumer) Open(ctx context.Context) (opened *consumer.Consumer, err error) {
	err = c.throughOutage(ctx, func() (err error) {
		if _, err := c.broker.connect(ctx); err != nil {
			return err
		}
		opened, err = consumer.Open(ctx, c.broker, c.Config)
		return err
	})
	return opened, err
}

// Broker returns the connection, for a pipe or a hub. Those fail to open while the cluster is
// down, so it waits until the cluster has been reached, or ctx ends. [Clients.Close] closes it.
func (c *Consumer) Broker(ctx context.Context) (broker.Broker, error) {
	err := c.throughOutage(ctx, func() error {
		_, err := c.broker.connect(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.broker, nil
}

// maxOutagePause is the longest time between two attempts of a Consumer.
const maxOutagePause = 5 * time.Second

// throughOutage repeats step while it fails with an outage.
func (c *Consumer) throughOutage(ctx context.Context, step func() error) error {
	for attempt := 0; ; attempt++ {
		err := step()
		if !isOutage(err) || ctx.Err() != nil {
			return c.declared.wrap(err)
		}
		cmp.Or(c.Config.Logger, slog.Default()).Warn("consumer waits for its cluster", "service", c.declared.name, "error", err)
		if ended := wait.Sleep(ctx, wait.Backoff(dialPause, attempt, maxOutagePause)); ended != nil {
			return c.declared.wrap(fmt.Errorf("%w: %w", ended, err))
		}
	}
}

func (c *Consumer) connect(ctx context.Context) error {
	_, err := c.broker.connect(ctx)
	return c.declared.unlessOutage(err, c.Config.Logger)
}
