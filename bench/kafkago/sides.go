package main

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	segmentio "github.com/segmentio/kafka-go"

	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
)

func waybillSender(b broker.Broker) func(string) producer {
	return func(topic string) producer {
		s := rig.Must(sender.New(b, sender.Config{Topic: topic}))
		return producer{
			queue: func(key, value []byte) error { return s.SendAsync(ctx, sender.Message{Key: key, Value: value}, nil) },
			flush: func() error { return s.Flush(ctx) },
			close: func() error { return s.Close(ctx) },
		}
	}
}

// writer has Waybill's guarantees, with batches as large as the server takes.
func writer(batchTimeout time.Duration) func(string) producer {
	return func(topic string) producer {
		var (
			pending sync.WaitGroup
			once    sync.Once
			failure error
		)
		transport := new(segmentio.Transport)
		w := &segmentio.Writer{
			Addr: segmentio.TCP(rig.Address()), Topic: topic, Transport: transport,
			Balancer: segmentio.Murmur2Balancer{}, RequiredAcks: segmentio.RequireAll, MaxAttempts: 1,
			Async: true, BatchSize: 10_000, BatchBytes: 1_000_000, BatchTimeout: batchTimeout,
			Completion: func(messages []segmentio.Message, err error) {
				if err != nil {
					once.Do(func() { failure = err })
				}
				pending.Add(-len(messages))
			},
		}
		return producer{
			queue: func(key, value []byte) error {
				pending.Add(1)
				return w.WriteMessages(ctx, segmentio.Message{Key: key, Value: value})
			},
			flush: func() error { pending.Wait(); return failure },
			close: func() error { defer transport.CloseIdleConnections(); return w.Close() },
		}
	}
}

// perCommit is how many messages both sides finish at a time.
const perCommit = 500

func waybillConsumer(b broker.Broker) drain {
	return func(topic, group string, see func([]byte) bool) error {
		c := rig.Must(consumer.Open(ctx, b, consumer.Config{
			Topics: []string{topic}, Group: group, CommitInterval: time.Second, Batch: consumer.Limits{MaxMessages: perCommit},
		}))
		for more := true; more; {
			batch := rig.Must(c.Poll(ctx))
			for i := range batch.Messages {
				more = see(batch.Messages[i].Value)
			}
		}
		return errors.Join(c.Commit(ctx), c.Close(ctx))
	}
}

// reader commits on a timer, and is told only of each partition's newest message.
func reader(fetchBytes, queue int) drain {
	return func(topic, group string, see func([]byte) bool) error {
		r := segmentio.NewReader(segmentio.ReaderConfig{
			Brokers: []string{rig.Address()}, Topic: topic, GroupID: group, IsolationLevel: segmentio.ReadCommitted,
			MaxBytes: fetchBytes, QueueCapacity: queue, CommitInterval: time.Second, MaxWait: time.Second,
		})
		newest := map[int]segmentio.Message{}
		for n, more := 1, true; more; n++ {
			m := rig.Must(r.FetchMessage(ctx))
			newest[m.Partition] = m
			more = see(m.Value)
			if !more || n%perCommit == 0 {
				rig.OK(r.CommitMessages(ctx, slices.Collect(maps.Values(newest))...))
			}
		}
		return r.Close()
	}
}
