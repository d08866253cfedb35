package brokertest

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/broker"
)

var partition0 = broker.Route{Partition: new(int32(0))}

func messagesSurviveUnchanged(s *suite) {
	topic, long := s.topic(1), bytes.Repeat([]byte("x\x00\xff"), 400)
	sent := []broker.Message{
		{Key: []byte("Y1001"), Value: []byte("<Order/>"), Headers: []broker.Header{{Key: "source", Value: []byte("web")}}},
		{Key: nil, Value: nil},
		{Key: []byte{}, Value: []byte{}},
		{Key: []byte{0, 0xff}, Value: []byte{0xff, 0, 0xfe}},
		{Key: long, Value: bytes.Repeat(long, 500)},
		{Value: []byte("headers"), Headers: []broker.Header{
			{Key: "b", Value: []byte("1")}, {Key: "a", Value: nil}, {Key: "b", Value: []byte{}},
			{Key: "", Value: []byte("unnamed")}, {Key: strings.Repeat("n", 300), Value: long},
		}},
		{Value: []byte("dated"), Time: time.Now().Add(-time.Minute).Truncate(time.Millisecond)},
	}
	dated := sent[len(sent)-1].Time
	for i := range sent {
		sent[i].Topic = topic
	}
	s.store(broker.Route{}, sent)

	caps := s.broker.Caps()
	for i, got := range s.read(topic, len(sent)) {
		want := sent[i]
		if !reflect.DeepEqual(got.Key, want.Key) || !reflect.DeepEqual(got.Value, want.Value) ||
			len(got.Headers)+len(want.Headers) > 0 && !reflect.DeepEqual(got.Headers, want.Headers) {
			s.Errorf("message %d changed: got %.200s", i, fmt.Sprintf("%#v", got))
		}
		if want.Offset != got.Offset && (caps.Offsets || want.Offset != broker.UnknownOffset) {
			s.Errorf("message %d was reported at offset %d and read at %d", i, want.Offset, got.Offset)
		}
		if want.Time.IsZero() || got.Time.IsZero() || caps.ClientTime && !got.Time.Equal(want.Time) {
			s.Errorf("message %d was reported with time %v and read with %v", i, want.Time, got.Time)
		}
		if string(got.Value) == "dated" && caps.ClientTime && !got.Time.Equal(dated) {
			s.Errorf("sent time %v, read %v", dated, got.Time)
		}
	}
}

func numbered(topic string, n int, key func(int) []byte) []broker.Message {
	messages := make([]broker.Message, n)
	for i := range messages {
		messages[i] = broker.Message{Topic: topic, Key: key(i), Value: fmt.Appendf(nil, "%0500d", i)}
	}
	return messages
}

func orderIsKept(s *suite) {
	topic := s.topic(3)
	sent := numbered(topic, 5000, func(i int) []byte { return []byte(strconv.Itoa(i % 50)) })
	s.store(broker.Route{}, sent)

	last, homes := map[int32]int{0: -1, 1: -1, 2: -1}, map[string]int32{}
	got := s.read(topic, len(sent))
	for _, m := range got {
		n, err := strconv.Atoi(string(m.Value))
		s.ok(err)
		if n <= last[m.Partition] || sent[n].Partition != m.Partition {
			s.Fatalf("message %d, reported in partition %d, follows %d in partition %d", n, sent[n].Partition, last[m.Partition], m.Partition)
		}
		if home, seen := homes[string(m.Key)]; seen && home != m.Partition {
			s.Fatalf("key %s is in partitions %d and %d", m.Key, home, m.Partition)
		}
		last[m.Partition], homes[string(m.Key)] = n, m.Partition
	}
	if len(got) != len(sent) || min(last[0], last[1], last[2]) < 0 {
		s.Fatalf("read %d of %d messages; the last in each partition: %v", len(got), len(sent), last)
	}
}

func routing(s *suite) {
	topic := s.topic(5)
	key := func(i int) []byte { return []byte(strconv.Itoa(i)) }

	pinned, hashed := numbered(topic, 20, key), numbered(topic, 20, key)
	s.store(broker.Route{Partition: new(int32(0)), Hash: broker.CRC32}, pinned)
	s.store(broker.Route{Hash: broker.CRC32}, hashed)
	for i := range pinned {
		if want := broker.CRC32.Partition(key(i), 5); pinned[i].Partition != 0 || hashed[i].Partition != want {
			s.Fatalf("key %d went to %d when pinned to 0, and to %d when hashed to %d", i, pinned[i].Partition, hashed[i].Partition, want)
		}
	}

	keyless, used := numbered(topic, 2000, func(int) []byte { return nil }), map[int32]bool{}
	s.store(broker.Route{}, keyless)
	for _, m := range keyless {
		used[m.Partition] = true
	}
	if len(used) < 2 {
		s.Fatal("a megabyte without keys all went to one partition")
	}
}

func refusedSendsAreNotStored(s *suite) {
	topic, missing := s.topic(1), newName()
	refused := func(m broker.Message, route broker.Route, want error) {
		s.Helper()
		err := s.produce(route, []broker.Message{m})[0]
		s.is(err, want)
		if broker.OutcomeOf(err) != broker.NotStored {
			s.Fatalf("%v: want the outcome \"not stored\"", err)
		}
	}
	refused(broker.Message{Topic: missing, Value: []byte("x")}, broker.Route{}, broker.ErrUnknownTopic)
	refused(broker.Message{Topic: topic, Value: []byte("x")}, broker.Route{Partition: new(int32(1))}, broker.ErrUnknownPartition)
	refused(broker.Message{Topic: topic, Value: []byte("x")}, broker.Route{Partition: new(int32(-1))}, broker.ErrUnknownPartition)
	refused(broker.Message{Topic: topic, Value: make([]byte, 65<<20)}, partition0, broker.ErrTooLarge)

	s.put(topic, 0, "a")
	s.expectBounds(map[broker.Partition]broker.Bounds{{Topic: topic}: {End: 1}}, topic, missing)
}

func lostReply(s *suite) {
	if s.harness.OpenLossy == nil {
		s.Skip("SKIPPED: the harness has no OpenLossy, so Caps.Idempotent and the outcome \"unknown\" are untested")
	}
	topic, steady := s.topic(1), s.broker
	lossy, lose := s.harness.OpenLossy(s.T)
	s.broker = lossy
	defer lossy.Close(s.ctx)
	s.put(topic, 0, "a")

	value := bytes.Repeat([]byte("U"), 64)
	lose(value)
	err := s.produce(partition0, []broker.Message{{Topic: topic, Value: value}})[0]
	want := broker.Unknown
	if lossy.Caps().Idempotent {
		want = broker.Stored
	}
	if got := broker.OutcomeOf(err); got != want {
		s.Fatalf("the outcome is %q (%v), want %q", got, err, want)
	}
	s.put(topic, 0, "b")
	s.broker = steady
	s.expectBounds(map[broker.Partition]broker.Bounds{{Topic: topic}: {End: 3}}, topic)
}

func closeDeliversAndEnds(s *suite) {
	topic, b := s.topic(1), s.open()
	var stored, calls atomic.Int64
	messages := numbered(topic, 1000, func(int) []byte { return nil })
	for i := range messages {
		b.Produce(&messages[i], broker.Route{}, func(err error) {
			calls.Add(1)
			if err == nil {
				stored.Add(1)
			}
		})
	}
	s.ok(b.Close(s.ctx))
	if stored.Load() != 1000 || calls.Load() != 1000 {
		s.Fatalf("Close returned after %d callbacks for 1000 messages, %d of them stored", calls.Load(), stored.Load())
	}
	s.expectBounds(map[broker.Partition]broker.Bounds{{Topic: topic}: {End: 1000}}, topic)

	s.ok(b.Close(s.ctx))
	s.broker = b
	s.is(s.produce(broker.Route{}, messages[:1])[0], broker.ErrClosed)
	_, err := b.Subscribe(s.ctx, broker.Subscription{Topics: []string{topic}})
	s.is(err, broker.ErrClosed)
}
