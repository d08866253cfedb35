package batcher

import (
	"context"
	"errors"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/routing"
)

// trustedIntervals is for how many refresh intervals a partition count routes
// messages. After a longer silence they wait for a new one.
const trustedIntervals = 10

// A topic routes messages to its partitions' queues. The Batcher's lock guards it.
type topic struct {
	name   string
	router *routing.Router
	queues []*queue // it never shrinks, so that a partition has one queue for good
	count  int32
	seen   time.Time // when count was asked for; zero if it isn't to be trusted

	looking bool
	// unrouted wait for a look-up. While there are any, later messages join them.
	unrouted []unrouted
}

type unrouted struct {
	item
	route broker.Route
}

// admit queues a message, or has it wait for a look-up.
func (b *Batcher) admit(it item, route broker.Route, now time.Time) {
	t := b.topics[it.Message.Topic]
	if t == nil {
		t = &topic{name: it.Message.Topic, router: routing.New(b.cfg.Hash)}
		b.topics[t.name] = t
	}
	age := now.Sub(t.seen)
	if len(t.unrouted) == 0 && age/trustedIntervals < b.cfg.RefreshInterval {
		// A partition that is unknown may be new, so only a fresh look-up refuses it.
		if id, err := t.router.Pick(it.Message, route, t.count); err == nil {
			if b.enqueue(t.queues[id], it); age >= b.cfg.RefreshInterval {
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
	if t.looking {
		return
	}
	t.looking = true
	b.workers.Go(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for tries := 0; ; tries++ {
			if b.lookUp(t, tries); len(t.unrouted) == 0 {
				break
			}
		}
		if t.looking = false; len(t.queues) == 0 {
			delete(b.topics, t.name) // mistyped names must not add up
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
	ctx, cancel := context.WithDeadline(b.life, deadline)
	defer cancel()
	var (
		nodes []int
		err   error
	)
	b.unlocked(func() { nodes, err = b.cfg.Lookup(ctx, t.name) })

	switch {
	case err == nil:
		t.learn(nodes, asked)
		b.route(t, covered)
	case ctx.Err() == nil && !errors.Is(err, broker.ErrUnavailable):
		t.seen = time.Time{}
		if covered > 0 {
			b.refuse(t, err)
		}
	case covered > 0:
		b.pause(tries, deadline)
		if err := b.overdue(t.unrouted[0].item, err); err != nil {
			b.refuse(t, err)
		}
	}
}

func (t *topic) learn(nodes []int, asked time.Time) {
	t.count, t.seen = int32(len(nodes)), asked
	for id, node := range nodes {
		if id == len(t.queues) {
			t.queues = append(t.queues, &queue{topic: t, id: int32(id)})
		}
		t.queues[id].node = node
	}
}

// route moves the waiting messages to their queues. The count is new enough
// to refuse only the first covered of them.
func (b *Batcher) route(t *topic, covered int) {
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

// refuse fails every waiting message.
func (b *Batcher) refuse(t *topic, err error) {
	items := make([]item, len(t.unrouted))
	for i, u := range t.unrouted {
		items[i] = u.item
	}
	// With no count to trust, what comes during the callbacks waits for the next look-up.
	t.unrouted, t.seen = nil, time.Time{}
	b.finish(items, err)
}
