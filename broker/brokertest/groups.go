package brokertest

import (
	"maps"
	"sync/atomic"

	"github.com/waybill-go/waybill/broker"
)

func (s *suite) expectCommitted(group, topic string, want broker.Offsets) {
	s.Helper()
	got, err := s.broker.Committed(s.ctx, group, topic)
	s.ok(err)
	if !maps.Equal(got, want) {
		s.Fatalf("the group has stored %v, want %v", got, want)
	}
}

func commitAndResume(s *suite) {
	topic, group := s.topic(1), newName()
	p, sub := broker.Partition{Topic: topic}, broker.Subscription{Topics: []string{topic}, Group: group}
	s.put(topic, 0, "abc")

	// Reading and closing commit nothing.
	w := s.subscribe(s.broker, sub)
	w.expect("abc")
	lease := w.leases()[0]
	s.ok(w.Close(s.ctx))
	s.is(w.Commit(s.ctx, map[*broker.Lease]int64{lease: 3}), broker.ErrRevoked)
	s.expectCommitted(group, topic, nil)

	// Exactly the message at offset 0 is committed.
	w = s.subscribe(s.broker, sub)
	w.expect("abc")
	s.ok(w.Commit(s.ctx, map[*broker.Lease]int64{w.leases()[0]: 1}))
	s.ok(w.Close(s.ctx))
	s.expectCommitted(group, topic, broker.Offsets{p: 1})

	// The stored offset wins over Start.
	sub.Start = broker.Offsets{p: 3}
	w = s.subscribe(s.broker, sub)
	w.expect("bc")
	if lease := w.leases()[0]; lease.Start != 1 || !lease.Stored {
		s.Fatalf("the lease starts at %d, stored %t", lease.Start, lease.Stored)
	}
}

func commitFromOutside(s *suite) {
	topic, group := s.topic(2), newName()
	full, empty := broker.Partition{Topic: topic}, broker.Partition{Topic: topic, ID: 1}
	s.put(topic, 0, "abc")
	s.ok(s.broker.Commit(s.ctx, group, nil))

	// Offset 0 on an empty partition is how "latest" remembers that it has started.
	want := broker.Offsets{full: 2, empty: 0}
	s.ok(s.broker.Commit(s.ctx, group, want))
	s.expectCommitted(group, topic, want)

	s.put(topic, 1, "d")
	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, Group: group, Start: broker.Offsets{empty: 1}})
	w.expect("cd")
	if s.broker.Caps().Balanced {
		s.is(s.broker.Commit(s.ctx, group, broker.Offsets{full: 0}), broker.ErrGroupActive)
		s.expectCommitted(group, topic, want)
	}
}

// pair adds a second member, and returns it once it has taken one of the two partitions.
func (s *suite) pair(first *checkedReader, sub broker.Subscription, fetching ...*checkedReader) (second *checkedReader) {
	s.Helper()
	second = s.subscribe(s.open(), sub)
	s.until(func() bool { return len(second.leases()) == 1 && len(first.leases()) <= 1 }, append(fetching, second)...)
	return second
}

func (s *suite) needBalanced() {
	if !s.broker.Caps().Balanced {
		s.Skip("SKIPPED: the backend doesn't claim Caps.Balanced")
	}
}

func rebalanceFencesTheOldOwner(s *suite) {
	s.needBalanced()
	topic, group := s.topic(2), newName()
	s.put(topic, 0, "abc")
	s.put(topic, 1, "def")
	sub := broker.Subscription{Topics: []string{topic}, Group: group}
	var asked atomic.Bool
	withHook := sub
	withHook.Finished = func(*broker.Lease) (int64, bool) { asked.Store(true); return 1, true }

	a := s.subscribe(s.broker, withHook)
	a.expect("abcdef")
	before := a.leases()
	b := s.pair(a, sub, a)

	moved := b.leases()[0]
	if !asked.Load() || moved.Start != 1 {
		s.Fatalf("the new owner starts at %d, want the old owner's last commit, 1", moved.Start)
	}
	b.take(2)
	s.ok(b.Commit(s.ctx, map[*broker.Lease]int64{moved: 3}))

	s.until(func() bool { return len(a.leases()) == 1 }, a, b)
	kept := a.leases()[0]
	late := map[*broker.Lease]int64{kept: 2}
	for _, lease := range before {
		if lease.Partition == moved.Partition {
			late[lease] = 2
		}
	}
	s.is(a.Commit(s.ctx, late), broker.ErrRevoked)
	s.expectCommitted(group, topic, broker.Offsets{moved.Partition: 3, kept.Partition: 2})

	s.ok(b.Close(s.ctx))
	s.until(func() bool { return len(a.leases()) == 2 }, a)
}

func idleMemberHoldsUpNoRebalance(s *suite) {
	s.needBalanced()
	topic := s.topic(2)
	s.put(topic, 0, "a")
	s.put(topic, 1, "b")
	sub := broker.Subscription{Topics: []string{topic}, Group: newName()}
	idle := s.subscribe(s.broker, sub)
	idle.expect("ab")
	if got := s.pair(idle, sub).take(1); got[0].Offset != 0 {
		s.Fatalf("the new member began at %s, though nothing was committed", got[0].Place())
	}
}

func aMemberKnowsTheOthersPartitions(s *suite) {
	s.needBalanced()
	topic := s.topic(2)
	s.put(topic, 0, "a")
	s.put(topic, 1, "b")
	sub := broker.Subscription{Topics: []string{topic}, Group: newName()}
	first := s.subscribe(s.broker, sub)
	member, able := broker.As[broker.GroupMember](first.Reader)
	if !able {
		s.Skip("SKIPPED: the backend's Reader is no broker.GroupMember")
	}
	withOthers := func(partitions ...broker.Partition) bool {
		theirs, err := member.AssignedToOthers(s.ctx, partitions)
		s.ok(err)
		return theirs
	}
	if withOthers(broker.Partition{Topic: topic}) {
		s.Fatal("a group's only member says that another has a partition")
	}

	first.expect("ab")
	second := s.pair(first, sub, first)
	moved := second.leases()[0].Partition
	kept := broker.Partition{Topic: topic, ID: 1 - moved.ID}
	s.until(func() bool { return withOthers(moved) }, first, second)
	if withOthers(moved, kept) || withOthers(broker.Partition{Topic: topic, ID: 2}) {
		s.Fatal("a member says that others have its own partition, or one that doesn't exist")
	}
}
