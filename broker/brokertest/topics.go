package brokertest

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
)

func (s *suite) expectBounds(want map[broker.Partition]broker.Bounds, topics ...string) {
	s.Helper()
	got, err := s.broker.Bounds(s.ctx, topics...)
	s.ok(err)
	if !maps.EqualFunc(got, want, func(a, b broker.Bounds) bool { a.Log = b.Log; return a == b }) {
		s.Fatalf("bounds are %v, want %v", got, want)
	}
}

func boundsAndTimes(s *suite) {
	topic := s.topic(3)
	p := func(id int32) broker.Partition { return broker.Partition{Topic: topic, ID: id} }
	s.put(topic, 1, "a")
	s.put(topic, 2, "bc")
	time.Sleep(20 * time.Millisecond)
	s.put(topic, 2, "d")
	s.expectBounds(map[broker.Partition]broker.Bounds{p(0): {}, p(1): {End: 1}, p(2): {End: 3}}, topic)
	s.expectBounds(nil)

	// The server's clock may not be ours, so the time comes from the message.
	last := s.subscribe(s.broker, broker.Subscription{Partitions: []broker.Partition{p(2)}}).take(3)[2].Time
	for _, c := range []struct {
		at   time.Time
		want broker.Offsets
	}{
		{time.Time{}, broker.Offsets{p(0): 0, p(1): 0, p(2): 0}},
		{last.Add(-time.Hour), broker.Offsets{p(0): 0, p(1): 0, p(2): 0}},
		{last, broker.Offsets{p(0): 0, p(1): 1, p(2): 2}},
		{last.Add(time.Microsecond), broker.Offsets{p(0): 0, p(1): 1, p(2): 3}},
	} {
		got, err := s.broker.OffsetsAt(s.ctx, c.at, topic)
		s.ok(err)
		if !maps.Equal(got, c.want) {
			s.Errorf("offsets at %v from the last message are %v, want %v", c.at.Sub(last), got, c.want)
		}
	}
}

func createAndListTopics(s *suite) {
	topic := s.topic(2)
	err := broker.CreateTopic(s.ctx, s.broker, broker.Topic{Name: topic, Partitions: 7})
	if _, creates := broker.As[broker.TopicCreator](s.broker); creates {
		s.ok(err)
	} else {
		s.is(err, errors.ErrUnsupported)
	}
	s.expectBounds(map[broker.Partition]broker.Bounds{{Topic: topic}: {}, {Topic: topic, ID: 1}: {}}, topic)

	if lister, lists := broker.As[broker.TopicLister](s.broker); lists {
		names, err := lister.Topics(s.ctx)
		s.ok(err)
		if !slices.IsSorted(names) || !slices.Contains(names, topic) || slices.Contains(names, "__consumer_offsets") {
			s.Fatalf("topics are %q: want them sorted, with %s, and without the server's own", names, topic)
		}
	}
}
