package brokertest

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// subscribePausable returns a reader that has a lease on each of n partitions, and those in order.
func (s *suite) subscribePausable(sub broker.Subscription, n int) (*checkedReader, []*broker.Lease) {
	s.Helper()
	w := s.subscribe(s.broker, sub)
	if _, able := broker.As[broker.Pauser](w.Reader); !able {
		s.Skip("SKIPPED: the backend's Reader is no broker.Pauser")
	}
	s.until(func() bool { return len(w.leases()) == n }, w)
	return w, slices.SortedFunc(slices.Values(w.leases()), func(a, b *broker.Lease) int { return a.Partition.Compare(b.Partition) })
}

func (w *checkedReader) pauser() broker.Pauser {
	pauser, _ := broker.As[broker.Pauser](w.Reader)
	return pauser
}

func (w *checkedReader) setPaused(paused bool, leases ...*broker.Lease) {
	for _, lease := range leases {
		w.paused[lease] = paused
		w.pauser().SetPaused(lease, paused)
	}
}

// fetchFor fetches for a while, and returns how many calls that took.
func (w *checkedReader) fetchFor(d time.Duration) (calls int) {
	w.s.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); calls++ {
		w.s.ok(w.fetch(w.s.ctx, time.Until(end)))
	}
	return calls
}

// fill stores n messages of a size in a partition.
func (s *suite) fill(p broker.Partition, n, size int) {
	s.Helper()
	s.store(broker.Route{Partition: &p.ID}, slices.Repeat([]broker.Message{{Topic: p.Topic, Value: make([]byte, size)}}, n))
}

// expectWhole reads until each of the leases has given the offsets up to n, and checks that none is missing.
func (w *checkedReader) expectWhole(n int, leases ...*broker.Lease) {
	w.s.Helper()
	w.s.until(func() bool {
		return !slices.ContainsFunc(leases, func(l *broker.Lease) bool { return w.next[l] < int64(n) })
	}, w)
	if got := len(w.take(0)); got != n*len(leases) {
		w.s.Fatalf("read %d messages, want %d", got, n*len(leases))
	}
}

// The paused partition has more than the reader may hold.
func aPauseHoldsUpNoOtherPartition(s *suite) {
	const n, size = 60, 10_000
	topic := s.topic(2)
	w, leases := s.subscribePausable(broker.Subscription{Topics: []string{topic}, MaxBufferedBytes: n * size / 2}, 2)
	w.setPaused(true, leases[0])
	s.fill(leases[0].Partition, n, size)
	s.fill(leases[1].Partition, n, size)
	w.expectWhole(n, leases[1])
	w.setPaused(false, leases[0])
	w.expectWhole(n, leases[0])
}

// Partitions are paused with messages read ahead, and also from another goroutine, in the middle of a Fetch.
func pausesLeaveNoHole(s *suite) {
	const n, size = 200, 1000
	for _, group := range []string{"", newName()} {
		topic := s.topic(3)
		w, leases := s.subscribePausable(broker.Subscription{Topics: []string{topic}, Group: group, MaxBufferedBytes: 2 * n * size}, 3)
		for _, lease := range leases {
			s.fill(lease.Partition, n, size)
		}
		random := rand.New(rand.NewPCG(1, 2))
		for len(w.messages) < 2*n {
			time.Sleep(2 * time.Millisecond) // for the reader to read ahead
			w.setPaused(random.IntN(2) == 0, leases[random.IntN(2)])
			w.pauser().SetPaused(leases[2], true)
			time.AfterFunc(time.Duration(random.IntN(2000))*time.Microsecond, func() { w.pauser().SetPaused(leases[2], false) })
			s.ok(w.fetch(s.ctx, 10*time.Millisecond))
		}
		w.setPaused(false, leases...)
		w.expectWhole(n, leases...)
	}
}

func aResumeWakesFetch(s *suite) {
	topic := s.topic(2)
	w, leases := s.subscribePausable(broker.Subscription{Topics: []string{topic}, MaxWait: 2 * prompt}, 2)
	// resumeAfter has the first partition resumed during a Fetch, and expects a message of it.
	resumeAfter := func(delay time.Duration, letter string) {
		s.Helper()
		w.paused[leases[0]] = false
		time.AfterFunc(delay, func() { w.pauser().SetPaused(leases[0], false) })
		for start := time.Now(); len(w.messages) == 0; {
			s.ok(w.fetch(s.ctx, 2*prompt))
			if time.Since(start) > prompt {
				s.Fatalf("%q has not come %v after the resume", letter, prompt)
			}
		}
		w.expect(letter)
	}

	w.setPaused(true, leases...)
	s.put(topic, 0, "a")
	if calls := w.fetchFor(300 * time.Millisecond); calls > 10 {
		s.Fatalf("with all partitions paused, Fetch returned %d times in 300 ms", calls)
	}
	resumeAfter(50*time.Millisecond, "a")

	// Now a long poll for the other partition is in flight. A backend may treat a long pause differently.
	w.setPaused(false, leases[1])
	for _, length := range []time.Duration{50 * time.Millisecond, 2500 * time.Millisecond} {
		w.setPaused(true, leases[0])
		s.put(topic, 0, "b")
		w.fetchFor(length)
		resumeAfter(50*time.Millisecond, "b")
	}
}

func aPausedMemberCommitsAndHandsOver(s *suite) {
	topic, group := s.topic(2), newName()
	s.put(topic, 0, "ab")
	s.put(topic, 1, "cd")
	sub := broker.Subscription{Topics: []string{topic}, Group: group}
	withHook := sub
	withHook.Finished = func(*broker.Lease) (int64, bool) { return 2, true }
	w, leases := s.subscribePausable(withHook, 2)
	w.expect("abcd")
	w.setPaused(true, leases...)
	s.put(topic, 0, "e")
	s.put(topic, 1, "e")
	w.fetchFor(100 * time.Millisecond)
	s.ok(w.Commit(s.ctx, map[*broker.Lease]int64{leases[0]: 1, leases[1]: 1}))
	s.expectCommitted(group, topic, broker.Offsets{leases[0].Partition: 1, leases[1].Partition: 1})
	if !s.broker.Caps().Balanced {
		return
	}

	second := s.pair(w, sub, w)
	second.expect("e")
	moved := second.leases()[0].Partition
	s.expectDone(leases[moved.ID])

	// The partition comes back under a new lease, which isn't paused.
	s.ok(second.Close(s.ctx))
	s.until(func() bool {
		return slices.ContainsFunc(w.messages, func(m broker.Message) bool { return m.Partition == moved.ID })
	}, w)
}

func messagesDeletedInAPauseAreAGap(s *suite) {
	if s.harness.DeleteMessages == nil {
		s.Skip("SKIPPED: the harness has no DeleteMessages")
	}
	topic := s.topic(1)
	s.put(topic, 0, "a")
	w, leases := s.subscribePausable(broker.Subscription{Topics: []string{topic}}, 1)
	w.expect("a")
	w.setPaused(true, leases...)
	s.put(topic, 0, "bc")
	w.fetchFor(100 * time.Millisecond)
	p := leases[0].Partition
	s.harness.DeleteMessages(s.T, p)
	first := s.bounds(p).First
	s.put(topic, 0, "d")
	w.fetchFor(100 * time.Millisecond)
	w.setPaused(false, leases...)
	w.expect("d")
	w.expectMissed("a reader that was paused", broker.GapError{Partition: p, From: 1, To: first})
}

func aLogLostInAPauseIsAGap(s *suite) {
	s.needDeleteTopic()
	const n, size = 20, 10_000
	topic := s.topic(1)
	s.fill(broker.Partition{Topic: topic}, n, size)
	w, leases := s.subscribePausable(broker.Subscription{Topics: []string{topic}, MaxBufferedBytes: n * size}, 1)
	read := int64(len(w.take(1))) // one Fetch can't return all
	w.setPaused(true, leases...)
	w.fetchFor(100 * time.Millisecond)
	s.remake(topic, "a")
	w.expect("a")
	s.expectDone(leases[0])
	w.expectMissed("a reader that was paused", broker.GapError{Partition: leases[0].Partition, From: read, To: n})
}

func (s *suite) expectDone(lease *broker.Lease) {
	s.Helper()
	select {
	case <-lease.Done():
	case <-time.After(prompt):
		s.Fatalf("the lease on %s has ended, and Done is still open", lease.Partition)
	}
}

// A handler's context ends with Done, so that must not wait for a call of Fetch.
func doneIsClosedWhenALeaseEnds(s *suite) {
	topic := s.topic(2)
	sub := broker.Subscription{Topics: []string{topic}, Group: newName()}
	w := s.subscribe(s.broker, sub)
	s.until(func() bool { return len(w.leases()) == 2 }, w)
	leases := w.leases()
	select {
	case <-leases[0].Done():
		s.Fatal("Done is closed while the lease lasts")
	default:
	}
	if s.broker.Caps().Balanced {
		moved := s.pair(w, sub).leases()[0].Partition
		s.expectDone(leases[slices.IndexFunc(leases, func(l *broker.Lease) bool { return l.Partition == moved })])
	}
	s.ok(w.Close(s.ctx))
	for _, lease := range leases {
		s.expectDone(lease)
	}
}
