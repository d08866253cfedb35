package main

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/waybill-go/waybill/internal/jsonline"
)

// parkedListCmd is "waybill parked list".
type parkedListCmd struct {
	parkedFilter
	formatFlag
}

func (c *parkedListCmd) Run(a *app, p *parkedCmd) error {
	names, err := c.boxes()
	if err != nil {
		return err
	}
	return p.withBoxes(a, names, func(boxes []*box) error {
		// This comes first, since a closed pipe ends the list early.
		if err := mentionDoubts(a, boxes); err != nil {
			return err
		}
		var parked, held int64
		err := c.printList(a, parkedHeader, func(add func(listRow) error) error {
			return c.each(a, boxes, func(r *parkedRow) error {
				parked, held = parked+1, held+r.held
				return add(r)
			})
		})
		if err == nil {
			fmt.Fprintf(a.stderr, "%d parked, and %d held behind them.\n", parked, held)
		}
		return ignoreClosedPipe(err)
	})
}

var parkedHeader = []any{"ID", "AGE", "ATTEMPTS", "HELD", "GROUP/DESTINATION", "TOPIC", "KEY", "REASON"}

func (r *parkedRow) cells() []any {
	attempts := "-"
	if r.attempts > 0 {
		attempts = strconv.Itoa(r.attempts)
	}
	reason, _, _ := strings.Cut(r.reason, "\n") // a stack trace may follow
	return []any{r.id(), age(r.since), attempts, r.held, cmp.Or(r.owner, "-"), shorten(r.message.Topic, 60), keyCell(r.message.Key), shorten(reason, 120)}
}

// writeSummary writes a line of the list, which has all but the message's headers and value.
func (r *parkedRow) writeSummary(line *jsonline.Encoder) {
	line.Text("id", r.id().String())
	line.Text("topic", r.message.Topic)
	line.Bytes("key", r.message.Key)
	line.Time("since", r.since)
	line.Number("held", r.held)
	line.Text("reason", r.reason)
	if r.box.outbox != nil {
		line.Text("destination", r.owner)
		return
	}
	line.Text("group", r.owner)
	line.Number("partition", int64(r.message.Partition))
	line.Number("offset", r.message.Offset)
	line.Number("attempts", int64(r.attempts))
	line.Time("next_retry", r.nextRetry)
}

// parkedShowCmd is "waybill parked show". Standard output gets only what replace takes.
type parkedShowCmd struct {
	ID    parkedID `arg:"" help:"Such as inbox:12 or outbox:7."`
	Value bool     `xor:"part" help:"Print only the value: byte for byte, or with a registry as JSON."`
	Held  bool     `xor:"part" help:"Print the messages that wait behind it, in order."`
}

func (c *parkedShowCmd) Run(a *app, p *parkedCmd) error {
	return p.withRow(a, c.ID, func(r parkedRow) error {
		fmt.Fprintln(a.stderr, printable(r.describe()))
		return ignoreClosedPipe(c.print(a, &r))
	})
}

func (c *parkedShowCmd) print(a *app, r *parkedRow) error {
	schemas, err := a.resolver()
	if err == nil {
		err = schemas.resolve(&r.message)
	}
	if err == nil && c.Value && r.message.Schema() != nil {
		r.message.Value, err = r.message.JSON()
	}
	switch {
	case err != nil:
	case c.Held:
		return a.buffered(func(a *app) error {
			for m, err := range r.box.Held(a.ctx, r.number) {
				if err == nil {
					err = schemas.resolve(&m)
				}
				if err == nil {
					err = r.printMessage(a, &m)
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	case !c.Value:
		return r.printMessage(a, &r.message)
	case r.message.Value == nil:
		return fmt.Errorf("%s has no value: leave out --value", r.id())
	case isTerminal(a.stdout):
		_, err = fmt.Fprintln(a.stdout, printable(string(r.message.Value)))
	default:
		_, err = a.stdout.Write(r.message.Value)
	}
	return err
}

func (r *parkedRow) describe() string {
	text := fmt.Sprintf("%s has waited for %s, and holds %d more.", r.id(), age(r.since), r.held)
	switch {
	case r.box.outbox == nil && r.nextRetry.IsZero():
		text += fmt.Sprintf(" Attempts by group %q: %d, and no more without a retry.", r.owner, r.attempts)
	case r.box.outbox == nil:
		text += fmt.Sprintf(" Attempts by group %q: %d, and the next at %s.", r.owner, r.attempts, r.nextRetry.UTC().Format(time.RFC3339))
	case r.owner != "":
		text += fmt.Sprintf(" Its destination is %q.", r.owner)
	}
	return text + "\nReason: " + strings.ReplaceAll(r.reason, "\n", "\n  ")
}
