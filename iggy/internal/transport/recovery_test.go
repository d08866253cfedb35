package transport

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A modelReader polls as the backend's reader does, and fails on what that would take for a gap or a changed log.
type modelReader struct {
	modelConn
	cursor, prevTime int64
	values           []string
}

func (r *modelReader) catchUp(t *testing.T, random *rand.Rand) {
	t.Helper()
	p := broker.Partition{}
	for {
		bounds, err := BoundsOf(t.Context(), r.modelConn, p)
		if err != nil || r.cursor > bounds.End {
			t.Fatalf("at %d of %d: %v", r.cursor, bounds.End, err)
		}
		if r.cursor > 0 {
			page, err := r.server.pollWithRecovery(t.Context(), r.modelConn, Anonymous, p, Query{From: r.cursor - 1, Count: 1})
			r.check(t, page, err)
		}
		if r.cursor == bounds.End {
			return
		}
		q := Query{From: r.cursor, Count: 1 + random.IntN(1<<random.IntN(6)), MaxBytes: 1 << (4 * random.IntN(5)), AtLeastOne: true}
		if r.cursor > 0 {
			q.From, q.Count, q.SkipFrom = q.From-1, q.Count+1, true
		}
		page, err := r.server.pollWithRecovery(t.Context(), r.modelConn, Anonymous, p, q)
		r.check(t, page, err)
		if page.Hole != nil && !page.Hole.Lost {
			r.cursor, r.prevTime = page.Hole.To, 0
			continue
		}
		if len(page.Messages) == 0 {
			t.Fatalf("over HTTP %t: %+v gets no further: %+v", r.overHTTP, q, page)
		}
		for _, m := range page.Messages {
			if m.Offset != r.cursor {
				t.Fatalf("over HTTP %t: %+v gives offset %d for %d", r.overHTTP, q, m.Offset, r.cursor)
			}
			// Only an offset that the server has skipped can show an unindexed message.
			skipped := slices.ContainsFunc(r.segments, func(s *modelSegment) bool { return s.start == m.Offset && s.index[0].offset > s.start })
			if !skipped || len(bytes.Trim(m.Value, "?")) > 0 {
				r.values = append(r.values, string(m.Value))
			}
			r.cursor, r.prevTime = m.Offset+1, m.Time.UnixMicro()
		}
	}
}

func (r *modelReader) check(t *testing.T, page Page, err error) {
	t.Helper()
	if first := page.First; err != nil || first == nil || first.Offset != max(r.cursor-1, 0) || r.cursor > 0 && !first.Missing && first.Time != r.prevTime {
		t.Fatalf("over HTTP %t: at %d with the time %d, a poll begins with %+v: %v", r.overHTTP, r.cursor, r.prevTime, first, err)
	}
}

// crashAtRandom sends and crashes in turn, and reads over both transports, along the way and afterwards.
func crashAtRandom(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	log := &modelLog{segments: []*modelSegment{{}}, segmentSize: 1 << (9 + random.IntN(8)), clock: 18e14}
	client := func(overHTTP bool) modelConn {
		return modelConn{modelLog: log, server: &Server{Timeout: time.Hour}, overHTTP: overHTTP}
	}
	log.restarts = 1
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(log)
		}
	})
	senders, readers := []modelConn{client(false), client(true)}, []*modelReader{{modelConn: client(false)}, {modelConn: client(true)}}
	batch := func(text func() string) (values [][]byte) {
		for range 1 + random.IntN(4) {
			values = append(values, append([]byte(text()), bytes.Repeat([]byte("?"), random.IntN(1<<random.IntN(11)))...))
		}
		return values
	}
	var stored []string
	for range 12 {
		if random.IntN(3) == 0 {
			log.crash(random.IntN(2)*random.IntN(600), batch(func() string { return "?" })...)
		} else {
			var messages []*broker.Message
			for _, value := range batch(func() string { return fmt.Sprint(random.Uint32()) }) {
				messages, stored = append(messages, &broker.Message{Value: value}), append(stored, string(value))
			}
			for sender := senders[random.IntN(2)]; len(messages) > 0; {
				n, _, err := sender.server.SendDurably(t.Context(), sender, broker.Partition{}, messages, false)
				messages = messages[n:]
				if err != nil {
					t.Fatalf("over HTTP %t: %v", sender.overHTTP, err)
				}
			}
		}
		readers[random.IntN(2)].catchUp(t, random)
	}
	for _, r := range append(readers, &modelReader{modelConn: client(false)}, &modelReader{modelConn: client(true)}) {
		r.catchUp(t, random)
		if !slices.Equal(r.values, stored) {
			t.Fatalf("over HTTP %t:\nread %.10q\nwant %.10q", r.overHTTP, r.values, stored)
		}
	}
}

func TestAllThatIsStoredInATornLogIsReadOnceAndInOrder(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { crashAtRandom(t, seed) })
	}
}

func FuzzUncheckedBytes(f *testing.F) {
	log := &modelLog{segments: []*modelSegment{{}}, clock: 18e14}
	log.crash(10, []byte("whole"), []byte("and a part of this one"))
	log.append(messageID{}, []byte("a"))
	f.Add(append(make([]byte, 16), log.active().log...), log.clock)
	f.Fuzz(func(t *testing.T, reply []byte, fromTime int64) {
		page, err := readBinary(reply, Query{Count: 1, MaxBytes: 1 << 20, fromTime: fromTime, wantIDs: true})
		if err == nil && len(page.ids) != len(page.Messages) {
			t.Fatalf("%+v", page)
		}
	})
}

func TestAMessageOutOfReachIsAGapOnceNoRepeatIsDue(t *testing.T) {
	log := &modelLog{segments: []*modelSegment{{}}, clock: time.Now().UnixMicro(), restarts: 1}
	log.append(messageID{}, []byte("a"))
	log.crash(3, []byte("unindexed"))
	log.append(messageID{}, []byte("another client's"), []byte("c"))
	server := &Server{Timeout: time.Hour}
	poll := func(overHTTP bool) Page {
		page, err := server.pollWithRecovery(t.Context(), modelConn{modelLog: log, server: server, overHTTP: overHTTP}, Anonymous, broker.Partition{},
			Query{Count: 9, SkipFrom: true, MaxBytes: 1000})
		if err != nil {
			t.Fatal(err)
		}
		return page
	}
	if page := poll(true); page.Hole != nil || len(page.Messages) > 0 {
		t.Errorf("while a repeat may come: %+v", page)
	}
	server.Timeout = 0
	if page := poll(true); page.Hole == nil || *page.Hole != (Hole{To: 2, Lost: true}) {
		t.Errorf("afterwards: %+v", page)
	}
	server = &Server{Timeout: time.Hour}
	if page := poll(false); len(page.Messages) != 1 || string(page.Messages[0].Value) != "another client's" {
		t.Errorf("over TCP: %+v", page)
	}
}
