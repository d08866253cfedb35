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
	incompressible := make([]byte, 60_000)
	rand.Read(incompressible)
	s.is(s.sendAroundFailure(topic, incompressible), broker.ErrTooLarge)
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
	if err := s.sendAroundFailure(topic, value); lossy.Caps().Idempotent {
		s.ok(err)
	} else {
		s.is(err, broker.ErrOutcomeUnknown)
	}
}

// switchGuard is a Guard that refuses once it is set.
type switchGuard struct{ atomic.Bool }

func (g *switchGuard) Check() error {
	if g.Load() {
		return broker.ErrEarlierFailed
	}
	return nil
}

// sendAroundFailure sends two keys to one partition, and among them the failing value, whose result it
// returns. A failure's callback takes its time, and the sending goes on meanwhile.
func (s *suite) sendAroundFailure(topic string, failing []byte) error {
	const failingAt = 200
	var (
		guards   [2]switchGuard
		reported atomic.Bool
		pending  sync.WaitGroup
		results  []*error
	)
	for i := 0; i < 2*failingAt || !reported.Load() && s.ctx.Err() == nil; i++ {
		m, guard, result := &broker.Message{Topic: topic, Key: []byte{byte(i % 2)}, Value: fmt.Append(nil, i)}, &guards[i%2], new(error)
		m.Headers = []broker.Header{{Key: "number", Value: m.Value}}
		if i == failingAt {
			m.Value = failing
		}
		results = append(results, result)
		pending.Add(1)
		s.broker.Produce(m, broker.Route{Guard: guard}, func(err error) {
			defer pending.Done()
			*result = err
			if err != nil && !guard.Load() {
				time.Sleep(50 * time.Millisecond)
				guard.Store(true)
			}
			if i == failingAt {
				reported.Store(true)
			}
		})
		if i > 2*failingAt {
			time.Sleep(time.Millisecond)
		}
	}
	pending.Wait()
	s.store(broker.Route{Guard: new(switchGuard)}, []broker.Message{{Topic: topic, Key: []byte{0}, Value: []byte("again")}})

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
	refused := broker.OutcomeOf(*results[failingAt]) == broker.NotStored
	for i, err := range results {
		switch {
		case i >= next[i%2] && *err == nil:
			s.Fatalf("message %d is reported as stored, and isn't in the log", i)
		case refused && i != failingAt && (i > failingAt && i%2 == 0) != errors.Is(*err, broker.ErrEarlierFailed):
			s.Fatalf("message %d has the result %v, when only %d was refused", i, *err, failingAt)
		}
	}
	return *results[failingAt]
}
