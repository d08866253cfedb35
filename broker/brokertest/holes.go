package brokertest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
)

func aRefusalLeavesNoHole(s *suite) {
	if s.harness.LimitMessages == nil || !s.broker.Caps().Guards {
		s.Skip("SKIPPED: it needs Caps.Guards and the harness's LimitMessages")
	}
	topic := s.topic(1)
	s.harness.LimitMessages(s.T, topic, 50_000)
	noise := make([]byte, 60_000)
	rand.Read(noise)
	s.is(s.streamPast(topic, noise), broker.ErrTooLarge)
}

func aLostReplyLeavesNoHole(s *suite) {
	if s.harness.OpenLossy == nil || !s.broker.Caps().Guards {
		s.Skip("SKIPPED: it needs Caps.Guards and the harness's OpenLossy")
	}
	topic, value := s.topic(1), bytes.Repeat([]byte("U"), 64)
	lossy, lose := s.harness.OpenLossy(s.T)
	s.broker = lossy
	defer lossy.Close(s.ctx)
	lose(value)
	if err := s.streamPast(topic, value); lossy.Caps().Idempotent {
		s.ok(err)
	} else {
		s.is(err, broker.ErrOutcomeUnknown)
	}
}

// stopper is a Guard that refuses once it is set.
type stopper struct{ atomic.Bool }

func (g *stopper) Check() error {
	if g.Load() {
		return broker.ErrEarlierFailed
	}
	return nil
}

// streamPast sends two keys to one partition, and among them the fatal value, whose result it
// returns. A failure's callback takes its time, and the sending goes on meanwhile.
func (s *suite) streamPast(topic string, fatal []byte) error {
	const fatalAt = 200
	var (
		guards  [2]stopper
		heard   atomic.Bool
		pending sync.WaitGroup
		results []*error
	)
	for i := 0; i < 2*fatalAt || !heard.Load() && s.ctx.Err() == nil; i++ {
		m, guard, result := &broker.Message{Topic: topic, Key: []byte{byte(i % 2)}, Value: fmt.Append(nil, i)}, &guards[i%2], new(error)
		if m.Headers = []broker.Header{{Key: "number", Value: m.Value}}; i == fatalAt {
			m.Value = fatal
		}
		results = append(results, result)
		pending.Add(1)
		s.broker.Produce(m, broker.Route{Guard: guard}, func(err error) {
			defer pending.Done()
			if *result = err; err != nil && !guard.Load() {
				time.Sleep(50 * time.Millisecond)
				guard.Store(true)
			}
			if i == fatalAt {
				heard.Store(true)
			}
		})
		if i > 2*fatalAt {
			time.Sleep(time.Millisecond)
		}
	}
	pending.Wait()
	s.store(broker.Route{Guard: new(stopper)}, []broker.Message{{Topic: topic, Key: []byte{0}, Value: []byte("again")}})

	bounds, err := s.broker.Bounds(s.ctx, topic)
	s.ok(err)
	log := s.read(topic, int(bounds[broker.Partition{Topic: topic}].End))
	next := [2]int{0, 1}
	for _, m := range log[:len(log)-1] {
		want := next[m.Key[0]]
		if got, _ := m.Header("number"); string(got) != fmt.Sprint(want) || broker.OutcomeOf(*results[want]) == broker.NotStored {
			s.Fatalf("the log has message %s, where the next of its key is %d, with the result %v", got, want, *results[want])
		}
		next[m.Key[0]] += 2
	}
	refused := broker.OutcomeOf(*results[fatalAt]) == broker.NotStored
	for i, err := range results {
		switch {
		case i >= next[i%2] && *err == nil:
			s.Fatalf("message %d is reported as stored, and isn't in the log", i)
		case refused && i != fatalAt && (i > fatalAt && i%2 == 0) != errors.Is(*err, broker.ErrEarlierFailed):
			s.Fatalf("message %d has the result %v, when only %d was refused", i, *err, fatalAt)
		}
	}
	return *results[fatalAt]
}
