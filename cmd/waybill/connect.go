package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	_ "github.com/waybill-go/waybill/iggy" // iggy:// and iggy+http://
	"github.com/waybill-go/waybill/internal/discovery"
	"github.com/waybill-go/waybill/internal/wait"
	_ "github.com/waybill-go/waybill/kafka/kerberos" // sasl=gssapi
	_ "github.com/waybill-go/waybill/kafka/mskiam"   // sasl=aws-msk-iam
)

const (
	// requestTimeout bounds connecting, and requests that have no time-out of their own.
	requestTimeout = 30 * time.Second
	// cleanUpTimeout is how long a commit or a Close may go on after an interrupt.
	cleanUpTimeout = 5 * time.Second
)

// A dialer connects to a broker.
type dialer func(context.Context) (broker.Broker, error)

// retryBriefly dials again for up to two seconds, for a server that is just starting, as after
// "waybill dev &".
func (dial dialer) retryBriefly(ctx context.Context) (broker.Broker, error) {
	for start := time.Now(); ; {
		b, err := dial(ctx)
		if !errors.Is(err, broker.ErrUnavailable) || time.Since(start) > 2*time.Second || wait.Sleep(ctx, 100*time.Millisecond) != nil {
			return b, err
		}
	}
}

// withBroker connects, and closes the connection after use.
func (a *app) withBroker(dial dialer, use func(broker.Broker) error) error {
	b, err := request(a.ctx, dial.retryBriefly)
	if err != nil {
		return err
	}
	if err := use(b); err != nil {
		cancelled, cancel := context.WithCancel(a.ctx)
		cancel()
		_ = b.Close(cancelled) // don't wait: err already reports what is unfinished
		return err
	}
	return a.cleanUp(b.Close)
}

// request runs a call that a working broker answers at once. If no answer comes within requestTimeout,
// the error is broker.ErrUnavailable, so the exit code is that of an error and not of a time-out.
func request[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result, err := call(ctx)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, broker.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return result, err
}

// cleanUp runs a step that should finish even after an interrupt, such as a commit or a Close.
func (a *app) cleanUp(step func(context.Context) error) error {
	ctx, cancel := wait.Outlast(a.ctx, cleanUpTimeout)
	defer cancel()
	_, err := request(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, step(ctx) })
	return err
}

// withConsumer opens a consumer, and closes it after use.
func (a *app) withConsumer(b broker.Broker, cfg consumer.Config, use func(*consumer.Consumer) error) error {
	c, err := request(a.ctx, func(ctx context.Context) (*consumer.Consumer, error) {
		if cfg.From != nil {
			return consumer.Open(a.ctx, b, cfg) // no time-out: --last reads the log to count messages
		}
		return consumer.Open(ctx, b, cfg)
	})
	if err != nil {
		return err
	}
	return errors.Join(use(c), a.cleanUp(c.Close))
}

// requireTopics returns an error if a topic doesn't exist, so that a mistyped name doesn't look like
// an empty topic.
func (a *app) requireTopics(b broker.Broker, topics []string) error {
	for _, topic := range topics {
		_, err := request(a.ctx, func(ctx context.Context) (any, error) { return discovery.Require(ctx, b, topic) })
		if err != nil {
			return err
		}
	}
	return nil
}

// createTopic creates a topic unless it exists. With 0 partitions it gets the server's default.
func (a *app) createTopic(b broker.Broker, name string, partitions int) error {
	_, err := request(a.ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, broker.CreateTopic(ctx, b, broker.Topic{Name: name, Partitions: partitions})
	})
	return err
}
