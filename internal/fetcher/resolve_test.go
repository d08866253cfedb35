package fetcher

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
)

// A randomLog is a Broker and its Reader. It returns chunks and gaps at random, and records them by lease.
type randomLog struct {
	broker.Broker
	random *rand.Rand
	pauses bool
	sub    broker.Subscription
	leases []*broker.Lease
	next   map[*broker.Lease]int64
	paused map[*broker.Lease]bool
	events events
	ended  bool
}

type events map[*broker.Lease][]string

func (e events) add(fetched broker.Fetched) {
	for _, gap := range fetched.Gaps {
		e[gap.Lease] = append(e[gap.Lease], fmt.Sprint("gap ", gap.From))
	}
	for _, chunk := range fetched.Chunks {
		for _, m := range chunk.Messages {
			e[chunk.Lease] = append(e[chunk.Lease], fmt.Sprint(m.Offset))
		}
	}
}

type randomReader struct {
	broker.Reader
	log *randomLog
}

type pausingReader struct{ randomReader }

func (r pausingReader) SetPaused(l *broker.Lease, paused bool) { r.log.paused[l] = paused }

func (l *randomLog) Subscribe(_ context.Context, sub broker.Subscription) (broker.Reader, error) {
	if l.sub = sub; l.pauses {
		return pausingReader{randomReader{log: l}}, nil
	}
	return randomReader{log: l}, nil
}

func (r randomReader) Fetch(context.Context, time.Duration) (fetched broker.Fetched, _ error) {
	l := r.log
	for _, lease := range l.leases {
		if !l.ended && l.random.IntN(10) == 0 { // also while it is paused
			fetched.Gaps = append(fetched.Gaps, broker.Gap{Lease: lease, From: l.next[lease], To: l.next[lease] + 5})
			l.next[lease] += 5
		}
		if l.ended || l.paused[lease] {
			continue
		}
		chunk := broker.Chunk{Lease: lease}
		for range l.random.IntN(5) {
			chunk.Messages = append(chunk.Messages, broker.Message{Offset: l.next[lease], Value: []byte{byte(l.random.IntN(20))}})
			l.next[lease]++
		}
		chunk.Next = l.next[lease]
		fetched.Chunks = append(fetched.Chunks, chunk)
	}
	l.events.add(fetched)
	return fetched, nil
}

// A flakyRegistry can't tell the schemas that are set, by a value's first byte.
type flakyRegistry [20]bool

func (r *flakyRegistry) Resolve(_ context.Context, m *broker.Message) error {
	if r[m.Value[0]] {
		return broker.ErrUnavailable
	}
	m.Schemas = new(broker.Schemas)
	return nil
}

func TestOutagesOfTheRegistryLoseAndReorderNothing(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			log := &randomLog{
				random: rand.New(rand.NewPCG(seed, 0)), pauses: seed%2 == 0, leases: []*broker.Lease{{}, {Partition: broker.Partition{ID: 1}}},
				next: map[*broker.Lease]int64{}, paused: map[*broker.Lease]bool{}, events: events{},
			}
			registry, got, passed := new(flakyRegistry), events{}, map[*broker.Lease]int64{}
			reader := expect.Must(subscribe(t.Context(), log, broker.Subscription{MaxBufferedBytes: 4000}, registry))(t)
			pauser, pauses := broker.As[broker.Pauser](reader)
			expect.Equal(t, pauses, log.pauses)

			for step := range 400 {
				if log.ended = step >= 200; log.ended {
					clear(registry[:])
				} else {
					registry[log.random.IntN(len(registry))] = log.random.IntN(4) == 0
				}
				wantPaused := step < 200 && step%7 < 2
				if pauses {
					pauser.SetPaused(log.leases[0], wantPaused)
				}
				fetched, err := reader.Fetch(t.Context(), time.Second)
				expect.Equal(t, err == nil || errors.Is(err, broker.ErrUnavailable), true)
				expect.Equal(t, pauses && wantPaused && !log.paused[log.leases[0]], false)
				got.add(fetched)
				for _, gap := range fetched.Gaps {
					passed[gap.Lease] = gap.To
				}
				for _, chunk := range fetched.Chunks {
					// No commit may pass a message that is held.
					expect.Equal(t, chunk.Next, passed[chunk.Lease]+int64(len(chunk.Messages)))
					passed[chunk.Lease] = chunk.Next
					for _, m := range chunk.Messages {
						expect.Equal(t, m.Schemas != nil, true)
					}
				}
				expect.Equal(t, log.sub.Unfinished(log.leases[1]), passed[log.leases[1]])
			}
			expect.Equal(t, got, log.events)
			expect.Equal(t, log.paused[log.leases[0]] || log.paused[log.leases[1]], false)
		})
	}
}
