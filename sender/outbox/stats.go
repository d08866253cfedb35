package outbox

import (
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// Stats are the counts of committed rows that aren't sent yet.
type Stats struct {
	// Pending rows wait for the relay.
	Pending int64
	// Oldest is the age of the first pending row, or 0 if there is none.
	Oldest time.Duration
	// Parked rows were refused by the broker, and Held rows wait behind one of them.
	Parked, Held int64
}

func (s Stats) plus(other Stats) Stats {
	return Stats{s.Pending + other.Pending, max(s.Oldest, other.Oldest), s.Parked + other.Parked, s.Held + other.Held}
}

// Stats counts with one query, whose time grows with the backlog. Any replica can call it.
func (o *Outbox) Stats(ctx context.Context) (total Stats, err error) {
	all, err := o.StatsByDestination(ctx)
	for _, s := range all {
		total = total.plus(s)
	}
	return total, err
}

// StatsByDestination is Stats for each destination that has rows, or has had a relay.
func (o *Outbox) StatsByDestination(ctx context.Context) (map[string]Stats, error) {
	// One query, so that a row that moves between the tables is counted once.
	query := o.store.Statement(fmt.Sprintf(`SELECT destination, count(*), min(created), 0, 0 FROM %s GROUP BY destination
		UNION ALL SELECT destination, 0, 0, count(reason), count(*) - count(reason) FROM %s GROUP BY destination
		UNION ALL SELECT destination, 0, 0, 0, 0 FROM %s`, o.tables.pending, o.tables.held, o.tables.relays))
	var (
		all     = map[string]Stats{}
		name    string
		s       Stats
		created int64
	)
	err := o.store.Read(ctx, func(tx sqlstore.Tx) error {
		now, err := o.store.Now(tx)
		if err != nil {
			return err
		}
		return tx.ForEachRow([]any{&name, &s.Pending, &created, &s.Parked, &s.Held}, func() {
			s.Oldest = 0
			if s.Pending > 0 {
				s.Oldest = time.Duration(now-created) * time.Millisecond
			}
			all[name] = all[name].plus(s)
		}, query)
	})
	if err != nil {
		return nil, o.wrapError("count rows", err)
	}
	return all, nil
}
