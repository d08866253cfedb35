package inbox

import (
	"context"
	"time"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// Stats are the counts of the messages in the inbox's tables. A consumer's Health has
// those of what was handled, and says which partitions wait.
type Stats struct {
	// Parked messages have failed, and Held ones wait behind one of them, or for their turn after it.
	Parked, Held int64
	// Oldest is how long the oldest parked message has been parked, or 0 if there is none.
	Oldest time.Duration
}

// Stats counts with one query, whose time grows with the parked messages. Any replica can call it.
func (in *Inbox) Stats(ctx context.Context) (total Stats, err error) {
	all, err := in.StatsByGroup(ctx)
	for _, s := range all {
		total = total.plus(s)
	}
	return total, err
}

func (s Stats) plus(other Stats) Stats {
	return Stats{s.Parked + other.Parked, s.Held + other.Held, max(s.Oldest, other.Oldest)}
}

// StatsByGroup is Stats for each group that has run.
func (in *Inbox) StatsByGroup(ctx context.Context) (map[string]Stats, error) {
	query := in.store.Statement(`SELECT min(consumer_group), count(reason), sum(messages) - count(reason),
		coalesce(min(CASE WHEN reason IS NOT NULL THEN since END), 0) FROM ` + in.tables.parked + ` GROUP BY source
		UNION ALL SELECT consumer_group, 0, 0, 0 FROM ` + in.tables.positions)
	var (
		all   = map[string]Stats{}
		group string
		s     Stats
		since int64
	)
	err := in.store.Read(ctx, func(tx sqlstore.Tx) error {
		return tx.ForEachRow([]any{&group, &s.Parked, &s.Held, &since}, func() {
			s.Oldest = 0
			if s.Parked > 0 {
				s.Oldest = max(time.Since(time.UnixMilli(since)), 0)
			}
			all[group] = all[group].plus(s)
		}, query)
	})
	if err != nil {
		return nil, in.wrapError("count messages", err)
	}
	return all, nil
}
