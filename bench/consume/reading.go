package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	watermillkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
)

func compareReading(b broker.Broker, name string, size, count int, timesWatermill float64) {
	rows := []string{
		"Batch consume, " + name + ", 1,000 a batch, each committed", "Batch consume, " + name + ", 10 a batch, timed commits",
		"Realtime trigger, " + name, "Realtime trigger, " + name + ", against the bare client",
	}
	if !slices.ContainsFunc(rows, ratio.Wanted) {
		return
	}
	l, remove := fill(b, size, count, nil)
	defer remove()
	ratio.Compare(rows[0], ratio.Target{Speed: 0.9}, l.batches(1000, true), l.franz(1000, true))
	ratio.Compare(rows[1], ratio.Target{Speed: 0.9}, l.batches(10, false), l.franz(10, false))
	ratio.Compare(rows[2], ratio.Target{Speed: timesWatermill}, l.realtime(), l.watermill())
	ratio.Compare(rows[3], ratio.Target{Speed: 0.8}, l.realtime(), l.franz(0, false))
}

func (l log) batches(size int, commitEach bool) ratio.Side {
	return ratio.Side{Name: "Waybill", Run: func() (float64, error) {
		group, t := rig.Name(), tally{want: l.count}
		c := rig.Must(consumer.Open(ctx, l.broker, consumer.Config{Topics: []string{l.topic}, Group: group, Batch: consumer.Limits{MaxMessages: size}}))
		defer c.Close(ctx)
		for t.seen < t.want {
			batch, err := c.Poll(ctx)
			if err != nil {
				return 0, err
			}
			for i := range batch.Messages {
				t.add(batch.Messages[i].Value)
			}
			if commitEach || t.seen == t.want {
				rig.OK(batch.Commit(ctx))
			}
		}
		return t.result(l, group, t.perMessage())
	}}
}

// franz polls size records at a time, or with 0 all that it has. Its timed
// commits cover what earlier polls returned, which is at-least-once too.
func (l log) franz(size int, commitEach bool) ratio.Side {
	return ratio.Side{Name: "bare franz-go", Run: func() (float64, error) {
		group, t := rig.Name(), tally{want: l.count}
		client := rig.Franz(kgo.ConsumeTopics(l.topic), kgo.ConsumerGroup(group))
		defer client.Close()
		for t.seen < t.want {
			fetches := client.PollRecords(ctx, size)
			if err := fetches.Err(); err != nil {
				return 0, err
			}
			fetches.EachRecord(func(r *kgo.Record) { t.add(r.Value) })
			if commitEach || t.seen == t.want {
				rig.OK(client.CommitUncommittedOffsets(ctx))
			}
		}
		return t.result(l, group, t.perMessage())
	}}
}

func (l log) realtime() ratio.Side {
	return ratio.Side{Name: "Waybill", Run: func() (ns float64, err error) {
		group, t := rig.Name(), tally{want: l.count}
		running, stop := context.WithCancel(ctx)
		defer stop()
		c := rig.Must(consumer.Open(ctx, l.broker, consumer.Config{Topics: []string{l.topic}, Group: group}))
		rig.OK(c.Realtime(running, consumer.Trigger{}, func(_ context.Context, d consumer.Delivery) error {
			if t.add(d.Value) {
				ns = t.perMessage()
				stop()
			}
			return nil
		}))
		return t.result(l, group, ns)
	}}
}

func (l log) watermill() ratio.Side {
	return ratio.Side{Name: "Watermill", Run: func() (ns float64, err error) {
		group, t := rig.Name(), tally{want: min(l.count, 400_000)}
		settings := watermillkafka.DefaultSaramaSubscriberConfig()
		settings.Version = sarama.V3_6_0_0
		settings.Consumer.Offsets.Initial, settings.Consumer.IsolationLevel = sarama.OffsetOldest, sarama.ReadCommitted
		settings.Consumer.Offsets.AutoCommit.Interval, settings.ChannelBufferSize = 5*time.Second, 4096
		subscriber := rig.Must(watermillkafka.NewSubscriber(watermillkafka.SubscriberConfig{
			Brokers: []string{rig.Address()}, ConsumerGroup: group, OverwriteSaramaConfig: settings, Unmarshaler: watermillkafka.DefaultMarshaler{},
		}, watermill.NopLogger{}))
		for m := range rig.Must(subscriber.Subscribe(ctx, l.topic)) {
			last := t.add(m.Payload)
			m.Ack()
			if last {
				ns = t.perMessage()
				break
			}
		}
		closeErr := subscriber.Close()
		ns, err = t.result(l, group, ns)
		return ns, errors.Join(err, closeErr)
	}}
}
