package sqlstore

import "context"

// A PendingRow is a row that a poll returned.
type PendingRow[P any] struct {
	ID, OrderingKey int64
	// Created is the time of the insert, as Store.Now gives it.
	Created     int64
	Destination string
	Payload     P
	// Blocked says that a row with this ordering key is parked or held, for one of the
	// Poller's destinations. Pass the row to Hold, and don't process it.
	Blocked bool
}

// A Poller reads the pending rows of some destinations. It is for one goroutine. The
// component must see to it that only one Poller at a time processes a destination.
type Poller[P any] struct {
	queue        *Queue[P]
	destinations string // a JSONList
	watermark    watermark

	row  PendingRow[P]
	dest []any // pointers to the fields of row
}

// NewPoller returns a Poller for the destinations.
func (q *Queue[P]) NewPoller(destinations []string) *Poller[P] {
	p := &Poller[P]{queue: q, destinations: JSONList(destinations)}
	p.dest = append([]any{&p.row.ID, &p.row.OrderingKey, &p.row.Created, &p.row.Destination}, q.fields(&p.row.Payload)...)
	p.dest = append(p.dest, &p.row.Blocked)
	return p
}

// Poll calls f for each row of the next batch, in the order of their ids. It returns
// a row again until that is deleted, parked or held. f must not use the database.
func (p *Poller[P]) Poll(ctx context.Context, f func(PendingRow[P])) error {
	var ids idRange
	err := p.queue.store.Read(ctx, func(tx Tx) error {
		return p.queue.ops.poll(tx, p.destinations, &p.watermark, p.dest, func() {
			ids.add(p.row.ID)
			f(p.row)
		})
	})
	p.row = PendingRow[P]{} // so that an idle Poller keeps no payload alive
	if err == nil {
		p.watermark.afterPoll(ids)
	}
	return err
}

// ObserveInserts lets later polls skip the ids that can have no rows any more. Call it
// every few seconds. write must run its argument through Store.Write: that commit makes
// the last id durable, so that the database can't give it out again after a crash.
// On a database that needs no watermark, write isn't called.
func (p *Poller[P]) ObserveInserts(write func(func(Tx) error) error) error {
	watcher, ok := p.queue.ops.(insertWatcher)
	if !ok {
		return nil
	}
	var state insertState
	err := write(func(tx Tx) (err error) {
		state, err = watcher.watchInserts(tx)
		return err
	})
	if err == nil {
		p.watermark.observe(state)
	}
	return err
}

// ResetWatermark makes the next poll start from the lowest id. Call it now and then: a
// role that may not read the table's sequence can't see that someone has set it back.
func (p *Poller[P]) ResetWatermark() { p.watermark = watermark{} }
