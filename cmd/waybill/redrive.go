package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/sender"
)

// redriveCmd is "waybill redrive". It sends dead letters back to their original topics.
type redriveCmd struct {
	Topic string `required:"" placeholder:"T" help:"The dead-letter topic."`
	Group string `placeholder:"G" help:"Remembers which letters have gone back. Default: waybill-redrive."`
	letterFlags
	Edited     *string `xor:"action" placeholder:"FILE" help:"Send only the letters in this export, with its values and headers in place of theirs."`
	Discard    bool    `xor:"action" help:"Give the selected letters up, so that no run sends them."`
	DryRun     bool    `help:"List the selected letters, and change nothing."`
	Format     *string `enum:"table,jsonl" placeholder:"table|jsonl" help:"For --dry-run: jsonl exports the letters whole, for --edited. Default: table."`
	OutOfOrder bool    `help:"Send a letter although an earlier one of its key isn't selected."`
	AllGroups  bool    `help:"Send for every group of the topic. Default: for the group that failed."`
	gapFlag
}

// redriveCounts is the summary of a run.
type redriveCounts struct{ done, notSelected, left, foreign int }

func (c *redriveCmd) Run(a *app) error {
	schemas, err := a.resolver()
	if err != nil {
		return err
	}
	cfg, err := c.config(a, schemas)
	if err != nil {
		return err
	}
	dial, err := a.redriveDialer()
	if err != nil {
		return err
	}
	return a.withBroker(dial, func(b broker.Broker) error { return c.redrive(a, b, schemas, cfg) })
}

// config checks the flags, and reads the edited letters.
func (c *redriveCmd) config(a *app, schemas resolver) (cfg consumer.RedriveConfig, err error) {
	cfg = consumer.RedriveConfig{
		Topic: c.Topic, Group: c.Group, AcceptGap: c.AcceptGap, Discard: c.Discard, OutOfOrder: c.OutOfOrder, AllGroups: c.AllGroups,
	}
	switch {
	case c.Format != nil && !c.DryRun:
		return cfg, usage("--format needs --dry-run")
	case c.Discard && !c.selects():
		return cfg, usage("--discard needs a selection, such as --letter or --key")
	}
	if err := c.check(c.Topic); err != nil {
		return cfg, err
	}
	if c.Edited != nil {
		cfg.Edits, err = a.readEditedLetters(*c.Edited, schemas)
	}
	return cfg, err
}

func (c *redriveCmd) redrive(a *app, b broker.Broker, schemas resolver, cfg consumer.RedriveConfig) error {
	var (
		counts    redriveCounts
		outputErr error
	)
	unseen := slices.Clone(c.Letter)
	progress, stop := a.progress(true)
	cfg.Select = func(l consumer.Letter) bool {
		unseen = slices.DeleteFunc(unseen, func(place string) bool { return place == l.Place })
		_, edited := cfg.Edits[l.Place]
		if len(c.Key) > 0 && outputErr == nil {
			outputErr = schemas.resolve(&l.Original)
		}
		selected := c.match(&l) && (edited || cfg.Edits == nil)
		if !selected {
			counts.notSelected++
		}
		return selected
	}
	if !c.selects() && cfg.Edits == nil {
		cfg.Select = nil // then the run needs no right to write to the dead-letter topic
	}
	cfg.Sent = func(letter consumer.DeadLetter, r sender.Receipt) {
		progress.Add(1)
		outputErr = cmp.Or(outputErr, a.printObject(func(line *jsonline.Encoder) {
			writeReceipt(line, r)
			line.Text("reason", letter.Reason)
		}))
	}
	cfg.Skipped = func(err error) { counts.skip(a, err) }
	list := [][]any{letterColumns}
	if c.DryRun {
		cfg.DryRun = func(l consumer.Letter) error {
			progress.Add(1)
			if err := schemas.resolve(&l.Original); err != nil {
				return err
			}
			if c.Format != nil && *c.Format == "jsonl" {
				return a.exportLetter(&l)
			}
			list = append(list, letterCells(&l))
			return nil
		}
	}
	done, err := consumer.Redrive(a.ctx, b, cfg)
	stop()
	if len(list) > 1 {
		outputErr = a.printTable(list)
	}
	counts.done = max(done, int(progress.Load()))
	fmt.Fprintln(a.stderr, c.summary(counts))
	if err == nil && len(unseen) > 0 {
		err = fmt.Errorf("no letter is waiting at %q", unseen)
	}
	if c.DryRun {
		return ignoreClosedPipe(cmp.Or(err, outputErr))
	}
	return cmp.Or(err, outputErr)
}

// skip counts and reports a letter that is left, or a foreign message.
func (n *redriveCounts) skip(a *app, err error) {
	if errors.Is(err, consumer.ErrNoLetter) {
		n.foreign++
		a.log.Warn("passed over", "error", err)
		return
	}
	n.left++
	args := []any{"error", err}
	switch {
	case errors.Is(err, consumer.ErrOutOfOrder):
		args = append(args, "hint", "send or --discard the earlier letter first; --out-of-order overtakes one that isn't selected")
	case errors.Is(err, broker.ErrTooLarge):
		args = append(args, "hint", "if only the mark is too much, --all-groups sends the letter without it, to every group; --edited can shorten it")
	}
	a.log.Warn("left for a later run", args...)
}

func (c *redriveCmd) summary(n redriveCounts) string {
	verb, left := "sent", "left for a later run"
	if c.DryRun {
		verb, left = "selected (dry run)", "would be left"
	} else if c.Discard {
		verb = "discarded"
	}
	return fmt.Sprintf("letters: %d %s, %d %s, %d not selected; foreign or damaged messages: %d", n.done, verb, n.left, left, n.notSelected, n.foreign)
}
