package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/table"
)

// commitCmd is "waybill commit". It moves a group past the rows of a file that consume wrote.
type commitCmd struct {
	serviceFlags
	Group string `placeholder:"G" help:"The group, which must have no live member."`
	File  string `arg:"" help:"Rows in any of consume's formats; - is standard input."`
}

// A positionLine is one line of the output.
type positionLine struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
}

func (c *commitCmd) Run(a *app) error {
	dial, _, err := c.groupSettings(a, &sourceFlags{Group: c.Group})
	if err != nil {
		return err
	}
	if c.Group == "" {
		return usage("give --group")
	}
	var rows map[broker.Partition]table.LastRow
	if err := a.withFile(c.File, func(r io.Reader) (err error) { rows, err = table.LastRows(r); return err }); err != nil {
		return err
	}
	return a.withBroker(dial, func(b broker.Broker) error {
		next := broker.Offsets{}
		for p, row := range rows {
			if _, err := request(a.ctx, func(ctx context.Context) (any, error) { return nil, checkRow(ctx, b, p, row) }); err != nil {
				return err
			}
			next[p] = row.Offset + 1
		}
		now, err := request(a.ctx, func(ctx context.Context) (broker.Offsets, error) { return consumer.Advance(ctx, b, c.Group, next) })
		for _, p := range slices.SortedFunc(maps.Keys(now), broker.Partition.Compare) {
			err = cmp.Or(err, a.printJSON(positionLine{p.Topic, p.ID, new(now[p])}))
		}
		return err
	})
}

// checkRow returns an error if the message at the row's offset has another timestamp than the row. The
// topic was then recreated or truncated, and a commit would skip messages that nobody has read.
func checkRow(ctx context.Context, b broker.Broker, p broker.Partition, row table.LastRow) error {
	if row.Time.IsZero() {
		return nil
	}
	cfg := consumer.Config{
		Topics: []string{p.Topic}, Partition: &p.ID, From: consumer.FromOffset(row.Offset), Logger: slog.New(slog.DiscardHandler),
		Batch: consumer.Limits{MaxMessages: 1, Timeout: new(time.Duration(0))}, MaxBufferedBytes: 1 << 20, AcceptGap: true,
	}
	return consumer.Once(ctx, b, cfg, func(_ context.Context, batch *consumer.Batch) error {
		for _, m := range batch.Messages {
			// A program that the rows went through may have dropped the last digits of the time.
			same := slices.ContainsFunc([]time.Duration{time.Microsecond, time.Millisecond, time.Second},
				func(unit time.Duration) bool { return m.Time.Truncate(unit).Equal(row.Time) })
			if m.Offset == row.Offset && !same {
				return fmt.Errorf("%s has another timestamp than its row, so the topic has been recreated or truncated: nothing is committed", m.Place())
			}
		}
		return nil
	})
}
