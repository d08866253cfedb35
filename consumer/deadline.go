package consumer

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/fetcher"
)

// overtime is how long a wait that is past its deadline may get no further. It
// outlasts a dead member's session, and a transaction's default time-out.
const overtime = 75 * time.Second

// dealTimeout is how long a group may take to notice a new partition and deal it out.
const dealTimeout = 15 * time.Second

// retryPause is the longest fetch while a wait has something else to look at.
const retryPause = 100 * time.Millisecond

// A deadline is a time in the log: it has passed when the ends that the partitions had then are reached.
type deadline struct {
	consumer *Consumer
	at       time.Time

	ends     extents // nil before at
	left     int64   // offsets, at the last check
	progress time.Time
}

// patience is how long the next fetch may idle.
func (d *deadline) patience(cleared bool) time.Duration {
	switch {
	case d.ends != nil || !cleared:
		return retryPause
	case d.at.IsZero():
		return fetcher.Forever
	}
	return max(time.Until(d.at), 0)
}

// check returns an error once the deadline has passed, or can't be judged.
func (d *deadline) check(ctx context.Context, cleared bool) error {
	if d.at.IsZero() || time.Now().Before(d.at) {
		return nil
	}
	c := d.consumer
	if d.ends == nil {
		prompt, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		ends, err := c.survey(prompt)
		if err != nil && ctx.Err() == nil && transient(err) {
			return fmt.Errorf("%w, and the log couldn't be read: %w: %s", context.DeadlineExceeded, broker.ErrUnavailable, err.Error())
		} else if err != nil {
			return err
		}
		d.ends, d.progress = ends, time.Now()
	}
	left, known := d.unread()
	if left != d.left {
		d.left, d.progress = left, time.Now()
	}
	switch stalled := time.Since(d.progress); {
	case c.halted != nil:
		return nil // the next fetch tells
	case left == 0 && (cleared && known || len(d.ends) == 0 && len(c.committer.live()) == 0):
		// A lease that has just ended may have left a gap.
		if _, err := c.fetch(ctx, 0); err != nil || c.halted != nil {
			return cmp.Or(err, c.halted)
		}
		return cmp.Or(c.othersWaitToo(ctx), context.DeadlineExceeded)
	case stalled > answerTimeout && c.fetcher.Outage() != nil:
		return fmt.Errorf("%w, and the log couldn't be read: %w", context.DeadlineExceeded, c.fetcher.Outage())
	case stalled > overtime:
		return fmt.Errorf("%w, and the log couldn't be read: %w: a transaction is still open, or the group has dealt no partitions",
			context.DeadlineExceeded, broker.ErrUnavailable)
	}
	return nil
}

// unread counts the offsets up to the ends. known is false while leases are missing or out of date.
func (d *deadline) unread() (left int64, known bool) {
	c := d.consumer
	tracks := c.committer.live()
	// A partition that has just appeared may be nobody's yet.
	known = c.hasShare(tracks) && (c.holdsAll(tracks) || time.Since(c.grown) > dealTimeout)
	for _, t := range tracks {
		ends := d.ends[t.lease.Partition]
		if known = known && !t.outdated(); !checkpoint.Remade(t.lease.Log(), ends.Log) {
			left += max(ends.End+ends.Held-t.taken, 0)
		}
	}
	return left, known
}
