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

// These limit how much is written, and then committed, at a time.
const (
	maxBatchMessages = 20_000
	maxBatchBytes    = 16 << 20
)

// A consumeRun is the state of one run of "waybill consume".
type consumeRun struct {
	*app
	cmd          *consumeCmd
	remaining    int                          // how many more messages --max allows
	autoCommit   bool                         // this run commits the rows once they are written
	manualCommit bool                         // "waybill commit" will commit them later
	write        func([]broker.Message) error // returns once the rows can be committed

	mentionedRegistry bool
}

// configure applies the flags on top of the config group's settings, and decides how much to read and
// who commits.
func (r *consumeRun) configure(cfg *consumer.Config) (err error) {
	c := r.cmd
	if err := c.sourceFlags.apply(cfg); err != nil {
		return err
	}
	if cfg.From, err = c.start(); err != nil {
		return err
	}
	if cfg.From != nil {
		if cfg.Group != "" {
			r.log.Warn("with a chosen start, the group is neither joined nor moved", "group", cfg.Group)
		}
		cfg.Group, cfg.Reset = "", ""
	}
	c.resetFlag.apply(cfg)
	cfg.AcceptGap, cfg.MaxBufferedBytes = cfg.AcceptGap || c.AcceptGap, int(c.MaxBufferedBytes)

	switch {
	case c.Max != nil:
		r.remaining = cmp.Or(*c.Max, math.MaxInt)
	case c.Follow || cfg.From != nil:
		r.remaining = math.MaxInt
	default:
		r.remaining = cmp.Or(cfg.Batch.MaxMessages, 10)
	}
	switch {
	case r.remaining < 0 || c.Timeout < 0 || c.Partition != nil && *c.Partition < 0:
		return usage("--max, --timeout and --partition can't be negative")
	case cfg.From != nil && cfg.Reset == consumer.Latest:
		return usage("a chosen start and --reset latest contradict each other")
	case c.Partition != nil && c.Pattern != "":
		return usage("--partition needs --topic")
	}
	cfg.Partition = c.Partition
	// Ask for one message more than --max, to learn whether more remain.
	cfg.Batch = consumer.Limits{MaxMessages: min(r.remaining, maxBatchMessages) + 1, MaxBytes: maxBatchBytes, Timeout: &c.Timeout}
	if c.Follow {
		cfg.Batch.Timeout = new(max(c.Timeout, time.Second)) // 0 would be a busy loop
	}

	// --commit auto commits after the rows are written, so the consumer itself is in manual mode.
	mode := *cmp.Or(c.Commit, new(cmp.Or(cfg.Commit, consumer.Auto)))
	r.autoCommit = mode == consumer.Auto && cfg.Group != ""
	r.manualCommit = mode == consumer.Manual && cfg.Group != ""
	cfg.Commit = consumer.Manual
	if mode == consumer.None {
		cfg.Commit = consumer.None
	}
	if r.manualCommit && c.Commit == nil {
		r.log.Info("the properties turn automatic commits off: run waybill commit, or give --commit auto")
	}
	return nil
}

// run polls and writes until --max, the end of the log, or an error.
func (r *consumeRun) run(reader *consumer.Consumer) error {
	count, stop := r.progress(r.cmd.toStdout())
	defer stop()
	for {
		wanted := r.remaining
		batch, err := reader.Poll(r.ctx)
		if err == nil {
			err = r.writeAndCommit(batch)
		}
		switch {
		case wanted == 0 && (err != nil || batch.Stop == consumer.TimedOut && len(batch.Messages) == 0):
			r.log.Warn("stopped at --max, and can't tell whether more messages remain", "error", cmp.Or(err, context.DeadlineExceeded))
			return nil
		case r.cmd.Follow && errors.Is(err, context.Canceled):
			return nil
		case r.cmd.Follow && (errors.Is(err, broker.ErrUnavailable) || errors.Is(err, broker.ErrRevoked)):
			r.log.Warn("going on after an error", "error", err)
			continue
		case errors.Is(err, errOutputClosed) && !r.autoCommit:
			// This is normal with "| head". With commits it is an error, since rows that nobody read may be committed.
			return nil
		case err != nil:
			return err
		}
		count.Add(int64(wanted - r.remaining))
		// A short batch alone doesn't end the loop: an outage may be the cause, and the next poll reports that.
		switch {
		case len(batch.Messages) > wanted:
			r.log.Info("more messages remain; --max 0 reads them all", "written", count.Load())
			return nil
		case r.cmd.Follow && r.remaining > 0:
		case batch.Stop == consumer.CaughtUp:
			r.reportHeld(reader.Lag)
			return nil
		case batch.Stop == consumer.TimedOut && len(batch.Messages) == 0:
			return r.explainTimeout(reader)
		}
	}
}

// reportHeld logs the messages that wait behind an open transaction. Otherwise the user would think
// that the whole log was read.
func (a *app) reportHeld(lag func(context.Context) ([]consumer.PartitionLag, error)) {
	lags, _ := request(a.ctx, lag) // only for a hint, so an error is ignored
	for _, l := range lags {
		if l.Held > 0 {
			a.log.Info("messages are held back behind an open transaction", "partition", l.Partition.String(), "offsets", l.Held)
		}
	}
}

// explainTimeout returns the error for a poll that timed out empty before the end of the log.
func (r *consumeRun) explainTimeout(reader *consumer.Consumer) error {
	if r.cmd.Pattern != "" && len(reader.Health().Partitions) == 0 {
		return fmt.Errorf("%w: none matches %q", broker.ErrUnknownTopic, r.cmd.Pattern)
	}
	return fmt.Errorf("the broker stopped delivering before the end of the log: %w", context.DeadlineExceeded)
}

var errOutputClosed = errors.New("the output was closed")

// writeAndCommit writes as much of the batch as --max allows, and only then commits that part.
func (r *consumeRun) writeAndCommit(batch *consumer.Batch) error {
	wanted := batch.Messages[:min(len(batch.Messages), r.remaining)]
	if err := r.write(wanted); errors.Is(err, syscall.EPIPE) {
		return errOutputClosed
	} else if err != nil {
		return fmt.Errorf("write the rows: %w", err)
	}
	r.remaining -= len(wanted)
	for i := 0; i < len(wanted) && !r.mentionedRegistry; i++ {
		if m := &wanted[i]; m.Schemas == nil && m.Framed() {
			r.mentionedRegistry = true
			r.log.Info("a value seems to name a schema; to decode it, "+registryHint, "message", m.Place())
		}
	}
	if !r.autoCommit {
		return nil
	}
	if len(wanted) == len(batch.Messages) {
		return r.cleanUp(batch.Commit)
	}
	for _, m := range wanted {
		if err := batch.Store(m); err != nil { // Close commits it
			return err
		}
	}
	return nil
}
