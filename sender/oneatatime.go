package sender

import (
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// A producer is the part of a Broker that sends.
type producer interface {
	Produce(m *broker.Message, route broker.Route, done func(error))
}

// withGuards returns a producer that obeys each message's Guard.
func withGuards(b broker.Broker) producer {
	if b.Caps().Guards {
		return b
	}
	return &oneAtATime{broker: b, waiting: map[string][]func(){}}
}

// oneAtATime gives a backend one message of a key at a time, as it might fail one and store the next.
type oneAtATime struct {
	broker broker.Broker

	mu      sync.Mutex
	waiting map[string][]func() // has each key with a message in flight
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
