package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/matchers"
)

// awaitCmd is "waybill await". It reads until a message passes all the filters, and prints that
// message.
type awaitCmd struct {
	sourceFlags
	serviceFlags
	resetFlag
	gapFlag
	bufferFlag
	wasmFlags
	filterFlags

	ReplaceMatcher bool          `help:"The filters are a new version of those that have moved --group: go on from where they stopped."`
	SkipErrors     bool          `help:"Pass over a message on which the matcher fails."`
	Timeout        time.Duration `placeholder:"D" help:"Give up if no match is stored within this time, as in 30s. Default: never."`
	PollTimeout    time.Duration `placeholder:"D" help:"How long one request waits at the end of the log. Default: 1s."`
	MaxIdleSleep   time.Duration `placeholder:"D" help:"The longest pause on a backend without a long poll. Default: 5s."`
}

func (c *awaitCmd) Run(a *app) error {
	filters, err := c.filters(a.log)
	switch {
	case err != nil:
		return usageError{err}
	case c.Wasm == "" && len(filters) == 0:
		return usage("say what to wait for: --wasm, --xpath, --json-path, --header or --key")
	case c.Wasm == "" && c.Args+c.SHA256 != "":
		return usage("--args and --sha256 need --wasm")
	case min(c.Timeout, c.PollTimeout, c.MaxIdleSleep) < 0:
		return usage("a duration is negative")
	}
	args, err := c.args()
	if err != nil {
		return err
	}
	dial, cfg, err := c.groupSettings(a, &c.sourceFlags)
	if err != nil {
		return err
	}
	if err := c.configure(&cfg); err != nil {
		return err
	}

	// The consumer opens before the module compiles, so that --reset latest misses no message
	// that arrives meanwhile. The time spent compiling doesn't count toward --timeout.
	began := time.Now()
	return a.withBroker(dial, func(b broker.Broker) error {
		return a.withConsumer(b, cfg, func(reader *consumer.Consumer) error {
			if c.Wasm != "" {
				compiling := time.Now()
				module, err := c.wasmFlags.load(a)
				if err != nil {
					return err
				}
				defer module.Close(a.ctx)
				filters, began = append(filters, module), began.Add(time.Since(compiling))
			}
			var deadline time.Time
			if c.Timeout > 0 {
				deadline = began.Add(c.Timeout)
			}
			return c.await(a, reader, deadline, matchers.All(filters...), args)
		})
	})
}

// configure applies the flags on top of the config group's settings.
func (c *awaitCmd) configure(cfg *consumer.Config) error {
	c.resetFlag.apply(cfg)
	cfg.AcceptGap, cfg.ReplaceMatcher = cfg.AcceptGap || c.AcceptGap, c.ReplaceMatcher
	cfg.MaxBufferedBytes = int(c.MaxBufferedBytes)
	// enable.auto.commit=false needs no other mode: await commits a match only after printing it.
	cfg.Commit, cfg.PollTimeout, cfg.MaxIdleSleep = consumer.Auto, cmp.Or(c.PollTimeout, cfg.PollTimeout), c.MaxIdleSleep
	return c.sourceFlags.apply(cfg)
}

const otherWaitHelp = `group %q belongs to a wait with other filters or --args, which may have passed over this one's message.
Leave out --group, or use another group. If these filters replace those, with the same --args, --replace-matcher goes on from where they stopped`

// await waits for the match, prints it, and only then commits it.
func (c *awaitCmd) await(a *app, reader *consumer.Consumer, deadline time.Time, matcher matchers.Matcher, args json.RawMessage) error {
	for {
		match, err := reader.AwaitUntil(a.ctx, deadline, matcher, args)
		switch failure, failed := errors.AsType[*matchers.Error](err); {
		case failed && c.SkipErrors:
			a.log.Warn("skipping a message", "error", failure)
			if err := reader.Skip(failure); err != nil {
				return err
			}
			continue
		case failed:
			return fmt.Errorf("%w (--skip-errors passes over it)", err)
		case errors.Is(err, consumer.ErrOtherWait):
			return fmt.Errorf(otherWaitHelp, c.Group)
		case errors.Is(err, context.DeadlineExceeded):
			return fmt.Errorf("no match in %v: %w", c.Timeout, err)
		case err != nil:
			return err
		}
		if err := a.printObject(func(line *jsonline.Encoder) {
			line.Message(&match.Message)
			line.Bytes("payload", match.Payload)
		}); err != nil {
			return err
		}
		if err := a.syncOutput(); err != nil {
			return err
		}
		return a.cleanUp(match.Commit)
	}
}
