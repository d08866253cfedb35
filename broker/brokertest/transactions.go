package brokertest

import (
	"errors"
	"strings"
	"time"

	"github.com/waybill-go/waybill/broker"
)

func transactions(s *suite) {
	transactor, able := broker.As[broker.Transactor](s.broker)
	if !able && s.broker.Caps().Transactions {
		s.Fatal("Caps.Transactions is set, but the backend is no broker.Transactor")
	}
	if !able {
		s.Skip("SKIPPED: the backend is no broker.Transactor")
	}
	topic, group, id := s.topic(1), newName(), newName()
	progress := func(next int64) broker.Consumed {
		return broker.Consumed{Group: group, Offsets: broker.Offsets{{Topic: topic}: next}}
	}
	open := func() broker.TxProducer {
		p, err := transactor.OpenTxProducer(s.ctx, id, time.Minute)
		if errors.Is(err, errors.ErrUnsupported) && !s.broker.Caps().Idempotent {
			s.Skip("SKIPPED: the backend has no transactions without idempotence")
		}
		s.ok(err)
		return p
	}
	begin := func(p broker.TxProducer, value string) {
		s.ok(p.Begin())
		sent := make(chan error, 1)
		p.Produce(&broker.Message{Topic: topic, Value: []byte(value)}, partition0, func(err error) { sent <- err })
		s.ok(<-sent)
	}

	older := open()
	begin(older, "x")
	s.ok(older.Abort(s.ctx))
	begin(older, "a")
	s.ok(older.Commit(s.ctx, progress(1)))
	s.expectCommitted(group, topic, progress(1).Offsets)

	begin(older, "y")
	newer := open()
	s.is(older.Commit(s.ctx, progress(9)), broker.ErrFenced)
	s.ok(older.Close(s.ctx))
	s.expectCommitted(group, topic, progress(1).Offsets)

	s.ok(newer.Begin())
	s.ok(newer.Commit(s.ctx, progress(2)))
	s.expectCommitted(group, topic, progress(2).Offsets)
	if s.broker.Caps().TxNotes {
		noted, partition := progress(3), broker.Partition{Topic: topic}
		noted.Leases, noted.Notes = []*broker.Lease{{Partition: partition}}, map[broker.Partition]string{partition: strings.Repeat("n", 2<<10)}
		s.ok(newer.Begin())
		s.ok(newer.Commit(s.ctx, noted))
		locator, is := broker.As[broker.Locator](s.broker)
		if !is {
			s.Fatalf("Caps.TxNotes is set, but the backend isn't a Locator")
		}
		stored, err := locator.Checkpoint(s.ctx, group, topic)
		s.ok(err)
		if stored.Notes[partition] != noted.Notes[partition] {
			s.Fatalf("Caps.TxNotes is set, but the stored note is %.20q", stored.Notes[partition])
		}
	}
	begin(newer, "b")
	s.ok(newer.Commit(s.ctx))
	s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}}).expect("ab")
}
