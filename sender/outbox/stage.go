package outbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/sender"
)

// IDHeader is the last header of every relayed message. Its value is random, and
// the same in each copy of the message, so consumers can drop repeats by it.
const IDHeader = "waybill-outbox-id"

// In returns tx as a parent for Sender.SendIn. tx must be on the outbox's database.
func (o *Outbox) In(tx *sql.Tx) sender.Parent {
	if tx == nil {
		return nil
	}
	return parent[sql.Result]{o, tx.ExecContext}
}

// PgxTx is the part of pgx.Tx that InPgx needs. Commit keeps pools and connections out.
type PgxTx[Tag any] interface {
	Exec(ctx context.Context, sql string, args ...any) (Tag, error)
	Commit(ctx context.Context) error
}

// InPgx is o.In for a pgx.Tx.
func InPgx[Tag any](o *Outbox, tx PgxTx[Tag]) sender.Parent {
	if tx == nil {
		return nil
	}
	return parent[Tag]{o, tx.Exec}
}

type parent[Result any] struct {
	*Outbox
	exec func(context.Context, string, ...any) (Result, error)
}

// Stage implements sender.Parent. A message that fails a check leaves the transaction usable.
func (p parent[Result]) Stage(ctx context.Context, m *broker.Message, route broker.Route) error {
	staged := *m
	staged.Headers = append(slices.Clip(m.Headers), broker.Header{Key: IDHeader, Value: []byte(rand.Text())})
	to := cmp.Or(route.Destination, new(broker.Destination))
	if err := p.check(&staged, route, to); err != nil {
		return p.failed("insert", err)
	}
	if _, err := p.exec(ctx, p.sql.insert, laneOf(m, route), m.Topic, encode(&staged, route), to.Name); err != nil {
		return p.failed("insert", err)
	}
	if staged, ok := p.listeners.Load(to.Name); ok {
		select {
		case staged.(chan struct{}) <- struct{}{}:
		default:
		}
	}
	return nil
}

// What Kafka's format adds at most to a message that travels alone, and to each of its headers.
const (
	messageFraming = 128
	headerFraming  = 10
)

func (o *Outbox) check(m *broker.Message, route broker.Route, to *broker.Destination) error {
	either := cmp.Or(o.cfg.MaxMessageBytes, to.Caps.MaxMessageBytes, 1<<20)
	limit := min(either, cmp.Or(to.Caps.MaxMessageBytes, either))
	switch size := m.Size() + messageFraming + headerFraming*len(m.Headers); {
	case size > limit:
		return fmt.Errorf("%w: it takes %d bytes, and the limit is %d", broker.ErrTooLarge, size, limit)
	case m.Topic == "" || !plainText(m.Topic):
		return fmt.Errorf("%q is no name for a topic", m.Topic)
	case route.Partition != nil && *route.Partition < 0:
		return fmt.Errorf("%w: %d", broker.ErrUnknownPartition, *route.Partition)
	case to.Name == "":
		return cmp.Or(route.Hash.Check(), o.claimUnnamed(to.Caps.Cluster))
	}
	return cmp.Or(route.Hash.Check(), checkName(to.Name))
}
