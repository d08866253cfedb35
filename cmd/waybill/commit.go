package main

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/table"
)

type commitCmd struct {
	Group string `placeholder:"G" help:"The group, which must have no live member."`
	File  string `arg:"" help:"Rows in any of consume's formats; - is standard input."`
}

type positionLine struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
}

func (c *commitCmd) Run(a *app) error {
	dial, _, err := a.readerSettings(c.Group)
	if err != nil {
		return err
	}
	if c.Group == "" {
		return usage("give --group")
	}
	var next broker.Offsets
	if err := a.withFile(c.File, func(r io.Reader) (err error) { next, err = table.Positions(r); return err }); err != nil {
		return err
	}
	return a.withBroker(dial, func(b broker.Broker) error {
		now, err := answered(a.ctx, func(ctx context.Context) (broker.Offsets, error) { return consumer.Advance(ctx, b, c.Group, next) })
		for _, p := range slices.SortedFunc(maps.Keys(now), broker.Partition.Compare) {
			err = cmp.Or(err, a.print(positionLine{p.Topic, p.ID, new(now[p])}))
		}
		return err
	})
}
