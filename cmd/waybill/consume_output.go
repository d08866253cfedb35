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

// openOutput opens standard output or the file of --out, and sets r.write to write there.
func (r *consumeRun) openOutput(b broker.Broker) (closeOutput func() error, err error) {
	c := r.cmd
	if c.toStdout() {
		w, err := table.NewWriter(r.stdout, *cmp.Or(c.Format, new(table.Text)))
		r.write = func(messages []broker.Message) error {
			if err := w.Write(messages); err != nil || !r.autoCommit {
				return err
			}
			return r.syncOutput()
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
	if r.manualCommit {
		if err := r.startBatch(b, file); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	r.write = file.Write
	return file.Close, nil
}

// startBatch prepares the file for --commit manual, by moving its rows to FILE.old. Each of them is
// either committed or about to be read again, so leaving it would have it processed twice.
//
// The rows stay if some are uncommitted rows of a partition that this run doesn't read. The user is
// then collecting one batch from several topics or partitions, with a run for each.
func (r *consumeRun) startBatch(b broker.Broker, file *table.File) error {
	var rows broker.Offsets
	if err := r.withFile(r.cmd.Out, func(in io.Reader) (err error) { rows, err = table.Positions(in); return err }); err != nil {
		return err
	}
	for p, next := range rows {
		if subscribes(r.cmd.subscription(), p) {
			continue
		}
		stored, err := request(r.ctx, func(ctx context.Context) (broker.Offsets, error) { return b.Committed(ctx, r.cmd.Group, p.Topic) })
		if err != nil {
			return fmt.Errorf("the rows in %s: %w", r.cmd.Out, err)
		}
		if stored[p] < next {
			r.log.Info("adding to a batch that isn't committed yet", "file", r.cmd.Out, "partition", p.String())
			return nil
		}
	}
	if len(rows) == 0 {
		return nil
	}
	r.log.Info("moving the earlier rows aside", "to", r.cmd.Out+".old")
	return file.Rotate()
}

func subscribes(sub broker.Subscription, p broker.Partition) bool {
	return slices.Contains(sub.Partitions, p) || slices.Contains(sub.Topics, p.Topic) || sub.Pattern != nil && sub.Pattern.MatchString(p.Topic)
}
