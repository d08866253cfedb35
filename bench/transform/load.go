package main

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/bench/internal/guests"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
)

const (
	keys = 10_000
	// numberAt is where an order has its number, in seven digits.
	numberAt = len(`{"orderNo":"`)
)

// A load is a topic of JSON orders, numbered from 0, in which the keys take turns.
type load struct {
	broker broker.Broker
	topic  string
	count  int
	order  []byte
}

func newLoad(b broker.Broker, size, count int) *load {
	return &load{broker: b, count: count, order: guests.JSONOrder(size, "0000000", "CREATED")}
}

// write creates the topic and fills it.
func (l *load) write() (remove func()) {
	l.topic, remove = rig.Topic(l.broker)
	s := rig.Must(sender.New(l.broker, sender.Config{Topic: l.topic}))
	for n := range l.count {
		setNumber(l.order, n)
		rig.OK(s.SendAsync(ctx, sender.Message{Key: []byte(keyOf(n)), Value: l.order}, nil))
	}
	rig.OK(s.Close(ctx))
	return remove
}

func keyOf(n int) string { return fmt.Sprintf("Y%07d", n%keys) }

// stamp is the change that the guests make.
func stamp(order []byte) []byte {
	return slices.Concat(order[:len(order)-1], []byte(`,"checked":true}`))
}

func setNumber(order []byte, n int) { copy(order[numberAt:], fmt.Sprintf("%07d", n)) }

// check reads what is committed in a topic: each order must be there once, in its key's order.
func (l *load) check(topic string, changed bool) error {
	want := slices.Clone(l.order)
	if changed {
		want = stamp(want)
	}
	next := map[string]int{}
	for n := range keys {
		next[keyOf(n)] = n
	}
	c := rig.Must(consumer.Open(ctx, l.broker, consumer.Config{
		Topics: []string{topic}, Batch: consumer.Limits{MaxMessages: 10_000}, PollTimeout: 50 * time.Millisecond,
	}))
	defer c.Close(ctx)
	for seen, last := 0, time.Now(); ; {
		batch := rig.Must(c.Poll(ctx))
		for _, m := range batch.Messages {
			n, known := next[string(m.Key)]
			setNumber(want, n)
			if !known || !bytes.Equal(m.Value, want) {
				return fmt.Errorf("%s has the key %q and the value %q, want %q", m.Place(), m.Key, m.Value, want)
			}
			next[string(m.Key)] = n + keys
		}
		seen += len(batch.Messages)
		switch {
		case len(batch.Messages) > 0:
			last = time.Now()
		case seen == l.count:
			return nil
		case seen > l.count || time.Since(last) > 10*time.Second:
			return fmt.Errorf("%d of %d orders have arrived", seen, l.count)
		}
	}
}
