package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

// A step is how much is written, and then committed, at a time.
const (
	stepMessages = 20_000
	stepBytes    = 16 << 20
)

// An export is one run of consume.
type export struct {
	*app
	cmd    *consumeCmd
	left   int
	commit bool                         // once the rows are written
	manual bool                         // waybill commit will
	write  func([]broker.Message) error // returns once the rows are safe
}

func (e *export) configure(cfg *consumer.Config) (err error) {
	c := e.cmd
	if err := c.sourceFlags.apply(cfg); err != nil {
		return err
	}
	if cfg.From, err = c.start(); err != nil {
		return err
	}
	if cfg.From != nil {
		if cfg.Group != "" {
			e.log.Warn("with a chosen start, the group is neither joined nor moved", "group", cfg.Group)
		}
		cfg.Group, cfg.Reset = "", ""
	}
	c.resetFlag.apply(cfg)
	cfg.AcceptGap, cfg.MaxBufferedBytes = cfg.AcceptGap || c.AcceptGap, int(c.MaxBufferedBytes)

	switch {
	case c.Max != nil:
		e.left = cmp.Or(*c.Max, math.MaxInt)
	case c.Follow || cfg.From != nil:
		e.left = math.MaxInt
	default:
		e.left = cmp.Or(cfg.Batch.MaxMessages, 10)
	}
	switch {
	case e.left < 0 || c.Timeout < 0 || c.Partition != nil && *c.Partition < 0:
		return usage("--max, --timeout and --partition can't be negative")
	case cfg.From != nil && cfg.Reset == consumer.Latest:
		return usage("a chosen start and --reset latest contradict each other")
	case c.Partition != nil && c.Pattern != "":
		return usage("--partition needs --topic")
	}
	cfg.Partition = c.Partition
	// One message more than is wanted shows whether any remain.
	cfg.Batch = consumer.Limits{MaxMessages: min(e.left, stepMessages) + 1, MaxBytes: stepBytes, Timeout: &c.Timeout}
	if c.Follow {
		cfg.Batch.Timeout = new(max(c.Timeout, time.Second)) // 0 would spin
	}

	// Auto here is "once written", which to the consumer is a manual commit.
	mode := *cmp.Or(c.Commit, new(cmp.Or(cfg.Commit, consumer.Auto)))
	if e.commit, cfg.Commit = mode == consumer.Auto && cfg.Group != "", consumer.Manual; mode == consumer.None {
		cfg.Commit = consumer.None
	}
	if e.manual = mode == consumer.Manual && cfg.Group != ""; e.manual && c.Commit == nil {
		e.log.Info("the properties turn automatic commits off: run waybill commit, or give --commit auto")
	}
	return nil
}

func (e *export) run(reader *consumer.Consumer) error {
	count, stop := e.progress(e.cmd.toStdout())
	defer stop()
	for {
		wanted := e.left
		batch, err := reader.Poll(e.ctx)
		if err == nil {
			err = e.take(batch)
		}
		switch {
		case wanted == 0 && (err != nil || batch.Stop == consumer.TimedOut && len(batch.Messages) == 0):
			e.log.Warn("stopped at --max, and can't tell whether more messages remain", "error", cmp.Or(err, context.DeadlineExceeded))
			return nil
		case e.cmd.Follow && errors.Is(err, context.Canceled):
			return nil
		case e.cmd.Follow && (errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrRevoked)):
			e.log.Warn("going on after an error", "error", err)
			continue
		case errors.Is(err, errOutputClosed) && !e.commit:
			return nil // as with | head. With commits, rows that nobody read may have been committed
		case err != nil:
			return err
		}
		count.Add(int64(wanted - e.left))
		// A batch that an outage has cut short isn't the end, and the next poll says so.
		switch {
		case len(batch.Messages) > wanted:
			e.log.Info("more messages remain; --max 0 reads them all", "written", count.Load())
			return nil
		case e.cmd.Follow && e.left > 0:
		case batch.Stop == consumer.CaughtUp:
			e.reportHeld(reader)
			return nil
		case batch.Stop == consumer.TimedOut && len(batch.Messages) == 0:
			return e.stalled(reader)
		}
	}
}

// reportHeld keeps an open transaction from passing for the end of the log.
func (e *export) reportHeld(reader *consumer.Consumer) {
	lags, _ := answered(e.ctx, reader.Lag) // the export is complete without them
	for _, l := range lags {
		if l.Held > 0 {
			e.log.Info("messages are held back behind an open transaction", "partition", l.Partition.String(), "offsets", l.Held)
		}
	}
}

// stalled says why nothing came, although the end of the log wasn't reached.
func (e *export) stalled(reader *consumer.Consumer) error {
	if e.cmd.Pattern != "" && len(reader.Health().Partitions) == 0 {
		return fmt.Errorf("%w: none matches %q", broker.ErrUnknownTopic, e.cmd.Pattern)
	}
	return fmt.Errorf("the broker stopped delivering before the end of the log: %w", context.DeadlineExceeded)
}

var errOutputClosed = errors.New("the output was closed")

// take writes as much of the batch as is wanted, and only then commits that.
func (e *export) take(batch *consumer.Batch) error {
	wanted := batch.Messages[:min(len(batch.Messages), e.left)]
	if err := e.write(wanted); errors.Is(err, syscall.EPIPE) {
		return errOutputClosed
	} else if err != nil {
		return fmt.Errorf("write the rows: %w", err)
	}
	if e.left -= len(wanted); !e.commit {
		return nil
	}
	if len(wanted) == len(batch.Messages) {
		return e.tidy(batch.Commit)
	}
	for _, m := range wanted {
		if err := batch.Store(m); err != nil { // Close commits it
			return err
		}
	}
	return nil
}
