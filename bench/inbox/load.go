package main

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waybill-go/waybill/bench/internal/orders"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/sender/outbox"
)

const (
	// keys is how many ordinary keys a load has. They are numbered from 0.
	keys = 10_000
	// hotKey is the number of the key that has more than its share.
	hotKey = keys
)

// A shape says what a load's messages are like.
type shape struct {
	size int
	// hotEvery, if set, puts a message of hotKey before each so many of the others.
	hotEvery int
	// ids gives each message the header that the outbox would.
	ids bool
}

// A load is a topic in which the ordinary keys take turns. A turn of them all is a lap.
// A value begins with its key's number and its own number in that key, from 1.
type load struct {
	shape
	broker broker.Broker
	topic  string
	remove func()
	laps   int
	hot    int // how many messages hotKey has
}

func newLoad(b broker.Broker, s shape, laps int) *load {
	l := &load{shape: s, broker: b}
	l.topic, l.remove = rig.Topic(b)
	l.extend(laps)
	return l
}

// extend adds laps to the topic.
func (l *load) extend(laps int) {
	l.send(func(send func(key, seq int)) {
		for i := l.laps * keys; i < (l.laps+laps)*keys; i++ {
			if l.hotEvery > 0 && i%l.hotEvery == 0 {
				l.hot++
				send(hotKey, l.hot)
			}
			send(i%keys, 1+i/keys)
		}
	})
	l.laps += laps
}

// send returns when all that fill has sent is stored.
func (l *load) send(fill func(send func(key, seq int))) {
	s := rig.Must(sender.New(l.broker, sender.Config{Topic: l.topic}))
	m := sender.Message{Value: make([]byte, l.size)}
	copy(m.Value, orders.Sterling(l.size, "Y0000000"))
	fill(func(key, seq int) {
		m.Key = fmt.Appendf(m.Key[:0], "Y%07d", key)
		binary.BigEndian.PutUint32(m.Value, uint32(key))
		binary.BigEndian.PutUint32(m.Value[4:], uint32(seq))
		if l.ids {
			m.Headers = []broker.Header{{Key: outbox.IDHeader, Value: []byte(rand.Text())}}
		}
		rig.OK(s.SendAsync(ctx, m, nil))
	})
	rig.OK(s.Close(ctx))
}

func decode(value []byte) (key, seq int32) {
	return int32(binary.BigEndian.Uint32(value)), int32(binary.BigEndian.Uint32(value[4:]))
}

func (l *load) consumer(group string) *consumer.Consumer {
	return rig.Must(consumer.Open(ctx, l.broker, consumer.Config{Topics: []string{l.topic}, Group: group, Logger: quiet}))
}

// A stopwatch runs from the first message, so that joining the group isn't counted,
// until each ordinary key has had its last one.
type stopwatch struct {
	laps     int32
	once     sync.Once
	start    time.Time
	finished atomic.Int32
	done     chan struct{}
}

func (l *load) stopwatch() *stopwatch {
	return &stopwatch{laps: int32(l.laps), done: make(chan struct{})}
}

func (w *stopwatch) begin() { w.once.Do(func() { w.start = time.Now() }) }

func (w *stopwatch) end(key, seq int32) {
	if seq == w.laps && key < keys && w.finished.Add(1) == keys {
		close(w.done)
	}
}

// handling is begin and end for a handler whose effect is then awaited in the database.
// It may be called again for a message, so the wait may end early, but never late.
func (w *stopwatch) handling(value []byte) {
	if key, seq := decode(value); key < keys {
		w.begin()
		w.end(key, seq)
	}
}

// wait returns when the last message has been handled.
func (w *stopwatch) wait() error {
	select {
	case <-w.done:
		return nil
	case <-time.After(rig.Patience):
		return fmt.Errorf("only %d of %d keys had their last message", w.finished.Load(), keys)
	}
}
