package consumer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// An orderModel checks what Realtime promises, whatever handlers and rebalances do.
type orderModel struct {
	t *testing.T

	mu       sync.Mutex
	random   *rand.Rand
	messages map[int32][]*modelMessage
	running  map[string]bool
	last     map[string]call // each queue's latest
}

type modelMessage struct {
	queue    string // its key or partition
	previous int64  // the offset before it in that queue, or -1
	finished bool
}

type call struct {
	lease  context.Context // handlers get one context for each lease
	offset int64
	failed bool
}

func (m *orderModel) begin(ctx context.Context, d consumer.Delivery) (takes time.Duration, deaf, fails bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	message := m.messages[d.Partition][d.Offset]
	switch last := m.last[message.queue]; {
	case m.running[message.queue]:
		m.t.Errorf("%s runs beside another of %s", d.Place(), message.queue)
	case message.previous >= 0 && !m.messages[d.Partition][message.previous].finished:
		m.t.Errorf("%s overtakes offset %d", d.Place(), message.previous)
	case last.lease == ctx && (last.failed && last.offset != d.Offset || !last.failed && last.offset != message.previous):
		m.t.Errorf("%s follows %+v under one lease", d.Place(), last)
	}
	m.running[message.queue] = true
	takes = []time.Duration{0, 0, 0, 0, time.Millisecond, 20 * time.Millisecond, 300 * time.Millisecond}[m.random.IntN(7)]
	return takes, m.random.IntN(2) == 0, m.random.IntN(10) == 0
}

func (m *orderModel) handle(ctx context.Context, d consumer.Delivery) (err error) {
	takes, deaf, fails := m.begin(ctx, d)
	if deaf {
		time.Sleep(takes)
	} else if takes > 0 {
		err = wait.Sleep(ctx, takes)
	}
	if fails {
		err = errPoison
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	message := m.messages[d.Partition][d.Offset]
	message.finished = message.finished || err == nil
	m.running[message.queue], m.last[message.queue] = false, call{ctx, d.Offset, err != nil}
	return err
}

func (m *orderModel) checkCommit(lease *broker.Lease, next int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for offset, message := range m.messages[lease.Partition.ID][:next] {
		if !message.finished {
			m.t.Errorf("the commit of %d passes %s@%d", next, lease.Partition, offset)
			return
		}
	}
}

func TestRealtimeAgainstAModel(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, b *fixture, memory *memoryBroker) {
				random := rand.New(rand.NewPCG(seed, 0))
				model := &orderModel{t: t, random: rand.New(rand.NewPCG(seed, 1)), messages: map[int32][]*modelMessage{}, running: map[string]bool{}, last: map[string]call{}}
				memory.partitions, memory.cantPause, memory.longPoll, memory.onCommit = 1+random.Int32N(4), seed%4 == 0, seed%3 > 0, model.checkCommit
				cfg := consumer.Config{MaxBufferedBytes: []int{1, 8 << 10, 256 << 10}[random.IntN(3)]}
				trigger := consumer.Trigger{Concurrency: 1 + random.IntN(12), Order: []consumer.Order{consumer.PerKey, consumer.PerPartition}[seed/20], Retry: forever}

				keys, lastOffsets := 1+random.IntN(100), map[string]int64{}
				for range 400 {
					m := broker.Message{Topic: b.topic, Partition: random.Int32N(memory.partitions)}
					queue := fmt.Sprint("partition ", m.Partition)
					if key := random.IntN(1 + random.IntN(keys+1)); key != 1 {
						m.Key = fmt.Append(nil, m.Partition, key)
					}
					if m.Key != nil && trigger.Order == consumer.PerKey {
						queue = string(m.Key)
					}
					model.messages[m.Partition] = append(model.messages[m.Partition], &modelMessage{queue: queue, previous: lastOffsets[queue] - 1})
					lastOffsets[queue] = int64(len(model.messages[m.Partition]))
					testbed.Put(t, memory, m)
				}

				run := b.realtime(cfg, trigger, model.handle)
				for range 10 {
					time.Sleep(time.Duration(random.IntN(700)) * time.Millisecond)
					if random.IntN(5) > 0 {
						memory.reassign(random.Int32N(memory.partitions))
					} else {
						expect.OK(t, run.shutDown())
						run = b.realtime(cfg, trigger, model.handle)
					}
				}
				for id, messages := range model.messages {
					for start := time.Now(); b.committed(id) < int64(len(messages)); time.Sleep(time.Second) {
						if time.Since(start) > 5*time.Minute {
							t.Fatalf("partition %d has stopped at %d: %+v", id, b.committed(id), run.c.Health())
						}
					}
				}
				expect.OK(t, run.shutDown())
			})
		})
	}
}
