package outbox

import (
	"context"
	"time"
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
	var (
		all    = map[string]Stats{}
		name   string
		s      Stats
		millis int64
	)
	err := o.read(ctx, func(tx session) error {
		return tx.each([]any{&name, &s.Pending, &millis, &s.Parked, &s.Held}, func() {
			s.Oldest = time.Duration(millis) * time.Millisecond
			all[name] = all[name].plus(s)
		}, o.sql.stats)
	})
	if err != nil {
		return nil, o.failed("count rows", err)
	}
	return all, nil
}
