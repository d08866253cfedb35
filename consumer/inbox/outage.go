package inbox

import (
	"context"
	"errors"
	"maps"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/waybill-go/waybill/internal/sqlstore"
)

// An outageRule says when so many messages fail that none is to blame. It is safe for concurrent use.
type outageRule struct {
	off bool

	mu     sync.Mutex
	recent uint32 // a bit for each of the last messages, set if it was parked
}

// It is an outage when outageFailures of the last outageWindow messages were parked.
const outageWindow, outageFailures = 32, 29

func (o *outageRule) succeeded(messages int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recent <<= messages
}

// mayPark counts a message as parked, unless this is an outage.
func (o *outageRule) mayPark() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.off && bits.OnesCount32(o.recent) >= outageFailures {
		return false
	}
	o.recent = o.recent<<1 | 1
	return true
}

// A prober tells an outage from a long run of bad messages, which must not stop a partition
// for good. It has later messages handled, in transactions that it rolls back.
type prober struct {
	probedTo   int64 // the offset after the newest message that it has seen
	parkBefore int64 // the failures before this offset are no outage
}

// waitOutOutage pauses after the waiting message at index failed has failed in an outage. That
// is then tried again, and parked if later messages have succeeded.
func (p *partition) waitOutOutage(ctx context.Context, failed int, f *failure) error {
	p.pause(ctx, "nearly every message fails, so no more are parked", f)
	p.read(ctx, 0)
	sample := p.sample(ctx, failed)
	succeeded, tried := 0, 0
	for _, i := range sample {
		switch _, err := p.apply(ctx, probe{p.newBatch(i, i+1)}); {
		case errors.Is(err, errTxEnded):
			return err
		case errors.Is(err, errNotProbed):
			continue
		case errors.Is(err, errProbePassed):
			succeeded++
		}
		tried++
		// A few successes may be messages that the handler ignores.
		if 4*succeeded >= len(sample) || isClosed(p.stream.Stopping()) {
			break
		}
	}
	if succeeded > 0 && 4*succeeded >= tried {
		p.prober.parkBefore = p.waiting[slices.Max(sample)].Offset
		p.outage.succeeded(outageWindow)
	}
	return nil
}

// sample picks waiting messages to probe, each the next of its key: the newest of those
// that have arrived since the last time, or else any.
func (p *partition) sample(ctx context.Context, failed int) (indexes []int) {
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
	for lane, i := range firstOf {
		if i > failed && !blocked[lane] {
			indexes = append(indexes, i)
		}
	}
	slices.Sort(indexes)
	if fresh := slices.IndexFunc(indexes, func(i int) bool { return p.waiting[i].Offset >= p.prober.probedTo }); fresh >= 0 {
		indexes = indexes[fresh:]
	} else {
		rand.Shuffle(len(indexes), func(i, j int) { indexes[i], indexes[j] = indexes[j], indexes[i] })
	}
	p.prober.probedTo = p.waiting[len(p.waiting)-1].Offset + 1
	return indexes[max(len(indexes)-outageWindow, 0):]
}

// A probe is the job that handles one message and rolls back.
type probe struct{ *batch }

var (
	errProbePassed = errors.New("the probe has passed")
	errNotProbed   = errors.New("the message is a repeat, or its key is blocked")
)

func (probe) record(_ sqlstore.Shared, _ *revision, handled int) error {
	if handled == 0 {
		return errNotProbed
	}
	return errProbePassed
}
