package main

import (
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/fetcher"
	"github.com/waybill-go/waybill/table"
)

// consumeCmd is "waybill consume". consume_run.go has its loop, and consume_output.go opens its
// output.
type consumeCmd struct {
	sourceFlags
	serviceFlags
	resetFlag
	startFlags
	gapFlag
	bufferFlag
	Max       *int                 `placeholder:"N" help:"Stop after this many messages; 0 is no limit. Default: 10, and no limit with --from, --last or --follow."`
	Timeout   time.Duration        `default:"5s" placeholder:"D" help:"How long to wait for a message; 0 returns what is there. Default: 5s."`
	Commit    *consumer.CommitMode `enum:"auto,manual,none" placeholder:"auto|manual|none" help:"auto commits once the output is written, and manual leaves that to waybill commit. Default: auto."`
	Partition *int32               `placeholder:"N" help:"Read only this partition, without joining the group."`
	Follow    bool                 `help:"Go on until interrupted."`
	Format    *table.Format        `enum:"table,csv,jsonl" placeholder:"table|csv|jsonl" help:"Default: table, and with --out csv for a .csv file, else jsonl."`
	Out       string               `placeholder:"FILE" help:"Append to this file, not to standard output. With --commit manual, its earlier rows move to FILE.old."`
}

func (c *consumeCmd) Run(a *app) error {
	dial, cfg, err := c.groupSettings(a, &c.sourceFlags)
	if err != nil {
		return err
	}
	r := &consumeRun{app: a, cmd: c}
	if err := r.configure(&cfg); err != nil {
		return err
	}
	return a.withBroker(dial, func(b broker.Broker) (err error) {
		if !c.Follow {
			if err := a.requireTopics(b, cfg.Topics); err != nil {
				return err
			}
		}
		if err := c.checkOffset(a, b, c.subscription()); err != nil {
			return err
		}
		closeOutput, err := r.openOutput(b)
		if err != nil {
			return err
		}
		return errors.Join(a.withConsumer(b, cfg, r.run), closeOutput())
	})
}

// subscription returns the topics or partitions that the flags select. The pattern must have been
// checked.
func (c *consumeCmd) subscription() (sub broker.Subscription) {
	if c.Partition == nil {
		sub.Topics = c.Topic
		sub.Pattern, _ = fetcher.CompilePattern(c.Pattern)
		return sub
	}
	for _, topic := range c.Topic {
		sub.Partitions = append(sub.Partitions, broker.Partition{Topic: topic, ID: *c.Partition})
	}
	return sub
}

func (c *consumeCmd) toStdout() bool { return c.Out == "" || c.Out == "-" }
