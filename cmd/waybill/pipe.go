package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kong"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/matchers"
	"github.com/waybill-go/waybill/pipe"
	"github.com/waybill-go/waybill/schema"
)

// pipeCmd is "waybill pipe". It turns the flags into a pipe.Config. pipe_modules.go loads the modules,
// and pipe_run.go runs the pipe.
type pipeCmd struct {
	sourceFlags
	resetFlag
	gapFlag
	bufferFlag

	To              string          `placeholder:"URL" help:"The broker to send to. Default: the one that is read."`
	ToTopic         string          `placeholder:"T" help:"The topic to send to."`
	Hash            *broker.KeyHash `enum:"murmur2,crc32,fnv1a" placeholder:"murmur2|crc32|fnv1a" help:"Place keys as Java, librdkafka or Sarama does."`
	DeadLetterTopic string          `placeholder:"T" help:"Set a message that fails aside there, on the broker that is read. Default: stop with an error."`
	Attempts        uint16          `placeholder:"N" help:"The tries at a message on which the transform times out. Default: 3, and 15 with --dead-letter-topic."`
	Create          bool            `help:"Create the topics to send to, unless they exist."`
	Partitions      uint16          `placeholder:"N" help:"The partitions of a created topic. Default: the server's."`

	filterFlags
	pipeModuleFlags
	subjectFlags
	ToRegistry string `placeholder:"URL" help:"The schema registry to send with. Default: the one that is read."`

	Follow          bool          `xor:"end" help:"Go on until interrupted. Default: stop at the end of the log."`
	Timeout         time.Duration `xor:"end" placeholder:"D" help:"Give up if the end of the log isn't reached within this time. Default: never."`
	TransactionalID string        `xor:"transactions" name:"transactional-id" placeholder:"ID" help:"This replica's own name, the same after a restart. Default: the group, and a random ending."`
	AtLeastOnce     bool          `xor:"transactions" help:"Do without transactions, on a cluster that doesn't allow them."`
}

// Validate is called by kong. It refuses an empty value, as of a shell variable that isn't set. Taken for
// a flag that isn't given, that would send messages unchanged or to the wrong broker.
func (c *pipeCmd) Validate(line *kong.Context) error {
	if c.Key != nil && *c.Key == "" { // the group would skip every message
		return errors.New(`--key is empty; to match the empty key, write --key '""'`)
	}
	for _, part := range line.Path {
		if part.Flag != nil && line.FlagValue(part.Flag) == "" {
			return fmt.Errorf("--%s is empty", part.Flag.Name)
		}
	}
	return nil
}

func (c *pipeCmd) Run(a *app) error {
	if err := c.check(); err != nil {
		return err
	}
	filters, err := c.filters(a.log)
	if err != nil {
		return usageError{err}
	}
	dialSource, cfg, err := c.config(a)
	if err != nil {
		return err
	}
	dialTarget, err := c.target(a, &cfg)
	if err != nil {
		return err
	}
	malformed := c.countMalformed(filters)
	defer malformed.report(a.log)
	if len(filters) > 0 {
		cfg.Matcher = matchers.All(filters...)
	}
	return c.withModules(a, &cfg, func() error {
		return a.withBroker(dialSource, func(from broker.Broker) error {
			if dialTarget == nil {
				return c.run(a, from, from, cfg)
			}
			return a.withBroker(dialTarget, func(to broker.Broker) error { return c.run(a, from, to, cfg) })
		})
	})
}

func (c *pipeCmd) check() error {
	switch {
	case c.Group == "":
		return usage("give --group, which remembers how far the pipe has got")
	case c.ToTopic == "":
		return usage("give --to-topic")
	case c.Partitions != 0 && !c.Create:
		return usage("--partitions needs --create")
	case c.Timeout < 0:
		return usage("--timeout is negative")
	}
	if _, err := broker.ParseURL(c.To); err != nil && c.To != "" {
		return usage("--to takes a broker's URL, and --to-topic a topic: %w", err)
	}
	return c.pipeModuleFlags.check()
}

// config returns the source, and the settings without the target's and the modules.
func (c *pipeCmd) config(a *app) (dialer, pipe.Config, error) {
	cfg := pipe.Config{
		Consumer: consumer.Config{AcceptGap: c.AcceptGap, MaxBufferedBytes: int(c.MaxBufferedBytes)},
		Topic:    c.ToTopic, OtherTopics: c.AllowTopic,
		DeadLetterTopic: c.DeadLetterTopic, Retry: consumer.Retry{Attempts: int(c.Attempts)},
		TransactionalID: c.TransactionalID, AtLeastOnce: c.AtLeastOnce,
	}
	dial, ofFile, err := a.groupSettings(c.Group)
	if err != nil {
		return nil, cfg, err
	}
	// Many services' files have this line, and a copy that followed it would silently lack messages.
	if ofFile.Reset == consumer.Latest && c.Reset == nil {
		a.log.Warn("the file's auto.offset.reset is not used: only --reset latest makes a new group start at the end")
	}
	cfg.Consumer.Registry = ofFile.Registry
	c.resetFlag.apply(&cfg.Consumer)
	return dial, cfg, c.sourceFlags.apply(&cfg.Consumer)
}

// target sets the hash and the encoders in cfg, and returns the dialer to send with. That is nil if the source's connection serves.
func (c *pipeCmd) target(a *app, cfg *pipe.Config) (dial dialer, err error) {
	switch {
	case c.To != "":
		dial = func(ctx context.Context) (broker.Broker, error) { return broker.Open(ctx, c.To) }
	case a.Properties != "": // a file has separate settings for sending
		dialProducer, producer, err := a.producerSettings()
		if err != nil {
			return nil, err
		}
		dial, cfg.Hash = dialProducer, producer.Sender.Hash
		cfg.Encoder, cfg.KeyEncoder = producer.Sender.Encoder, producer.Sender.KeyEncoder
	}
	cfg.Hash = *cmp.Or(c.Hash, &cfg.Hash)
	return dial, c.setEncoders(a, cfg)
}

// setEncoders leaves a copy's bytes alone, unless a flag or the file names a schema.
func (c *pipeCmd) setEncoders(a *app, cfg *pipe.Config) (err error) {
	registry, _ := cfg.Consumer.Registry.(*schema.Registry)
	if c.ToRegistry != "" {
		if registry, err = schema.Open(schema.Config{URL: c.ToRegistry}); err != nil {
			return usage("--to-registry: %w", err)
		}
	}
	if err := c.subjectFlags.apply(a, registry, c.ToRegistry != "", &cfg.Encoder, &cfg.KeyEncoder); err != nil {
		return err
	}
	if registry != nil && c.Transform != "" && cfg.Encoder == nil && !c.NoSubject {
		return usage("say how the transform's outputs are stored: --subject S or --subject-strategy topic encodes them, and --no-subject doesn't")
	}
	return nil
}
