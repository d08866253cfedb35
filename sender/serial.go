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

// A serialProducer gives a backend without guards one message of a key at a time.
// Given two, such a backend might fail the first and store the second.
type serialProducer struct {
	broker   broker.Broker
	bypassed atomic.Bool // the backend has guards, and nothing waits here

	mu      sync.Mutex
	waiting map[string][]func() // for each key with a message in flight, the sends behind it
}

// producerFor returns the backend itself if that has guards, and otherwise s. It asks
// each time until the answer is yes, since a backend that connects late can't tell at first.
func (s *serialProducer) producerFor(key []byte) producer {
	if s.bypassed.Load() {
		return s.broker
	}
	guards := s.broker.Caps().Guards
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, busy := s.waiting[string(key)]; busy || !guards {
		return s
	}
	s.bypassed.Store(len(s.waiting) == 0)
	return s.broker
}

func (s *serialProducer) Produce(m *broker.Message, route broker.Route, done func(error)) {
	key := string(m.Key)
	finish := func(err error) {
		done(err)
		s.sendNext(key)
	}
	send := func() {
		if err := route.Guard.Check(); err != nil {
			finish(err)
		} else {
			s.broker.Produce(m, route, finish)
		}
	}
	s.mu.Lock()
	waiting, busy := s.waiting[key]
	if busy {
		waiting = append(waiting, send)
	}
	s.waiting[key] = waiting
	s.mu.Unlock()
	if !busy {
		send()
	}
}

// sendNext starts the send that waits behind the one that has just ended.
func (s *serialProducer) sendNext(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := s.waiting[key]
	if len(waiting) == 0 {
		delete(s.waiting, key)
		return
	}
	go waiting[0]() // the backend may hold its own lock during a callback
	waiting[0], s.waiting[key] = nil, waiting[1:]
}
