package batcher

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/routing"
)

// maxMetadataAge is for how many refresh intervals a topic's partition count is used. After that, messages
// wait for a new look-up.
const maxMetadataAge = 10

// A topic routes messages to its partitions' queues. The Batcher's lock guards it.
type topic struct {
	name     string
	router   *routing.Router
	queues   []*partitionQueue // never shrinks, so that a partition keeps its one queue
	count    int32
	loadedAt time.Time // when count was asked for; zero if it isn't to be trusted

	lookingUp bool
	// unrouted wait for a look-up. While there are any, later messages join them.
	unrouted []unrouted
}

type unrouted struct {
	item
	route broker.Route
}

// routeOrWait puts a message in its partition's queue, or makes it wait for a look-up.
func (b *Batcher) routeOrWait(it item, route broker.Route, now time.Time) {
	t := b.topics[it.Message.Topic]
	if t == nil {
		t = &topic{name: it.Message.Topic, router: routing.New(b.cfg.Hash)}
		b.topics[t.name] = t
	}
	age := now.Sub(t.loadedAt)
	if len(t.unrouted) == 0 && age/maxMetadataAge < b.cfg.RefreshInterval {
		// A partition that is unknown may be new, so only a fresh look-up refuses it.
		if id, err := t.router.Pick(it.Message, route, t.count); err == nil {
			b.enqueue(t.queues[id], it)
			if age >= b.cfg.RefreshInterval {
				b.refresh(t)
			}
			return
		}
	}
	t.unrouted = append(t.unrouted, unrouted{item: it, route: route})
	b.refresh(t)
}

// refresh starts a look-up, unless one is running.
func (b *Batcher) refresh(t *topic) {
	if t.lookingUp {
		return
	}
	t.lookingUp = true
	b.workers.Go(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for tries := 0; ; tries++ {
			b.lookUp(t, tries)
			if len(t.unrouted) == 0 {
				break
			}
		}
		t.lookingUp = false
		if len(t.queues) == 0 {
			delete(b.topics, t.name) // or each mistyped topic name would leak an entry
		}
	})
}

// lookUp asks once, and routes or fails the waiting messages if the answer allows it.
func (b *Batcher) lookUp(t *topic, tries int) {
	asked, covered := time.Now(), len(t.unrouted)
	deadline := asked.Add(b.cfg.DeliveryTimeout)
	if covered > 0 {
		deadline = b.deadline(&t.unrouted[0].item)
	}
	ctx, cancel := context.WithDeadline(b.ctx, deadline)
	defer cancel()
	var (
		nodes []int
		err   error
	)
	b.unlocked(func() { nodes, err = b.cfg.Lookup(ctx, t.name) })

	switch {
	case err == nil:
		t.setPartitions(nodes, asked)
		b.routeWaiting(t, covered)
	case ctx.Err() == nil && !errors.Is(err, broker.ErrUnavailable):
		t.loadedAt = time.Time{}
		if covered > 0 {
			b.failWaiting(t, err)
		}
	case covered > 0:
		b.backOff(tries, deadline)
		if err := b.giveUpReason(t.unrouted[0].item, err); err != nil {
			b.failWaiting(t, err)
		}
	}
}

func (t *topic) setPartitions(nodes []int, asked time.Time) {
	t.count, t.loadedAt = int32(len(nodes)), asked
	for id, node := range nodes {
		if id == len(t.queues) {
			t.queues = append(t.queues, &partitionQueue{topic: t, id: int32(id)})
		}
		t.queues[id].node = node
	}
}

// routeWaiting moves the waiting messages to their queues. Only the first covered of them were waiting when
// the look-up began, so only those fail for an unknown partition. A later one waits for the next look-up.
func (b *Batcher) routeWaiting(t *topic, covered int) {
	for ; len(t.unrouted) > 0; covered-- {
		u := t.unrouted[0]
		id, err := t.router.Pick(u.Message, u.route, t.count)
		if err != nil && covered <= 0 {
			return
		}
		t.unrouted = t.unrouted[1:]
		if err != nil {
			b.finish([]item{u.item}, err)
		} else {
			b.enqueue(t.queues[id], u.item)
		}
	}
	t.unrouted = nil
}

// failWaiting fails every message that waits for a look-up.
func (b *Batcher) failWaiting(t *topic, err error) {
	items := make([]item, len(t.unrouted))
	for i, u := range t.unrouted {
		items[i] = u.item
	}
	// Clearing loadedAt makes a message that a callback sends wait for the next look-up.
	t.unrouted, t.loadedAt = nil, time.Time{}
	b.finish(items, err)
}
