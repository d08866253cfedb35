package inbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// A lookAhead is what a partition in an outage has found out about its later messages. A long run
// of bad messages looks like an outage too, and must not hold up the good ones after it.
type lookAhead struct {
	failed     int64 // the message that had failed when it looked
	parkBefore int64 // the failures before this offset are no outage
	holdBefore int64 // the message before this offset can be handled
}

const whyOutage = "nearly every message fails, so the rest stay in the topic"

// mayHold returns how many of the waiting messages the next batch can take, when too many have
// been held. That is any number while a later one can be handled. Without one, it pauses.
func (p *partition) mayHold(ctx context.Context) int {
	const trickleSize = 100
	if p.waiting[0].Offset >= p.lookAhead.holdBefore {
		switch next := p.unblocked(ctx); {
		case len(next) > 0:
			p.lookAhead.holdBefore = p.waiting[next[len(next)-1]].Offset + 1
		case p.outage.mayTrickle():
			return trickleSize
		default:
			p.pause(ctx, whyOutage, errors.New("all that it has read is behind parked messages"))
			return 0
		}
	}
	return len(p.waiting)
}

// waitOutOutage pauses after the waiting message at index failed has failed in an outage. Then it has
// the newest messages handled, in transactions that it rolls back. If so many pass that under
// nine tenths of all would fail, the failures are no outage.
func (p *partition) waitOutOutage(ctx context.Context, failed int, f *failure) error {
	p.pause(ctx, whyOutage, f)
	next := p.unblocked(ctx)
	passes, failures, others := 0, 0, len(next)
	for _, i := range slices.Backward(next) {
		if i <= failed || failures > passes+4 || isClosed(p.stream.Stopping()) {
			break
		}
		c := new(calls)
		switch err := p.apply(ctx, probe{p.newBatch(i, i+1)}, c); {
		case errors.Is(err, errTxEnded):
			return err
		case !errors.Is(err, errProbed):
			failures++
		default:
			passes, others = passes+c.matched, others-1
		}
		if passes > 0 && 9*passes >= others {
			p.lookAhead.failed, p.lookAhead.parkBefore = p.waiting[failed].Offset, p.waiting[i].Offset
			break
		}
	}
	return nil
}

// unblocked reads all that the stream has, and returns the indexes of the waiting messages that
// could be handled now: the first of each key that isn't blocked.
func (p *partition) unblocked(ctx context.Context) []int {
	p.read(ctx, 0)
	firstOf := map[int64]int{}
	for i := range slices.Backward(p.waiting) {
		firstOf[p.from.lane(&p.waiting[i])] = i
	}
	var blocked map[int64]bool
	err := p.query(ctx, func(tx sqlstore.Tx) (err error) {
		blocked, err = p.keys.blocked(tx, slices.Collect(maps.Keys(firstOf)))
		return err
	})
	if err != nil {
		return nil // the next transaction reports it
	}
	maps.DeleteFunc(firstOf, func(lane int64, _ int) bool { return blocked[lane] })
	return slices.Sorted(maps.Values(firstOf))
}

// A probe is the job that handles one message and rolls back.
type probe struct{ *batch }

var errProbed = errors.New("the probe is over")

// record runs the batch's statements first, since they fail if the handler has hidden an error.
func (p probe) record(tx sqlstore.Shared, claimed *revision, handled int) error {
	return cmp.Or(p.batch.record(tx, claimed, handled), errProbed)
}
