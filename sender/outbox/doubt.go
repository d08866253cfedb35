package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/sqlstore"
)

// ErrNoProof is the error of Settle when the broker can't show what became of a batch.
var ErrNoProof = errors.New("can't tell whether the batch was published")

var errNoDoubt = errors.New("no batch is in doubt")

// A Doubt is a batch for which a relay has returned ErrInDoubt.
type Doubt struct {
	// Destination names the batch for Settle and ResolveFor.
	Destination string
	// Since is when its first row was written to the outbox.
	Since time.Time
	// IDs has the value of each message's IDHeader, by topic.
	IDs map[string][]string
}

// InDoubt returns the batches that are in doubt. Each stops its destination's relay.
func (o *Outbox) InDoubt(ctx context.Context) (doubts []Doubt, err error) {
	err = o.store.Read(ctx, func(tx sqlstore.Tx) error {
		records, err := o.doubtfulRecords(tx, func(batchRecord) bool { return true })
		for i := 0; err == nil && i < len(records); i++ {
			var d Doubt
			d, err = o.readDoubt(tx, records[i])
			doubts = append(doubts, d)
		}
		return err
	})
	if err != nil {
		return nil, o.wrapError("look for batches in doubt", err)
	}
	return doubts, nil
}

func (o *Outbox) readDoubt(tx sqlstore.Tx, record batchRecord) (Doubt, error) {
	var (
		d       = Doubt{Destination: record.owner, IDs: map[string][]string{}}
		p       payload
		created int64
	)
	err := tx.ForEachRow([]any{&created, &p.topic, &p.message}, func() {
		m, _, _ := p.decode() // a damaged row gets an empty id, which no search finds
		id, _ := m.Header(IDHeader)
		d.IDs[p.topic] = append(d.IDs[p.topic], string(id))
		if at := time.UnixMilli(created); d.Since.IsZero() || at.Before(d.Since) {
			d.Since = at
		}
	}, o.store.WhereIn(`SELECT created, topic, message FROM `+o.tables.pending, "id", ""), record.rowIDs)
	return d, err
}

// Settle ends ErrInDoubt for a destination. It looks for the batch's messages on b, and
// reports whether they were published. If so it deletes their rows, and otherwise the next
// relay sends them again.
//
// It never guesses. If retention, compaction or a recreated topic could hide the batch, or
// b may be another cluster, it changes nothing and returns ErrNoProof: use ResolveFor then.
func (o *Outbox) Settle(ctx context.Context, b broker.Broker, destination string) (published bool, err error) {
	var (
		record batchRecord
		doubt  Doubt
	)
	err = o.store.Read(ctx, func(tx sqlstore.Tx) error {
		if record, err = o.doubtfulRecord(tx, func(r batchRecord) bool { return r.owner == destination }); err == nil {
			doubt, err = o.readDoubt(tx, record)
		}
		return err
	})
	if err == nil {
		published, err = wasPublished(ctx, b, doubt.IDs, record.places)
	}
	if err == nil { // another operator may have been quicker, and a later batch may be in doubt by now
		err = o.resolve(ctx, published, func(r batchRecord) bool { return r.owner == destination && r.number == record.number })
	}
	return published && err == nil, o.wrapError("settle", err)
}

// Resolve ends ErrInDoubt on the caller's word. If published is true the batch's rows are
// deleted, and otherwise the next relay sends them again. If several batches are in
// doubt, it changes nothing: use ResolveFor.
func (o *Outbox) Resolve(ctx context.Context, published bool) error {
	return o.wrapError("resolve", o.resolve(ctx, published, func(batchRecord) bool { return true }))
}

// ResolveFor is Resolve for the batch of the destination that ErrInDoubt has named.
func (o *Outbox) ResolveFor(ctx context.Context, destination string, published bool) error {
	return o.wrapError("resolve", o.resolve(ctx, published, func(r batchRecord) bool { return r.owner == destination }))
}

func (o *Outbox) resolve(ctx context.Context, published bool, matches func(batchRecord) bool) error {
	return o.store.Write(ctx, func(tx sqlstore.Tx) error {
		record, err := o.doubtfulRecord(tx, matches)
		if err != nil {
			return err
		}
		return o.finishBatchIn(tx, record, published)
	})
}

func (o *Outbox) doubtfulRecords(tx sqlstore.Tx, matches func(batchRecord) bool) ([]batchRecord, error) {
	records, err := o.batches.read(tx)
	return slices.DeleteFunc(records, func(r batchRecord) bool { return !r.inDoubt || !matches(r) }), err
}

// doubtfulRecord returns the one batch in doubt that matches.
func (o *Outbox) doubtfulRecord(tx sqlstore.Tx, matches func(batchRecord) bool) (batchRecord, error) {
	records, err := o.doubtfulRecords(tx, matches)
	switch {
	case err != nil:
		return batchRecord{}, err
	case len(records) == 0:
		return batchRecord{}, errNoDoubt
	case len(records) > 1:
		return batchRecord{}, fmt.Errorf("the batches of %q and %q are both in doubt: use ResolveFor", records[0].owner, records[1].owner)
	}
	return records[0], nil
}
