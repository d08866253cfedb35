package main

import (
	"context"
	"crypto/rand"
	"sort"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/chaos/history"
)

// A topicCopy is the run's own record of a topic, which keeps what faults delete later. An open
// transaction hides what lies behind it, so to find the end it sends a marker and reads up to that.
type topicCopy struct {
	topic      string
	next       []int64              // for each partition
	mu         sync.Mutex           // for the logs, while partitions are read
	everStored check.Log            // all that the topic has held
	present    check.Log            // the same without what was cut
	timestamps map[history.ID]int64 // in Unix milliseconds, unless it is nil
	// observe, if set, gets each message as it is read, with mu held.
	observe func(history.Entry, *broker.Message)
}

func newTopicCopy(topic string, partitions int) *topicCopy {
	return &topicCopy{topic: topic, next: make([]int64, partitions), everStored: check.Log{}, present: check.Log{}}
}

func (t *topicCopy) create(ctx context.Context, b broker.Broker) error {
	_, err := client.Retry(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, t.tryCreate(ctx, b) })
	return err
}

func (t *topicCopy) tryCreate(ctx context.Context, b broker.Broker) error {
	return broker.CreateTopic(ctx, b, broker.Topic{Name: t.topic, Partitions: len(t.next)})
}

func (t *topicCopy) ends() map[int32]int64 {
	ends := map[int32]int64{}
	for partition, next := range t.next {
		ends[int32(partition)] = next
	}
	return ends
}

// cut follows a log that now ends at the offsets, and returns the event for that.
func (t *topicCopy) cut(kind history.Kind, offsets map[int32]int64) history.Event {
	e := history.Event{Kind: kind, Offsets: offsets, Ends: t.ends()}
	for partition, end := range offsets {
		entries := t.present[partition]
		kept := sort.Search(len(entries), func(i int) bool { return entries[i].Offset >= end })
		e.Messages = append(e.Messages, entries[kept:]...)
		t.present[partition], t.next[partition] = entries[:kept], end
	}
	return e
}

func (t *topicCopy) readToEnd(ctx context.Context, b broker.Broker) error {
	markers, err := sender.New(b, sender.Config{Topic: t.topic, Key: history.Marker.Key()})
	if err != nil {
		return err
	}
	defer markers.Close(ctx)
	var readers errgroup.Group
	for partition := range int32(len(t.next)) {
		readers.Go(func() error {
			_, err := client.Retry(ctx, func(ctx context.Context) (sender.Receipt, error) {
				mark := broker.Header{Key: rand.Text()}
				marker, err := markers.Send(ctx, sender.Message{Value: history.Marker.Value(), Partition: &partition, Headers: []broker.Header{mark}})
				if err != nil {
					return marker, err
				}
				return marker, t.readTo(ctx, b, partition, mark.Key)
			})
			return err
		})
	}
	return readers.Wait()
}

func (t *topicCopy) readTo(ctx context.Context, b broker.Broker, partition int32, mark string) error {
	c, err := consumer.Open(ctx, b, consumer.Config{
		Topics: []string{t.topic}, Partition: &partition, From: consumer.FromOffset(t.next[partition]),
		Batch: consumer.Limits{MaxMessages: 10_000},
	})
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	for {
		batch, err := c.Poll(ctx)
		if err != nil {
			return err
		}
		for _, m := range batch.Messages {
			for _, e := range history.Entries(m) {
				t.mu.Lock()
				t.everStored[partition], t.present[partition] = append(t.everStored[partition], e), append(t.present[partition], e)
				if t.timestamps != nil {
					t.timestamps[e.ID] = m.Time.UnixMilli()
				}
				if t.observe != nil {
					t.observe(e, &m)
				}
				t.mu.Unlock()
			}
			t.next[partition] = m.Offset + 1
			if _, found := m.Header(mark); found {
				return nil
			}
		}
	}
}
