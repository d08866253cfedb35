package client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/test/chaos/history"
)

func (c *client) consumerConfig(cfg consumer.Config) consumer.Config {
	cfg.Topics, cfg.Batch.MaxMessages, cfg.AcceptGap, cfg.Logger = []string{c.Orders}, c.Batch, c.acceptGap, c.logger
	if c.Group != "" {
		cfg.Group = GroupID(c.Orders, c.Group)
	}
	// Frequent commits give a wrong one more chances to show.
	cfg.CommitInterval, cfg.MaxIdleSleep = cmp.Or(cfg.CommitInterval, 2*tick), 2*tick
	return cfg
}

func (c *client) openConsumer(ctx context.Context, cfg consumer.Config) (*consumer.Consumer, error) {
	cfg = c.consumerConfig(cfg)
	orders, err := Retry(ctx, func(ctx context.Context) (*consumer.Consumer, error) { return consumer.Open(ctx, c.source(), cfg) })
	if err == nil {
		c.Record(history.Event{Kind: history.Opened})
	}
	return orders, err
}

func (c *client) finish(messages ...broker.Message) {
	if entries := history.Entries(messages...); len(entries) > 0 {
		c.Record(history.Event{Kind: history.Finished, Group: c.Group, Messages: entries})
	}
	c.pauseIfSlow()
}

// pauseIfSlow holds a slow client up.
func (c *client) pauseIfSlow() {
	for i := 0; i < 10 && c.slow.Load(); i++ {
		time.Sleep(tick)
	}
}

// sleepSometimes now and then takes longer than a commit does, so that one that is too early is seen.
func sleepSometimes(ctx context.Context, oneIn int) error {
	if rand.IntN(oneIn) > 0 {
		return nil
	}
	return wait.Sleep(ctx, rand.N(8*tick))
}

func (c *client) trigger(ctx context.Context) error {
	orders, err := c.openConsumer(ctx, consumer.Config{})
	if err != nil {
		return err
	}
	t := consumer.Trigger{Concurrency: 8}
	if c.Role == PerKey {
		t.Order = consumer.PerKey
	}
	var failed sync.Map // by place, so that no message runs out of attempts
	return orders.Realtime(ctx, t, func(ctx context.Context, d consumer.Delivery) error {
		if rand.IntN(5000) == 0 {
			if _, before := failed.LoadOrStore(d.Place(), true); !before {
				return errors.New("failed on purpose")
			}
		}
		if err := sleepSometimes(ctx, 2000); err != nil {
			return err
		}
		c.finish(d.Message)
		return nil
	})
}

// eachBatch opens a consumer, and calls handle with each batch that has messages.
func (c *client) eachBatch(ctx context.Context, cfg consumer.Config, handle func(*consumer.Batch) error) error {
	orders, err := c.openConsumer(ctx, cfg)
	if err != nil {
		return err
	}
	defer closeAndLog(orders)
	for err == nil && ctx.Err() == nil {
		var batch *consumer.Batch
		batch, err = orders.Poll(ctx)
		if err == nil && len(batch.Messages) > 0 {
			err = handle(batch)
		}
		if !errors.Is(err, broker.ErrOutcomeUnknown) {
			err = ignoreTransient(err)
		}
	}
	return err
}

func (c *client) poll(ctx context.Context) error {
	mode := consumer.Auto
	if c.Role == ManualPoll {
		mode = consumer.Manual
	}
	return c.eachBatch(ctx, consumer.Config{Commit: mode}, func(batch *consumer.Batch) error {
		middle := len(batch.Messages) / 2
		c.finish(batch.Messages[:middle+1]...)
		if mode == consumer.Manual {
			if err := ignoreTransient(batch.Store(batch.Messages[middle])); err != nil {
				return err
			}
		}
		if err := sleepSometimes(ctx, 20); err != nil {
			return err
		}
		c.finish(batch.Messages[middle+1:]...)
		if mode == consumer.Manual {
			return batch.Commit(ctx)
		}
		return nil
	})
}

func (c *client) follow(ctx context.Context) error {
	return c.eachBatch(ctx, consumer.Config{From: consumer.FromLast(1000)}, func(batch *consumer.Batch) error {
		c.Record(history.Event{Kind: history.Read, Messages: history.Entries(batch.Messages...)})
		c.pauseIfSlow()
		if len(batch.Messages) == c.Batch {
			return nil
		}
		return wait.Sleep(ctx, tick)
	})
}

func (c *client) awaitRush(ctx context.Context) error {
	rush, err := matchers.XPathValue("/Order/@Rush", nil, "true")
	if err != nil {
		return err
	}
	orders, err := c.openConsumer(ctx, consumer.Config{})
	if err != nil {
		return err
	}
	defer closeAndLog(orders)
	for {
		match, err := orders.Await(ctx, rush, nil)
		if err == nil {
			err = sleepSometimes(ctx, 100)
		}
		if err != nil {
			return err
		}
		c.finish(match.Message)
		if err := ignoreTransient(match.Commit(ctx)); err != nil {
			return err
		}
	}
}
