package inbox

import (
	"math/bits"
	"sync"
	"time"
)

// An outageRule says when so many messages fail that none is to blame, and the rest should stay
// in the topic. Messages get into the tables by being parked or held, so it limits both.
// It is safe for concurrent use.
type outageRule struct {
	off bool

	mu     sync.Mutex
	recent uint32 // a bit for each of the last messages that reached the handler, set if it was parked
	// Since the last success.
	held      int
	heldLanes map[int64]bool // at most outageKeys
	keyless   bool           // messages without a key were held, which may be of any number of orders

	lastStored time.Time
}

const (
	// It is an outage when this many of the last 32 messages were parked.
	outageFailures = 29
	// Or when outageHolds messages of outageKeys keys were held, and none has succeeded.
	outageHolds, outageKeys = 1000, 3
	// trickle is how often an outage lets a little into the tables anyway. Some runs of bad
	// messages can't be told from an outage, and must not stop a partition for good.
	trickle = 10 * time.Second
)

func (o *outageRule) succeeded(messages int) {
	if messages == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recent, o.held, o.heldLanes, o.keyless = o.recent<<messages, 0, nil, false
}

// note counts a batch that has committed, and in which the handler got some messages.
func (o *outageRule) note(b *batch, handled int) {
	o.succeeded(handled)
	if handled > 0 || len(b.toHold) == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.heldLanes == nil {
		o.heldLanes = map[int64]bool{}
	}
	o.held, o.lastStored = o.held+len(b.toHold)-len(b.parked), time.Now()
	for _, i := range b.toHold {
		o.keyless = o.keyless || b.messages[i].Key == nil
		if len(o.heldLanes) < outageKeys {
			o.heldLanes[b.lanes[i]] = true
		}
	}
}

// mayPark counts a message as parked, unless this is an outage.
func (o *outageRule) mayPark() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.off && bits.OnesCount32(o.recent) >= outageFailures && time.Since(o.lastStored) < trickle {
		return false
	}
	o.recent, o.lastStored = o.recent<<1|1, time.Now()
	return true
}

// holdsTooMany reports whether messages should be held only to reach one that can be handled.
func (o *outageRule) holdsTooMany() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.off && o.held >= outageHolds && (o.keyless || len(o.heldLanes) >= outageKeys)
}

// mayTrickle reports whether nothing has been stored for long.
func (o *outageRule) mayTrickle() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.lastStored) >= trickle
}
