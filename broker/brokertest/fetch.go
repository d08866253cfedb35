package brokertest

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// prompt is far above the waits that the tests ask for, so that a loaded machine passes.
const prompt = 10 * time.Second

func startOffsets(s *suite) {
	topic := s.topic(3)
	s.put(topic, 0, "abc")
	s.put(topic, 1, "de")
	s.put(topic, 2, "f")
	start := broker.Offsets{{Topic: topic, ID: 0}: 2, {Topic: topic, ID: 2}: 1}
	for _, group := range []string{"", newName()} {
		w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, Group: group, Start: start})
		w.expect("cde")
		s.until(func() bool { return len(w.leases()) == 3 }, w)
		for _, lease := range w.leases() {
			if lease.Start != start[lease.Partition] || lease.Stored {
				s.Errorf("the lease on %s starts at %d, stored %t", lease.Partition, lease.Start, lease.Stored)
			}
		}
	}
}

func chosenPartitions(s *suite) {
	topic := s.topic(3)
	s.put(topic, 0, "a")
	s.put(topic, 1, "bc")
	s.put(topic, 2, "d")
	w := s.subscribe(s.broker, broker.Subscription{Partitions: []broker.Partition{{Topic: topic, ID: 1}}})
	w.expect("bc")
	if len(w.leases()) != 1 {
		s.Fatalf("got %d leases for one partition", len(w.leases()))
	}
	if err := w.Commit(s.ctx, map[*broker.Lease]int64{w.leases()[0]: 1}); err == nil {
		s.Fatal("a reader in no group committed")
	}
}

func patternsAndLateTopics(s *suite) {
	base := newName()
	early, late, other := base+"-1", base+"-2", base+"-x"
	s.create(early, 1)
	s.create(other, 1)
	s.put(early, 0, "a")
	s.put(other, 0, "x")

	var readers []*checkedReader
	for _, group := range []string{"", newName()} {
		readers = append(readers, s.subscribe(s.broker, broker.Subscription{Topics: []string{early, late}, Group: group}))
	}
	for _, group := range []string{"", newName()} {
		sub := broker.Subscription{Pattern: regexp.MustCompile("^" + base + `-\d$`), Group: group}
		if _, lists := broker.As[broker.TopicLister](s.broker); lists {
			readers = append(readers, s.subscribe(s.broker, sub))
		} else {
			_, err := s.broker.Subscribe(s.ctx, sub)
			s.is(err, errors.ErrUnsupported)
		}
	}
	for _, w := range readers {
		w.expect("a")
		if w.leases()[0].Partition.Topic != early {
			s.Fatal("got a lease on", w.leases()[0].Partition)
		}
		// An assignor may take the lease back when the topics change; then "a" must not come again.
		_ = w.Commit(s.ctx, map[*broker.Lease]int64{w.leases()[0]: 1})
	}
	s.create(late, 2)
	s.put(late, 0, "b")
	s.put(late, 1, "c")
	for _, w := range readers {
		w.expect("bc")
	}
}

func receivedBytesAreKept(s *suite) {
	topic := s.topic(1)
	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}})
	pair := func(text string) []broker.Message {
		m := broker.Message{Topic: topic, Key: []byte(text), Value: []byte(text), Headers: []broker.Header{{Key: "h", Value: []byte(text)}}}
		s.store(partition0, []broker.Message{m, m})
		return w.take(2)
	}
	kept := pair("first")
	for _, m := range kept {
		junk := make([]byte, 40)
		_, _, _ = append(m.Key, junk...), append(m.Value, junk...), append(m.Headers[0].Value, junk...)
		_ = append(m.Headers, broker.Header{Key: "junk"})
	}
	for range 5 {
		pair("later")
	}
	for _, m := range kept {
		if value, _ := m.Header("h"); string(m.Key)+string(m.Value)+string(value) != "firstfirstfirst" {
			s.Fatalf("a kept message changed: %+v", m)
		}
	}
}

func fetchWaitsAndWakes(s *suite) {
	topic := s.topic(1)
	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, MaxWait: 2 * prompt})
	s.put(topic, 0, "a")
	w.expect("a")

	start := time.Now()
	s.ok(w.fetch(s.ctx, 0))
	s.ok(w.fetch(s.ctx, 100*time.Millisecond))
	if s.broker.Caps().LongPoll {
		if time.Since(start) < 100*time.Millisecond {
			s.Fatal("an empty long poll returned early")
		}
		short, cancel := context.WithTimeout(s.ctx, 100*time.Millisecond)
		defer cancel()
		s.is(w.fetch(short, 2*prompt), context.DeadlineExceeded)

		m := broker.Message{Topic: topic, Value: []byte("b")}
		time.AfterFunc(100*time.Millisecond, func() { s.broker.Produce(&m, partition0, func(error) {}) })
		s.ok(w.fetch(s.ctx, 2*prompt))
		if len(w.messages) != 1 {
			s.Fatal("a long poll returned without the message")
		}
	} else {
		s.ok(w.fetch(s.ctx, 2*prompt))
	}
	if time.Since(start) > prompt {
		s.Fatalf("the fetches took %v", time.Since(start))
	}
}

func closeEndsFetch(s *suite) {
	topic := s.topic(1)
	for _, group := range []string{"", newName()} {
		b := s.open()
		w := s.subscribe(b, broker.Subscription{Topics: []string{topic}, Group: group})
		s.until(func() bool { return w.assigned }, w)
		ended := make(chan error)
		go func() {
			for {
				if _, err := w.Fetch(s.ctx, time.Minute); err != nil {
					ended <- err
					return
				}
			}
		}()
		start := time.Now()
		if group == "" {
			s.ok(b.Close(s.ctx))
		} else {
			s.ok(w.Close(s.ctx))
		}
		s.is(<-ended, broker.ErrClosed)
		if time.Since(start) > prompt || len(w.leases()) > 0 {
			s.Fatalf("Close took %v and left %d leases", time.Since(start), len(w.leases()))
		}
	}
}

func badSubscriptionsAreRefused(s *suite) {
	topics, partitions := []string{newName()}, []broker.Partition{{Topic: newName()}}
	for _, sub := range []broker.Subscription{
		{},
		{Topics: []string{""}},
		{Topics: topics, Pattern: regexp.MustCompile("x")},
		{Topics: topics, Partitions: partitions},
		{Partitions: partitions, Group: newName()},
	} {
		if _, err := s.broker.Subscribe(s.ctx, sub); err == nil {
			s.Errorf("%+v was accepted", sub)
		}
	}
}
