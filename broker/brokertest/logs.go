package brokertest

import (
	"errors"
	"maps"
	"time"

	"github.com/waybill-go/waybill/broker"
)

func (s *suite) locator() broker.Locator {
	locator, ok := broker.As[broker.Locator](s.broker)
	if !ok {
		s.Skip("SKIPPED: the backend is no broker.Locator")
	}
	return locator
}

func (s *suite) bounds(p broker.Partition) broker.Bounds {
	s.Helper()
	bounds, err := s.broker.Bounds(s.ctx, p.Topic)
	s.ok(err)
	return bounds[p]
}

// remake deletes a topic of one partition, makes it anew, and stores the letters in it.
func (s *suite) remake(topic, letters string) {
	s.Helper()
	s.harness.DeleteTopic(s.T, topic)
	fresh := *s
	fresh.broker = s.open() // the first sends of a producer that knew the old topic may fail
	fresh.create(topic, 1)
	fresh.put(topic, 0, letters)
}

func (s *suite) needDeleteTopic() {
	if s.harness.DeleteTopic == nil {
		s.Skip("SKIPPED: the harness has no DeleteTopic")
	}
}

func deletedMessagesAreAGap(s *suite) {
	if s.harness.DeleteMessages == nil {
		s.Skip("SKIPPED: the harness has no DeleteMessages")
	}
	topic, behind, abreast := s.topic(1), newName(), newName()
	p, topics := broker.Partition{Topic: topic}, []string{topic}
	s.put(topic, 0, "abc")
	s.ok(s.broker.Commit(s.ctx, behind, broker.Offsets{p: 1}))
	s.harness.DeleteMessages(s.T, p)
	first := s.bounds(p).First
	s.ok(s.broker.Commit(s.ctx, abreast, broker.Offsets{p: first}))
	s.put(topic, 0, "d")

	for name, c := range map[string]struct {
		sub  broker.Subscription
		from int64 // of the gap
	}{
		"a stored offset":             {broker.Subscription{Topics: topics, Group: behind}, 1},
		"a start":                     {broker.Subscription{Topics: topics, Start: broker.Offsets{p: 2}}, 2},
		"a partition newer than Logs": {broker.Subscription{Topics: topics, Logs: map[broker.Partition]broker.Log{}}, 0},
		"a stored offset at the edge": {broker.Subscription{Topics: topics, Group: abreast}, first},
		"no position":                 {broker.Subscription{Topics: topics, Group: newName()}, first},
	} {
		w := s.subscribe(s.broker, c.sub)
		w.expect("d")
		var want []broker.GapError
		if c.from < first {
			want = append(want, broker.GapError{Partition: p, From: c.from, To: first})
		}
		w.expectMissed(name, want...)
	}
}

func aRemadeTopicIsReadFromItsStart(s *suite) {
	s.needDeleteTopic()
	topic, group := s.topic(1), newName()
	s.put(topic, 0, "abc")
	alone := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}})
	member := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, Group: group})
	alone.expect("abc")
	member.expect("abc")
	old := member.leases()[0]

	s.remake(topic, "defgh")
	// Whether or not the server refuses it, this commit must not count.
	if err := member.Commit(s.ctx, map[*broker.Lease]int64{old: 3}); err != nil {
		s.is(err, broker.ErrRevoked)
	}
	stored, err := s.broker.Committed(s.ctx, group, topic)
	s.ok(err)
	if stored[broker.Partition{Topic: topic}] != 0 {
		s.Fatalf("an offset of the deleted topic counts in the new one: %v", stored)
	}
	for _, w := range []*checkedReader{alone, member} {
		w.expect("defgh")
		w.expectMissed("a reader that had read all")
	}
	if !old.Revoked() {
		s.Fatal("a lease outlives its topic")
	}
}

func aPositionNamesItsLog(s *suite) {
	s.needDeleteTopic()
	locator, topic, group := s.locator(), s.topic(1), newName()
	p := broker.Partition{Topic: topic}
	s.put(topic, 0, "abc")
	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}})
	w.expect("abc")
	saved := broker.Positions{p: {Offset: 2, Log: w.leases()[0].Log()}}
	resume := broker.Subscription{Topics: []string{topic}, Start: saved.Offsets(), Logs: map[broker.Partition]broker.Log{p: saved[p].Log}}
	expect := func(offset int64, letters string) {
		s.Helper()
		located, err := locator.Locate(s.ctx, saved)
		s.ok(err)
		if located[p].Offset != offset || located[p].Log.ID != s.bounds(p).Log.ID {
			s.Fatalf("%+v is located at %+v, want offset %d of %+v", saved[p], located[p], offset, s.bounds(p).Log)
		}
		s.subscribe(s.broker, resume).expect(letters)
	}
	expect(2, "c")
	s.remake(topic, "defg")
	expect(0, "defg")

	if err := locator.CommitCheckpoint(s.ctx, group, broker.Checkpoint{Positions: saved}); err != nil {
		s.is(err, broker.ErrRevoked)
	}
	s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, Group: group}).expect("defg")
}

func aDeletedTopicDisturbsNoOther(s *suite) {
	s.needDeleteTopic()
	doomed, kept := s.topic(1), s.topic(1)
	s.put(doomed, 0, "a")
	var readers []*checkedReader
	for _, group := range []string{"", newName()} {
		w := s.subscribe(s.broker, broker.Subscription{Topics: []string{doomed, kept}, Group: group})
		w.expect("a")
		readers = append(readers, w)
	}
	s.harness.DeleteTopic(s.T, doomed)
	for _, w := range readers {
		s.until(func() bool { return len(w.leases()) == 1 && w.leases()[0].Partition.Topic == kept }, w)
	}
	s.put(kept, 0, "b")
	for _, w := range readers {
		w.expect("b")
		w.expectMissed("a reader that had read all")
	}
}

func whatALostLogHeldIsReported(s *suite) {
	s.needDeleteTopic()
	topic := s.topic(1)
	s.put(topic, 0, "abc")
	// The caller has finished only the first, so the next lease of the same log would begin there.
	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, Unfinished: func(*broker.Lease) int64 { return 1 }})
	w.expect("abc")
	s.remake(topic, "d")
	w.expect("d")
	if len(w.gaps) != 1 || !w.gaps[0].Lease.Revoked() || *w.gaps[0].Unread(1) != (broker.GapError{Partition: w.gaps[0].Lease.Partition, From: 1, To: 3}) {
		s.Fatalf("got the gaps %+v, want one up to offset 3 under a dead lease", w.gaps)
	}
}

func notesAreKept(s *suite) {
	locator, topic, group := s.locator(), s.topic(2), newName()
	full, empty := broker.Partition{Topic: topic}, broker.Partition{Topic: topic, ID: 1}
	s.put(topic, 0, "abc")
	expect := func(offset int64, note string) {
		s.Helper()
		got, err := locator.Checkpoint(s.ctx, group, topic)
		s.ok(err)
		if got.Positions[full].Offset != offset || got.Notes[full] != note || got.Notes[empty] != note {
			s.Fatalf("the group has %+v, want offset %d and the note %q", got, offset, note)
		}
	}
	const first, second = "v=1&t=2", "v=1&a=b.c"
	s.ok(locator.CommitCheckpoint(s.ctx, group, broker.Checkpoint{
		Positions: broker.Positions{full: {Offset: 1}, empty: {}}, Notes: map[broker.Partition]string{full: first, empty: first},
	}))
	expect(1, first)
	s.ok(s.broker.Commit(s.ctx, group, broker.Offsets{full: 2}))
	expect(2, first)

	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, Group: group})
	s.until(func() bool { return len(w.leases()) == 2 && len(w.messages) == 1 }, w)
	next := map[*broker.Lease]int64{}
	for _, lease := range w.leases() {
		if lease.Note() != first {
			s.Fatalf("the lease on %s has the note %q", lease.Partition, lease.Note())
		}
		lease.SetNote(second)
		next[lease] = w.next[lease]
	}
	s.ok(w.Commit(s.ctx, next))
	expect(3, second)

	// Members see each other by their notes, so one's must not replace another's.
	own := w.leases()[0]
	own.SetNote(first)
	s.ok(w.Commit(s.ctx, map[*broker.Lease]int64{own: next[own]}))
	want := map[broker.Partition]string{full: second, empty: second}
	want[own.Partition] = first
	got, err := locator.Checkpoint(s.ctx, group, topic)
	s.ok(err)
	if !maps.Equal(got.Notes, want) {
		s.Fatalf("after a commit on %s alone, the notes are %v, want %v", own.Partition, got.Notes, want)
	}
}

func aGroupHasOneReaderPerPartition(s *suite) {
	topic := s.topic(1)
	sub := broker.Subscription{Topics: []string{topic}, Group: newName()}
	s.put(topic, 0, "a")
	first := s.subscribe(s.broker, sub)
	first.expect("a")
	r, err := s.open().Subscribe(s.ctx, sub)
	if errors.Is(err, broker.ErrGroupActive) && !s.broker.Caps().Balanced {
		return
	}
	s.ok(err)
	second := s.checkReader(r)
	for start := time.Now(); time.Since(start) < time.Second; {
		s.ok(errors.Join(first.fetch(s.ctx, 50*time.Millisecond), second.fetch(s.ctx, 50*time.Millisecond)))
	}
	s.until(func() bool { return len(first.leases())+len(second.leases()) == 1 }, first, second)
	owner, other := first, second
	if len(second.leases()) == 1 {
		owner, other = second, first
	}
	s.ok(owner.Close(s.ctx))
	s.until(func() bool { return len(other.leases()) == 1 }, other)
}
