package sender

import (
	"sync"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
)

// A producer is the part of a Broker that sends.
type producer interface {
	Produce(m *broker.Message, route broker.Route, done func(error))
}

// oneAtATime gives a backend without guards one message of a key at a time, as it might fail one and store the next.
type oneAtATime struct {
	broker   broker.Broker
	needless atomic.Bool // the backend has guards, and nothing waits here

	mu      sync.Mutex
	waiting map[string][]func() // has each key with a message in flight
}

// producerFor asks until the backend has guards, since one that connects late can't tell at first.
func (o *oneAtATime) producerFor(key []byte) producer {
	if o.needless.Load() {
		return o.broker
	}
	guards := o.broker.Caps().Guards
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, busy := o.waiting[string(key)]; busy || !guards {
		return o
	}
	o.needless.Store(len(o.waiting) == 0)
	return o.broker
}

func (o *oneAtATime) Produce(m *broker.Message, route broker.Route, done func(error)) {
	key := string(m.Key)
	finish := func(err error) {
		done(err)
		o.next(key)
	}
	send := func() {
		if err := route.Guard.Check(); err != nil {
			finish(err)
		} else {
			o.broker.Produce(m, route, finish)
		}
	}
	o.mu.Lock()
	waiting, busy := o.waiting[key]
	if busy {
		waiting = append(waiting, send)
	}
	o.waiting[key] = waiting
	o.mu.Unlock()
	if !busy {
		send()
	}
}

func (o *oneAtATime) next(key string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	waiting := o.waiting[key]
	if len(waiting) == 0 {
		delete(o.waiting, key)
		return
	}
	go waiting[0]() // the backend may hold its own lock during a callback
	waiting[0], o.waiting[key] = nil, waiting[1:]
}
