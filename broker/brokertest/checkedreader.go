package brokertest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A checkedReader is a Reader that checks every result against the contract.
type checkedReader struct {
	broker.Reader
	s        *suite
	next     map[*broker.Lease]int64
	paused   map[*broker.Lease]bool
	assigned bool
	messages []broker.Message
	gaps     []broker.Gap
	missed   []broker.GapError // as the errors told
}

func (s *suite) subscribe(b broker.Broker, sub broker.Subscription) *checkedReader {
	s.Helper()
	r, err := b.Subscribe(s.ctx, sub)
	s.ok(err)
	return s.checkReader(r)
}

func (s *suite) checkReader(r broker.Reader) *checkedReader {
	s.Cleanup(func() { s.ok(r.Close(s.ctx)) })
	return &checkedReader{Reader: r, s: s, next: map[*broker.Lease]int64{}, paused: map[*broker.Lease]bool{}}
}

// read subscribes to the topic outside any group, and returns its first n messages.
func (s *suite) read(topic string, n int) []broker.Message {
	s.Helper()
	return s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}}).take(n)
}

func (w *checkedReader) fetch(ctx context.Context, wait time.Duration) error {
	s := w.s
	s.Helper()
	fetched, err := w.Fetch(ctx, wait)
	w.assigned = fetched.Assigned
	for _, lease := range fetched.Granted {
		if _, again := w.next[lease]; again {
			s.Fatalf("a lease on %s was granted twice", lease.Partition)
		}
		w.next[lease] = lease.Start
	}
	if missed, ok := errors.AsType[*broker.GapError](err); ok {
		w.missed, err = append(w.missed, *missed), nil
		if len(fetched.Gaps) == 0 {
			s.Fatalf("%v, but the result has no gap", missed)
		}
	}
	w.gaps = append(w.gaps, fetched.Gaps...)
	for _, chunk := range fetched.Chunks {
		next, granted := w.next[chunk.Lease]
		if !granted {
			s.Fatalf("a chunk of %s came before its lease", chunk.Lease.Partition)
		}
		if w.paused[chunk.Lease] && len(chunk.Messages) > 0 {
			s.Fatalf("got %s of a paused partition", chunk.Messages[0].Place())
		}
		for _, m := range chunk.Messages {
			if (broker.Partition{Topic: m.Topic, ID: m.Partition}) != chunk.Lease.Partition || m.Offset < next {
				s.Fatalf("got %s under a lease on %s that is at %d", m.Place(), chunk.Lease.Partition, next)
			}
			next = m.Offset + 1
		}
		if chunk.Next < next || chunk.End < chunk.Next {
			s.Fatalf("a chunk that reaches %d has Next %d and End %d", next, chunk.Next, chunk.End)
		}
		w.next[chunk.Lease], w.messages = chunk.Next, append(w.messages, chunk.Messages...)
	}
	if len(fetched.Chunks) == 0 && !s.broker.Caps().LongPoll {
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// until fetches on all the readers until done holds.
func (s *suite) until(done func() bool, readers ...*checkedReader) {
	s.Helper()
	for !done() {
		s.ok(s.ctx.Err())
		for _, w := range readers {
			s.ok(w.fetch(s.ctx, 50*time.Millisecond))
		}
	}
}

// take returns all unseen messages, once there are at least n.
func (w *checkedReader) take(n int) []broker.Message {
	w.s.Helper()
	w.s.until(func() bool { return len(w.messages) >= n }, w)
	messages := w.messages
	w.messages = nil
	return messages
}

// expect checks that the next messages have these one-letter values, in any order.
func (w *checkedReader) expect(letters string) {
	w.s.Helper()
	var got []byte
	for _, m := range w.take(len(letters)) {
		got = append(got, m.Value...)
	}
	slices.Sort(got)
	if string(got) != letters {
		w.s.Fatalf("read %q, want %q", got, letters)
	}
}

func (w *checkedReader) expectMissed(who string, want ...broker.GapError) {
	w.s.Helper()
	if !slices.Equal(w.missed, want) {
		w.s.Fatalf("%s: Fetch reported the gaps %+v, want %+v", who, w.missed, want)
	}
}

// leases returns the live leases.
func (w *checkedReader) leases() (live []*broker.Lease) {
	for lease := range w.next {
		if !lease.Revoked() {
			live = append(live, lease)
		}
	}
	return live
}
