package brokertest

import (
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
)

// Small messages invite a large fetch, and the large ones behind them would then fill it.
func aFetchKeepsItsBound(s *suite) {
	const small, large, largeSize, bound = 500, 40, 100_000, 4 << 20
	topic := s.topic(2)
	messages := slices.Concat(
		slices.Repeat([]broker.Message{{Topic: topic, Value: []byte("a")}}, small),
		slices.Repeat([]broker.Message{{Topic: topic, Value: []byte(strings.Repeat("b", largeSize))}}, large))
	for id := range int32(2) {
		s.store(broker.Route{Partition: &id}, slices.Clone(messages))
	}
	w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}, MaxBufferedBytes: bound})
	for read := 0; read < 2*len(messages); {
		size := 0
		for _, m := range w.take(1) {
			read, size = read+1, size+m.Size()
		}
		if size > bound/8+2*largeSize {
			s.Fatalf("one Fetch returned %d bytes, with MaxBufferedBytes at %d", size, bound)
		}
	}
}

// A job that takes a few messages and exits must not always get the same partition's.
func newReadersBeginAnywhere(s *suite) {
	topic := s.topic(2)
	s.put(topic, 0, "a")
	s.put(topic, 1, "b")
	seen := map[int32]bool{}
	for try := 0; len(seen) < 2; try++ {
		if try == 60 {
			s.Fatal("60 readers in a row began with the same partition")
		}
		w := s.subscribe(s.broker, broker.Subscription{Topics: []string{topic}})
		seen[w.take(1)[0].Partition] = true
		s.ok(w.Close(s.ctx))
	}
}
