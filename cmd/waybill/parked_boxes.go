package main

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/sender/outbox"
)

const (
	inboxName  = "inbox"
	outboxName = "outbox"
)

// A box is an inbox or an outbox, as "waybill parked" sees both.
type box struct {
	name string
	operator
	rows   func(context.Context) iter.Seq2[parkedRow, error]
	row    func(context.Context, int64) (parkedRow, error)
	outbox *outbox.Outbox // nil for an inbox
}

// An operator has the calls that the two packages share.
type operator interface {
	Held(ctx context.Context, id int64) iter.Seq2[broker.Message, error]
	Retry(ctx context.Context, ids ...int64) error
	Replace(ctx context.Context, id int64, m broker.Message) error
	Discard(ctx context.Context, ids ...int64) error
}

// A parkedRow is an inbox.Row or an outbox.Row.
type parkedRow struct {
	box              *box
	number           int64
	owner            string // the group, or the destination
	message          broker.Message
	partition        *int32 // nil if the relay will pick one
	reason           string
	attempts         int // 0 in the outbox, which doesn't count them
	since, nextRetry time.Time
	held             int64
}

func (r *parkedRow) id() parkedID { return parkedID{r.box.name, r.number} }

// isDamaged reports whether the stored message couldn't be read. Any other has a time or an outbox id.
func (r *parkedRow) isDamaged() bool { return r.message.Time.IsZero() && len(r.message.Headers) == 0 }

// printMessage prints the row's message, or one that it holds, as consume does.
func (r *parkedRow) printMessage(a *app, m *broker.Message) error {
	return a.printObject(func(line *jsonline.Encoder) {
		switch {
		case r.box.outbox == nil:
			line.Message(m)
		case m == &r.message:
			line.Unsent(m, r.partition)
		default:
			line.Unsent(m, nil)
		}
	})
}

// A rowSource is an inbox or an outbox, with R as its type Row.
type rowSource[R any] interface {
	operator
	Parked(ctx context.Context) iter.Seq2[R, error]
	Row(ctx context.Context, id int64) (R, error)
}

func newBox[R any](name string, source rowSource[R], convert func(*box, R) parkedRow) *box {
	b := &box{name: name, operator: source}
	b.row = func(ctx context.Context, id int64) (parkedRow, error) {
		r, err := source.Row(ctx, id)
		return convert(b, r), err
	}
	b.rows = func(ctx context.Context) iter.Seq2[parkedRow, error] {
		return func(yield func(parkedRow, error) bool) {
			source.Parked(ctx)(func(r R, err error) bool { return yield(convert(b, r), err) })
		}
	}
	return b
}

// A boxKind says how to find and open the tables of an inbox or an outbox.
type boxKind struct {
	tableKind
	open func(ctx context.Context, db database, table string, p *parkedCmd) (*box, error)
}

var boxKinds = []boxKind{{inboxTables, openInbox}, {outboxTables, openOutbox}}

func openInbox(ctx context.Context, db database, table string, p *parkedCmd) (*box, error) {
	in, err := inbox.Open(ctx, db.DB, inbox.Config{Dialect: db.kind, Table: table, Schema: p.Schema})
	if err != nil {
		return nil, err
	}
	return newBox(inboxName, in, func(b *box, r inbox.Row) parkedRow {
		return parkedRow{
			box: b, number: r.ID, owner: r.Group, message: r.Message, partition: &r.Message.Partition,
			reason: r.Reason, attempts: r.Attempts, since: r.Since, nextRetry: r.NextRetry, held: r.Held,
		}
	}), nil
}

func openOutbox(ctx context.Context, db database, table string, p *parkedCmd) (*box, error) {
	o, err := outbox.Open(ctx, db.DB, outbox.Config{Dialect: db.kind, Table: table, Schema: p.Schema, MaxMessageBytes: int(p.Replace.MaxMessageBytes)})
	if err != nil {
		return nil, err
	}
	b := newBox(outboxName, o, func(b *box, r outbox.Row) parkedRow {
		return parkedRow{box: b, number: r.ID, owner: r.Destination, message: r.Message, partition: r.Route.Partition, reason: r.Reason, since: r.Since, held: r.Held}
	})
	b.outbox = o
	return b, nil
}

// withBoxes opens the named boxes, or with no names whichever exist. It neither creates nor upgrades tables.
func (p *parkedCmd) withBoxes(a *app, names []string, use func([]*box) error) error {
	db, err := p.open(a.ctx)
	if err != nil {
		return err
	}
	defer db.Close()
	var (
		boxes   []*box
		missing []string
	)
	for _, kind := range boxKinds {
		if names != nil && !slices.Contains(names, kind.name) {
			continue
		}
		table := kind.table(p.Table)
		found, err := kind.find(a.ctx, db, p.Schema, table)
		if err != nil {
			return err
		}
		if !found {
			missing = append(missing, kind.missing(table))
			continue
		}
		b, err := kind.open(a.ctx, db, table, p)
		if err != nil {
			return err
		}
		boxes = append(boxes, b)
	}
	if len(boxes) < max(len(names), 1) {
		return missingTables("--table", missing...)
	}
	return use(boxes)
}
