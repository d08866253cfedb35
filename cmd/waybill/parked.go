package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// parkedCmd is "waybill parked". Its subcommands work on the inbox and the outbox alike.
type parkedCmd struct {
	dbFlag
	Table string `placeholder:"NAME" help:"The Table of one inbox or outbox. Default: waybill_inbox and waybill_outbox, whichever exist."`
	schemaFlag

	List    parkedListCmd    `cmd:"" help:"List the parked messages, oldest first."`
	Show    parkedShowCmd    `cmd:"" help:"Print a parked message, in the form that replace takes."`
	Retry   parkedRetryCmd   `cmd:"" help:"Try parked messages again. Those that they hold follow in order."`
	Replace parkedReplaceCmd `cmd:"" help:"Put an edited message in a parked one's place, and retry it."`
	Discard parkedDiscardCmd `cmd:"" help:"Delete parked messages for good, and let those that they hold go on."`
	Settle  parkedSettleCmd  `cmd:"" help:"Find out whether the outbox's batch in doubt was published, and let the relay go on."`
}

// A parkedID is written as inbox:12 or outbox:7, since both boxes count from 1.
type parkedID struct {
	box    string
	number int64
}

func (id parkedID) String() string { return id.box + ":" + strconv.FormatInt(id.number, 10) }

func (id *parkedID) UnmarshalText(text []byte) error {
	box, digits, _ := strings.Cut(strings.ToLower(strings.TrimSpace(string(text))), ":")
	number, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || box != inboxName && box != outboxName {
		return errors.New("want an id as the list shows it, such as inbox:12 or outbox:7")
	}
	*id = parkedID{box, number}
	return nil
}

// withRows reads the rows of the ids, each once, so that a wrong id is found before anything changes.
func (p *parkedCmd) withRows(a *app, ids []parkedID, use func([]parkedRow) error) error {
	var names []string
	for _, id := range ids {
		if !slices.Contains(names, id.box) {
			names = append(names, id.box)
		}
	}
	return p.withBoxes(a, names, func(boxes []*box) error {
		var rows []parkedRow
		seen := map[parkedID]bool{}
		for _, id := range ids {
			if seen[id] {
				continue
			}
			seen[id] = true
			b := boxes[slices.IndexFunc(boxes, func(b *box) bool { return b.name == id.box })]
			row, err := b.row(a.ctx, id.number)
			if errors.Is(err, sqlstore.ErrNotParked) {
				return fmt.Errorf("%s is not parked: it may have gone through, or been discarded", id)
			}
			if err != nil {
				return err
			}
			rows = append(rows, row)
		}
		return use(rows)
	})
}

// withRow is withRows for one id.
func (p *parkedCmd) withRow(a *app, id parkedID, use func(parkedRow) error) error {
	return p.withRows(a, []parkedID{id}, func(rows []parkedRow) error { return use(rows[0]) })
}

// parkedFilter selects rows for list and retry --all. A row must pass all the flags.
type parkedFilter struct {
	In          *string  `enum:"inbox,outbox" placeholder:"inbox|outbox" help:"Only those of the inbox, or of the outbox."`
	Group       *string  `xor:"owner" placeholder:"G" help:"Only the inbox's of this consumer group."`
	Destination *string  `xor:"owner" placeholder:"D" help:"Only the outbox's of this destination."`
	Topic       *string  `placeholder:"T" help:"Only those of this topic."`
	Key         []string `sep:"none" placeholder:"K" help:"Only those with this key. Repeatable."`
	Reason      *string  `placeholder:"TEXT" help:"Only those whose reason contains this."`
}

// boxes returns the names of the boxes that the flags ask for, or nil for whichever exist.
func (f parkedFilter) boxes() (names []string, err error) {
	if f.In != nil {
		names = append(names, *f.In)
	}
	if f.Group != nil {
		names = append(names, inboxName)
	}
	if f.Destination != nil {
		names = append(names, outboxName)
	}
	names = slices.Compact(names)
	switch {
	case len(names) > 1:
		return nil, usage("--group is for the inbox, and --destination for the outbox")
	case f.Reason != nil && *f.Reason == "": // as from a variable that isn't set
		return nil, usage("--reason is empty, and would select everything")
	}
	return names, nil
}

func (f parkedFilter) isSet() bool {
	return f.Key != nil || cmp.Or(f.In, f.Group, f.Destination, f.Topic, f.Reason) != nil
}

func (f parkedFilter) passes(r *parkedRow) bool {
	is := func(want *string, got string) bool { return want == nil || *want == got }
	return is(f.Group, r.owner) && is(f.Destination, r.owner) && is(f.Topic, r.message.Topic) &&
		(f.Key == nil || r.message.Key != nil && slices.Contains(f.Key, string(r.message.Key))) &&
		(f.Reason == nil || strings.Contains(r.reason, *f.Reason))
}

// each calls use for each row that passes.
func (f parkedFilter) each(a *app, boxes []*box, use func(*parkedRow) error) error {
	schemas, err := a.resolver()
	if err != nil {
		return err
	}
	for _, b := range boxes {
		for row, err := range b.rows(a.ctx) {
			if err == nil {
				key := broker.Message{Key: row.message.Key, Headers: row.message.Headers} // a list has no values
				err = schemas.resolve(&key)
				row.message.Key = keyText(&key)
			}
			if err == nil && f.passes(&row) {
				err = use(&row)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
