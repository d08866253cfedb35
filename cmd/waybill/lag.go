package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

type lagCmd struct {
	sourceFlags
	Format string `enum:"table,jsonl" default:"table" placeholder:"table|jsonl" help:"Default: table."`
}

type lagLine struct {
	positionLine
	End  int64 `json:"end"`
	Lag  int64 `json:"lag"`
	Held int64 `json:"held"`
	Gone int64 `json:"gone"`
}

func (c *lagCmd) Run(a *app) error {
	dial, cfg, err := a.consumerSettings()
	if err != nil {
		return err
	}
	anyTopic := len(c.Topic) == 0 && c.Pattern == ""
	if anyTopic {
		c.Pattern = ".*"
	}
	c.Group = cmp.Or(c.Group, cfg.Group) // looking moves nothing, so the file's will do
	if err := c.apply(&cfg); err != nil || cfg.Group == "" {
		return cmp.Or(err, usage("give --group"))
	}
	return a.withBroker(dial, func(b broker.Broker) error {
		lags, err := answered(a.ctx, func(ctx context.Context) ([]consumer.PartitionLag, error) { return consumer.Lag(ctx, b, cfg) })
		if err != nil {
			return err
		}
		if anyTopic {
			read := map[string]bool{}
			for _, l := range lags {
				read[l.Partition.Topic] = read[l.Partition.Topic] || l.Committed != nil
			}
			if lags = slices.DeleteFunc(lags, func(l consumer.PartitionLag) bool { return !read[l.Partition.Topic] }); len(lags) == 0 {
				return fmt.Errorf("group %q has stored no offset: name a topic with --topic", cfg.Group)
			}
		}
		return c.print(a, lags)
	})
}

func (c *lagCmd) print(a *app, lags []consumer.PartitionLag) (err error) {
	if c.Format == "jsonl" {
		for _, l := range lags {
			err = cmp.Or(err, a.print(lagLine{positionLine{l.Partition.Topic, l.Partition.ID, l.Committed}, l.End, l.Lag, l.Held, l.Gone}))
		}
		return err
	}
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "TOPIC\tPARTITION\tCOMMITTED\tEND\tLAG\tHELD\tGONE")
	for _, l := range lags {
		committed := "-"
		if l.Committed != nil {
			committed = strconv.FormatInt(*l.Committed, 10)
		}
		fmt.Fprintf(w, "%s\t%d\t%s\t%d\t%d\t%d\t%d\n", cell(l.Partition.Topic), l.Partition.ID, committed, l.End, l.Lag, l.Held, l.Gone)
	}
	return w.Flush()
}
