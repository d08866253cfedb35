package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/await/durable"
	"github.com/waybill-go/waybill/internal/jsonline"
)

// waitsCmd is "waybill waits". A wait whose function keeps failing is for "waybill parked".
type waitsCmd struct {
	dbFlag
	Table      string `placeholder:"NAME" help:"The Table of the waits. Default: waybill_waits."`
	InboxTable string `placeholder:"NAME" help:"The Table of their Inbox. Default: waybill_inbox."`
	schemaFlag

	List   waitsListCmd   `cmd:"" help:"List the open waits, soonest deadline first."`
	Cancel waitsCancelCmd `cmd:"" help:"End open waits, all or none. No function of the application runs."`
}

func (c *waitsCmd) withWaits(a *app, use func(*durable.Waits) error) error {
	db, err := c.open(a.ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	cfg := durable.Config{Dialect: db.kind, Table: waitsTables.table(c.Table), Schema: c.Schema}
	cfg.Inbox.Table = inboxTables.table(c.InboxTable)
	if err := waitsTables.need(a.ctx, db, c.Schema, cfg.Table, "--table"); err != nil {
		return err
	}
	if err := inboxTables.need(a.ctx, db, c.Schema, cfg.Inbox.Table, "--inbox-table"); err != nil {
		return err
	}
	waits, err := durable.Open(a.ctx, db.DB, cfg)
	if err != nil {
		return err
	}
	return use(waits)
}

// waitsListCmd is "waybill waits list". A wait must pass all the flags.
type waitsListCmd struct {
	Kind    *string  `placeholder:"NAME" help:"Only those of this kind."`
	Key     []string `sep:"none" placeholder:"K" help:"Only those with this key. Repeatable."`
	Overdue bool     `help:"Only those whose deadline has passed."`
	formatFlag
}

// filters returns one for each key, or one for all keys.
func (c *waitsListCmd) filters() (filters []durable.Filter, err error) {
	if c.Kind != nil && *c.Kind == "" || slices.Contains(c.Key, "") { // as from a variable that isn't set
		return nil, usage("--kind or --key is empty, and would select everything")
	}
	filter := durable.Filter{Kind: string(optionalBytes(c.Kind)), Overdue: c.Overdue}
	if c.Key == nil {
		return []durable.Filter{filter}, nil
	}
	for _, filter.Key = range distinct(c.Key) {
		filters = append(filters, filter)
	}
	return filters, nil
}

func (c *waitsListCmd) Run(a *app, parent *waitsCmd) error {
	filters, err := c.filters()
	if err != nil {
		return err
	}
	return parent.withWaits(a, func(waits *durable.Waits) error {
		var open, overdue int64
		err := c.printList(a, waitsHeader, func(add func(listRow) error) error {
			for _, filter := range filters {
				for row, err := range waits.List(a.ctx, filter) {
					if err == nil {
						err = add(waitRow(row))
					}
					if err != nil {
						return err
					}
					open++
					if waitRow(row).isOverdue() {
						overdue++
					}
				}
			}
			return nil
		})
		if err == nil {
			fmt.Fprintf(a.stderr, "%d open, and %d of them overdue.\n", open, overdue)
		}
		return ignoreClosedPipe(err)
	})
}

type waitRow durable.Row

var waitsHeader = []any{"KIND", "KEY", "AGE", "DEADLINE", "OVERDUE", "ARGS"}

func (r waitRow) isOverdue() bool { return !r.Deadline.IsZero() && !r.Deadline.After(time.Now()) }

func (r waitRow) cells() []any {
	deadline, overdue, args := "-", "-", "-"
	if !r.Deadline.IsZero() {
		deadline = r.Deadline.UTC().Format(time.RFC3339)
	}
	if r.isOverdue() {
		overdue = age(r.Deadline)
	}
	if len(r.Args) > 0 {
		args = noFormula(shorten(string(r.Args), 120))
	}
	return []any{keyCell([]byte(r.Kind)), keyCell([]byte(r.Key)), age(r.Started), deadline, overdue, args}
}

// writeSummary writes the arguments as a string, which is how --args takes them, and keeps large numbers whole.
func (r waitRow) writeSummary(line *jsonline.Encoder) {
	line.Text("kind", r.Kind)
	line.Bytes("key", []byte(r.Key))
	line.Time("started", r.Started)
	line.Time("deadline", r.Deadline)
	line.Bytes("args", r.Args)
}

// waitsCancelCmd is "waybill waits cancel". It has no --all, so that no wait ends that wasn't named.
type waitsCancelCmd struct {
	Kind string   `arg:"" help:"The name that the application gave to Define."`
	Keys []string `arg:"" name:"key" help:"Put -- before the first, if one begins with a dash."`
}

func (c *waitsCancelCmd) Run(a *app, parent *waitsCmd) error {
	if c.Kind == "" || slices.Contains(c.Keys, "") {
		return usage("the kind or a key is empty")
	}
	keys := distinct(c.Keys)
	return parent.withWaits(a, func(waits *durable.Waits) error {
		err := waits.Cancel(a.ctx, c.Kind, keys...)
		switch {
		case errors.Is(err, durable.ErrNotOpen):
			return fmt.Errorf("nothing was cancelled: %w", err)
		case err == nil:
			fmt.Fprintf(a.stderr, "Cancelled %d.\n", len(keys))
		}
		return err
	})
}

func distinct(keys []string) []string { return slices.Compact(slices.Sorted(slices.Values(keys))) }
