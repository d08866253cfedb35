package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer/inbox"
	"github.com/waybill-go/waybill/internal/jsonline"
	"github.com/waybill-go/waybill/internal/sqlstore"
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
	name string
	// version is the one that opening leaves as it is. An upgrade would stop running replicas.
	version int
	open    func(ctx context.Context, db database, table string, p *parkedCmd) (*box, error)
}

var boxKinds = []boxKind{
	{inboxName, 1, openInbox},
	{outboxName, 2, openOutbox},
}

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
		table := cmp.Or(p.Table, "waybill_"+kind.name)
		version, err := kind.storedVersion(a.ctx, db, p.Schema, table)
		switch {
		case err != nil:
			return fmt.Errorf("look for the %s: %w", kind.name, err)
		case version == 0:
			missing = append(missing, fmt.Sprintf("no %s %q", kind.name, table))
			continue
		case version < kind.version:
			return fmt.Errorf("%s %q has version %d, and an upgrade to %d would stop the replicas that run on it: deploy the application with this release first",
				kind.name, table, version, kind.version)
		}
		b, err := kind.open(a.ctx, db, table, p)
		if err != nil {
			return err
		}
		boxes = append(boxes, b)
	}
	if len(boxes) < max(len(names), 1) {
		return fmt.Errorf("the database has %s: check --db, or give --table and --schema as in the application's Config", strings.Join(missing, " and "))
	}
	return use(boxes)
}

// storedVersion returns 0 if the tables are missing, or are of the other kind.
func (k boxKind) storedVersion(ctx context.Context, db database, schema, table string) (int, error) {
	names, err := sqlstore.NewNames(db.kind, schema, table, "_state")
	if err != nil {
		return 0, usageError{err}
	}
	version, columns, err := names.Inspect(ctx, db.DB, "_state")
	if isOutbox := slices.Contains(columns, "turn"); isOutbox != (k.name == outboxName) {
		return 0, err
	}
	return version, err
}
