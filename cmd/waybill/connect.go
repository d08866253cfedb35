package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/consumer"
	_ "github.com/waybill-go/waybill/iggy" // iggy:// and iggy+http://
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
)

const (
	defaultBroker = "kafka://127.0.0.1:9092"
	// answerTimeout bounds connecting, and requests that have no time-out of their own.
	answerTimeout = 30 * time.Second
	// tidyTimeout is what commits and closing get after an interrupt.
	tidyTimeout = 5 * time.Second
)

type globals struct {
	Broker      string `placeholder:"URL" help:"The broker. Default: $WAYBILL_BROKER, then kafka://127.0.0.1:9092."`
	Properties  string `placeholder:"FILE" help:"Take the settings from a Java or librdkafka properties file, and the broker if it names one."`
	ConfigGroup string `placeholder:"ID" help:"The config group in --properties. Default: global."`
	Debug       bool   `help:"Log details, such as each message's key and partition."`
}

func (g globals) url() string { return cmp.Or(g.Broker, os.Getenv("WAYBILL_BROKER"), defaultBroker) }

func (g globals) urlSource() string {
	switch {
	case g.Broker != "":
		return "--broker"
	case os.Getenv("WAYBILL_BROKER") != "":
		return "$WAYBILL_BROKER"
	}
	return "default"
}

// properties returns nil without --properties.
func (g globals) properties() (*config.Properties, error) {
	if g.Properties == "" {
		return nil, nil
	}
	return config.Load(g.Properties)
}

// A clientFile is --properties with the address that it may lack.
type clientFile struct {
	*config.Properties
	address []config.Override
	kafkago bool
}

// clientFile returns nil without --properties.
func (g globals) clientFile() (*clientFile, error) {
	properties, err := g.properties()
	switch {
	case properties == nil:
		return nil, err
	case len(properties.Groups()) == 0:
		return nil, fmt.Errorf("%s has no config group and no key of a Kafka client, such as bootstrap.servers or security.protocol", g.Properties)
	case !properties.NeedsBroker() && g.Broker != "":
		// Mixing them would send one cluster's credentials to another.
		return nil, usage("--broker and --properties both name a broker: give one, or a file without config groups and bootstrap.servers")
	case !properties.NeedsBroker():
		return &clientFile{Properties: properties}, nil
	case g.urlSource() == "default":
		return nil, usage("%s has no bootstrap.servers: give --broker kafka://HOST:PORT, or set $WAYBILL_BROKER", g.Properties)
	}
	u, err := broker.ParseURL(g.url())
	if err != nil {
		return nil, err
	}
	if u.Scheme != "kafka" && u.Scheme != "kafkago" || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" {
		return nil, usage("with --properties, %s gives only the address, as kafka://HOST:PORT: put its other settings in the file", g.urlSource())
	}
	return &clientFile{properties, []config.Override{{Key: "bootstrap.servers", Value: u.Host, File: g.urlSource()}}, u.Scheme == "kafkago"}, nil
}

func (f *clientFile) dialer(cfg kafka.Config) dialer {
	if f.kafkago {
		return func(ctx context.Context) (broker.Broker, error) {
			return kafkago.Open(ctx, kafkago.Config{Config: cfg})
		}
	}
	return func(ctx context.Context) (broker.Broker, error) { return kafka.Open(ctx, cfg) }
}

// A dialer connects to a broker.
type dialer func(context.Context) (broker.Broker, error)

// patiently waits a moment for a server that is just starting, as after "waybill dev &".
func (dial dialer) patiently(ctx context.Context) (broker.Broker, error) {
	for start := time.Now(); ; {
		b, err := dial(ctx)
		if !errors.Is(err, broker.ErrUnavailable) || time.Since(start) > 2*time.Second || wait.Sleep(ctx, 100*time.Millisecond) != nil {
			return b, err
		}
	}
}

func (a *app) dialURL(ctx context.Context) (broker.Broker, error) { return broker.Open(ctx, a.url()) }

// producerSettings returns the config group's settings for sending, which are empty with a URL.
func (a *app) producerSettings() (dialer, *config.Producer, error) {
	file, err := a.clientFile()
	if file == nil {
		return a.dialURL, new(config.Producer), err
	}
	p, err := file.Producer(a.ConfigGroup, file.address...)
	if err != nil {
		return nil, nil, err
	}
	return file.dialer(p.Kafka), p, nil
}

// consumerSettings returns the config group's settings for reading, which are empty with a URL.
func (a *app) consumerSettings() (dialer, consumer.Config, error) {
	file, err := a.clientFile()
	if file == nil {
		return a.dialURL, consumer.Config{}, err
	}
	c, err := file.Consumer(a.ConfigGroup, file.address...)
	if err != nil {
		return nil, consumer.Config{}, err
	}
	return file.dialer(c.Kafka), c.Consumer, nil
}

// readerSettings is consumerSettings for a command that moves a group. The file's group
// is some service's, which would lose the messages, so only the flag's counts.
func (a *app) readerSettings(group string) (dialer, consumer.Config, error) {
	dial, cfg, err := a.consumerSettings()
	if cfg.Group != "" && group == "" {
		a.log.Warn("the file's group.id is not used: only --group moves a group", "group.id", cfg.Group)
	}
	cfg.Group = group
	return dial, cfg, err
}

// withBroker connects, and closes the connection after use.
func (a *app) withBroker(dial dialer, use func(broker.Broker) error) error {
	b, err := answered(a.ctx, dial.patiently)
	if err != nil {
		return err
	}
	if err := use(b); err != nil {
		now, cancel := context.WithCancel(a.ctx)
		cancel()
		_ = b.Close(now) // err has told of whatever is left
		return err
	}
	return a.tidy(b.Close)
}

// answered runs a request that a working broker answers at once, so silence is an outage and no time-out.
func answered[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	result, err := request(ctx)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, broker.ErrUnavailable) {
		err = fmt.Errorf("%w: %w", broker.ErrUnavailable, err)
	}
	return result, err
}

// tidy runs a step that should finish even after an interrupt or a time-out.
func (a *app) tidy(step func(context.Context) error) error {
	late, cancel := wait.Outlast(a.ctx, tidyTimeout)
	defer cancel()
	_, err := answered(late, func(ctx context.Context) (struct{}, error) { return struct{}{}, step(ctx) })
	return err
}

// withConsumer opens a consumer, and closes it after use.
func (a *app) withConsumer(b broker.Broker, cfg consumer.Config, use func(*consumer.Consumer) error) error {
	c, err := answered(a.ctx, func(prompt context.Context) (*consumer.Consumer, error) {
		if cfg.From != nil {
			return consumer.Open(a.ctx, b, cfg) // --last reads the log to count, for as long as that takes
		}
		return consumer.Open(prompt, b, cfg)
	})
	if err != nil {
		return err
	}
	return errors.Join(use(c), a.tidy(c.Close))
}
