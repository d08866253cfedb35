package consumer

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/checkpoint"
	"github.com/waybill-go/waybill/internal/fetcher"
)

// stallTimeout is how long a wait that is past its deadline may go without progress. It is
// longer than a dead member's session time-out, and a transaction's default time-out.
const stallTimeout = 75 * time.Second

// recheckInterval limits a fetch or a sleep while there is something else to check.
const recheckInterval = 100 * time.Millisecond

// A logDeadline is the deadline of one AwaitUntil. When the time comes, it notes each
// partition's end offset. The wait times out only after reading up to those offsets.
type logDeadline struct {
	consumer *Consumer
	at       time.Time

	ends         partitionBounds // nil until at has passed
	remaining    int64           // offsets left to read, at the last check
	lastProgress time.Time       // when remaining last changed
}

// fetchLimit returns how long the next fetch may wait for messages.
func (d *logDeadline) fetchLimit(registered bool) time.Duration {
	switch {
	case d.ends != nil || !registered:
		return recheckInterval
	case d.at.IsZero():
		return fetcher.Forever
	}
	return max(time.Until(d.at), 0)
}

// check returns an error if the wait has timed out, or is past its deadline and can't
// read on. registered is the result of ensureRegistered.
func (d *logDeadline) check(ctx context.Context, registered bool) error {
	if d.at.IsZero() || time.Now().Before(d.at) {
		return nil
	}
	c := d.consumer
	if d.ends == nil {
		bounded, cancel := context.WithTimeout(ctx, responseTimeout)
		defer cancel()
		ends, err := c.refreshBounds(bounded)
		if err != nil && ctx.Err() == nil && isTransient(err) {
			return fmt.Errorf("%w, and the log couldn't be read: %w: %s", context.DeadlineExceeded, broker.ErrUnavailable, err.Error())
		} else if err != nil {
			return err
		}
		d.ends, d.lastProgress = ends, time.Now()
	} else {
		c.checkNewPartitions(ctx)
	}
	left, known := d.countUnread()
	if left != d.remaining {
		d.remaining, d.lastProgress = left, time.Now()
	}
	switch stalled := time.Since(d.lastProgress); {
	case c.fatalErr != nil:
		return nil // the next fetch returns it
	case left == 0 && (registered && known || len(d.ends) == 0 && len(c.committer.live()) == 0):
		// Fetch once more: a lease that was just revoked may have a gap to report.
		if _, err := c.fetch(ctx, 0); err != nil || c.fatalErr != nil {
			return cmp.Or(err, c.fatalErr)
		}
		return cmp.Or(c.checkOtherMembersWaiting(ctx), context.DeadlineExceeded)
	case stalled > responseTimeout && c.fetcher.Outage() != nil:
		return fmt.Errorf("%w, and the log couldn't be read: %w", context.DeadlineExceeded, c.fetcher.Outage())
	case stalled > stallTimeout && len(c.newPartitions) > 0:
		return fmt.Errorf("%w, and the log couldn't be read: %w: the group's leader hasn't assigned the new partitions %v",
			context.DeadlineExceeded, broker.ErrUnavailable, slices.SortedFunc(maps.Keys(c.newPartitions), broker.Partition.Compare))
	case stalled > stallTimeout:
		return fmt.Errorf("%w, and the log couldn't be read: %w: a transaction is still open, or the group has assigned no partitions",
			context.DeadlineExceeded, broker.ErrUnavailable)
	}
	return nil
}

// countUnread counts the offsets left before d.ends. known is false if the count may be
// too low, because the assignment is incomplete or a log has changed.
func (d *logDeadline) countUnread() (left int64, known bool) {
	c := d.consumer
	owned := c.committer.live()
	known = c.assignmentComplete(owned) && len(c.newPartitions) == 0
	for _, ps := range owned {
		ends := d.ends[ps.lease.Partition]
		known = known && !ps.logChanged()
		if !checkpoint.Remade(ps.lease.Log(), ends.Log) {
			left += max(ends.End+ends.Held-ps.deliveredTo, 0)
		}
	}
	return left, known
}
