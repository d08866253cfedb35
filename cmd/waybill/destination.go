package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/table"
)

// openOutput sets e.write.
func (e *export) openOutput(b broker.Broker) (done func() error, err error) {
	c := e.cmd
	if c.toStdout() {
		w, err := table.NewWriter(e.stdout, *cmp.Or(c.Format, new(table.Text)))
		e.write = func(messages []broker.Message) error {
			if err := w.Write(messages); err != nil || !e.commit {
				return err
			}
			return e.syncOutput()
		}
		return func() error { return nil }, err
	}
	format := table.JSONL
	if strings.EqualFold(filepath.Ext(c.Out), ".csv") {
		format = table.CSV
	}
	file, err := table.OpenFile(c.Out, *cmp.Or(c.Format, &format))
	if err != nil {
		return nil, err
	}
	if e.manual {
		if err := e.startBatch(b, file); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	e.write = file.Write
	return file.Close, nil
}

// startBatch clears the file for a batch that will be committed from it. Each earlier row
// is committed or about to be read again, so it would be processed twice. The exception
// is a batch that is being gathered from several topics or partitions, a run for each.
func (e *export) startBatch(b broker.Broker, file *table.File) error {
	var rows broker.Offsets
	if err := e.withFile(e.cmd.Out, func(r io.Reader) (err error) { rows, err = table.Positions(r); return err }); err != nil {
		return err
	}
	for p, next := range rows {
		if covers(e.cmd.subscription(), p) {
			continue
		}
		stored, err := answered(e.ctx, func(ctx context.Context) (broker.Offsets, error) { return b.Committed(ctx, e.cmd.Group, p.Topic) })
		if err != nil {
			return fmt.Errorf("the rows in %s: %w", e.cmd.Out, err)
		}
		if stored[p] < next {
			e.log.Info("adding to a batch that isn't committed yet", "file", e.cmd.Out, "partition", p.String())
			return nil
		}
	}
	if len(rows) == 0 {
		return nil
	}
	e.log.Info("moving the earlier rows aside", "to", e.cmd.Out+".old")
	return file.Rotate()
}

func covers(sub broker.Subscription, p broker.Partition) bool {
	return slices.Contains(sub.Partitions, p) || slices.Contains(sub.Topics, p.Topic) || sub.Pattern != nil && sub.Pattern.MatchString(p.Topic)
}
