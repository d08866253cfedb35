package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/transforms"
)

// run opens the pipe and runs it, and says what it has done even if it fails.
func (c *pipeCmd) run(a *app, from, to broker.Broker, cfg pipe.Config) error {
	if err := c.requireSource(a, from); err != nil {
		return err
	}
	if err := c.createTopics(a, from, to); err != nil {
		return err
	}
	p, err := request(a.ctx, func(ctx context.Context) (*pipe.Pipe, error) { return pipe.Open(ctx, from, to, cfg) })
	if err != nil {
		return withPipeHint(err)
	}
	guarantee := "at-least-once"
	if p.ExactlyOnce() {
		guarantee = "exactly-once"
	}
	if c.Follow {
		a.log.Info("piping until interrupted", "group", c.Group, "to_topic", c.ToTopic, "delivery", guarantee)
	}
	stop := a.showProgress(func() int64 { return p.Stats().Read })
	notice := explainWait(a.log, p.Consumer().Health)
	err = c.move(a.ctx, p)
	notice.Stop()
	stop()
	if err == nil && !c.Follow {
		a.reportHeld(func(ctx context.Context) ([]consumer.PartitionLag, error) {
			return consumer.Lag(ctx, from, cfg.Consumer)
		})
	}
	err = errors.Join(withPipeHint(err), a.cleanUp(p.Close))
	stats := p.Stats()
	fmt.Fprintf(a.stderr, "messages: %d read, %d skipped, %d set aside; %d sent, %s\n", stats.Read, stats.Skipped, stats.SetAside, stats.Sent, guarantee)
	return err
}

// explainWait says why nothing happens, if the pipe has no partitions after longer than a group usually needs to form.
func explainWait(log *slog.Logger, health func() broker.Health) *time.Timer {
	return time.AfterFunc(5*time.Second, func() {
		if len(health().Partitions) == 0 {
			log.Info("waiting for the group to give this run partitions; a killed run keeps its own for session_timeout, by default 45 s on Kafka")
		}
	})
}

func (c *pipeCmd) move(ctx context.Context, p *pipe.Pipe) error {
	if c.Follow {
		return p.Run(ctx)
	}
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	return p.RunToEnd(ctx)
}

// requireSource keeps a mistyped name from looking like an empty topic. With --follow, the topic may come later.
func (c *pipeCmd) requireSource(a *app, from broker.Broker) error {
	switch {
	case c.Follow:
		return nil
	case c.Pattern == "":
		return a.requireTopics(from, c.Topic)
	}
	pattern, _ := fetcher.CompilePattern(c.Pattern) // sourceFlags has checked it
	topics, err := request(a.ctx, func(ctx context.Context) ([]string, error) {
		return discovery.Topics(ctx, from, broker.Subscription{Pattern: pattern})
	})
	if err == nil && len(topics) == 0 {
		return fmt.Errorf("%w: none matches %q", broker.ErrUnknownTopic, c.Pattern)
	}
	return err
}

func (c *pipeCmd) createTopics(a *app, from, to broker.Broker) error {
	if !c.Create {
		return nil
	}
	targets := append([]string{c.ToTopic}, c.AllowTopic...)
	// pipe.Open would refuse this only once the topic is made.
	if pattern, _ := fetcher.CompilePattern(c.Pattern); pattern != nil && from == to {
		if i := slices.IndexFunc(targets, pattern.MatchString); i >= 0 {
			return fmt.Errorf("--pattern matches %q, which would be both read and written", targets[i])
		}
	}
	for _, topic := range targets {
		if err := a.createTopic(to, topic, int(c.Partitions)); err != nil {
			return err
		}
	}
	if c.DeadLetterTopic == "" {
		return nil
	}
	return a.createTopic(from, c.DeadLetterTopic, int(c.Partitions))
}

// withPipeHint adds to err the flag that would avoid it.
func withPipeHint(err error) error {
	switch _, ofMessage := errors.AsType[*pipe.Error](err); {
	case errors.Is(err, transforms.ErrForbiddenTopic):
		return fmt.Errorf("%w\nTo let it, give --allow-topic", err)
	case errors.Is(err, broker.ErrUnknownTopic):
		return fmt.Errorf("%w (--create makes it)", err)
	case ofMessage:
		return fmt.Errorf("%w%s\nTo set such a message aside and go on, give --dead-letter-topic", err, limitHint(err))
	}
	return err
}
