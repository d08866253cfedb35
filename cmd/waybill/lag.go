package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// lagCmd is "waybill lag". It prints a group's committed offset and lag for each partition.
type lagCmd struct {
	sourceFlags
	serviceFlags
	formatFlag
}

// A lagLine is one line of --format jsonl.
type lagLine struct {
	positionLine
	End  int64 `json:"end"`
	Lag  int64 `json:"lag"`
	Held int64 `json:"held"`
	Gone int64 `json:"gone"`
}

func (c *lagCmd) Run(a *app) error {
	dial, cfg, err := c.consumerSettings(a, &c.sourceFlags)
	if err != nil {
		return err
	}
	anyTopic := len(c.Topic) == 0 && c.Pattern == ""
	if anyTopic {
		c.Pattern = ".*"
	}
	c.Group = cmp.Or(c.Group, cfg.Group) // lag commits nothing, so the file's group.id is safe to use
	if err := c.apply(&cfg); err != nil {
		return err
	}
	if cfg.Group == "" {
		return usage("give --group")
	}
	return a.withBroker(dial, func(b broker.Broker) error {
		lags, err := request(a.ctx, func(ctx context.Context) ([]consumer.PartitionLag, error) { return consumer.Lag(ctx, b, cfg) })
		if err != nil {
			return err
		}
		if anyTopic { // keep only the topics in which the group has committed
			read := map[string]bool{}
			for _, l := range lags {
				read[l.Partition.Topic] = read[l.Partition.Topic] || l.Committed != nil
			}
			lags = slices.DeleteFunc(lags, func(l consumer.PartitionLag) bool { return !read[l.Partition.Topic] })
			if len(lags) == 0 {
				return fmt.Errorf("group %q has stored no offset: name a topic with --topic", cfg.Group)
			}
		}
		return c.print(a, lags)
	})
}

func (c *lagCmd) print(a *app, lags []consumer.PartitionLag) (err error) {
	if c.Format == "jsonl" {
		for _, l := range lags {
			err = cmp.Or(err, a.printJSON(lagLine{positionLine{l.Partition.Topic, l.Partition.ID, l.Committed}, l.End, l.Lag, l.Held, l.Gone}))
		}
		return err
	}
	rows := [][]any{{"TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "HELD", "GONE"}}
	for _, l := range lags {
		var committed any = "-"
		if l.Committed != nil {
			committed = *l.Committed
		}
		rows = append(rows, []any{l.Partition.Topic, l.Partition.ID, committed, l.End, l.Lag, l.Held, l.Gone})
	}
	return a.printTable(rows)
}
