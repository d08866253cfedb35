package outbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
	"github.com/waybill-go/waybill/internal/headers"
	"github.com/waybill-go/waybill/internal/sqlstore"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/sender"
)

// IDHeader is the last header of every relayed message. Its value is random, and
// the same in each copy of the message, so consumers can drop repeats by it.
const IDHeader = headers.OutboxID

// In returns tx as a parent for Sender.SendIn. tx must be on the outbox's database.
func (o *Outbox) In(tx *sql.Tx) sender.Parent {
	if tx == nil {
		return nil
	}
	return sqlParent{o, sqlstore.FromSQL(tx)}
}

// PgxTx is the part of pgx.Tx that InPgx needs. It has Commit so that a pool or a
// connection, which is no transaction, can't be passed by mistake.
type PgxTx[Tag any] interface {
	Exec(ctx context.Context, sql string, args ...any) (Tag, error)
	Commit(ctx context.Context) error
}

// InPgx is o.In for a pgx.Tx.
func InPgx[Tag any](o *Outbox, tx PgxTx[Tag]) sender.Parent {
	if tx == nil {
		return nil
	}
	return sqlParent{o, sqlstore.FromPgx[Tag](tx)}
}

// A sqlParent is the application's SQL transaction as a sender.Parent. Sender.SendIn calls it.
type sqlParent struct {
	outbox *Outbox
	tx     sqlstore.AppTx
}

// Stage inserts m as a pending row. A message that fails a check leaves the transaction usable.
func (p sqlParent) Stage(ctx context.Context, m *broker.Message, route broker.Route) error {
	o, staged := p.outbox, *m
	staged.Headers = append(slices.Clip(m.Headers), broker.Header{Key: IDHeader, Value: []byte(rand.Text())})
	to := cmp.Or(route.Destination, new(broker.Destination))
	if err := o.checkMessage(&staged, route, to); err != nil {
		return o.wrapError("insert", err)
	}
	if err := o.queue.Insert(ctx, p.tx, sqlstore.OrderingKey(m, route), to.Name, m.Topic, sqlstore.EncodeMessage(&staged, route)); err != nil {
		return o.wrapError("insert", err)
	}
	o.wakeRelay(to.Name)
	return nil
}

// wakeRelay cuts short the pause of the destination's relay, if that runs in this process.
func (o *Outbox) wakeRelay(destination string) {
	if wakeup, ok := o.wakeups.Load(destination); ok {
		wait.Signal(wakeup.(chan struct{}))
	}
}

func (o *Outbox) checkMessage(m *broker.Message, route broker.Route, to *broker.Destination) error {
	limit := cmp.Or(o.cfg.MaxMessageBytes, to.Caps.MaxMessageBytes, 1<<20)
	if to.Caps.MaxMessageBytes != 0 {
		limit = min(limit, to.Caps.MaxMessageBytes)
	}
	switch size := footprint.Framed(m); {
	case size > limit:
		return fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, size, limit)
	case m.Topic == "" || !sqlstore.IsValidText(m.Topic):
		return fmt.Errorf("%q is not a valid topic name", m.Topic)
	case route.Partition != nil && *route.Partition < 0:
		return fmt.Errorf("%w: %d", broker.ErrUnknownPartition, *route.Partition)
	case to.Name == "":
		return cmp.Or(route.Hash.Check(), o.claimUnnamedRows(to.Caps.Cluster))
	}
	return cmp.Or(route.Hash.Check(), checkDestination(to.Name))
}
