// Command kafkago times the kafka-go backend on real Kafka, through the sender
// and the consumer, beside kafka-go's own Writer and Reader.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-go/waybill/bench/internal/ratio"
	"github.com/waybill-go/waybill/bench/internal/rig"
	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/kafka/kafkago" // the backend
)

var ctx = context.Background()

// A load is n messages of one value, under a thousand keys.
type load struct {
	n     int
	keys  [][]byte
	value []byte
}

func newLoad(size int) load {
	l := load{n: min(500_000, 300<<20/size), value: bytes.Repeat([]byte("x"), size)}
	for i := range 1000 {
		l.keys = append(l.keys, fmt.Appendf(nil, "Y%07d", i))
	}
	return l
}

func main() {
	b := rig.Must(broker.Open(ctx, "kafkago://"+rig.Address()))
	defer b.Close(ctx)
	for _, row := range []struct {
		size   int
		target ratio.Target
	}{{200, ratio.Target{Speed: 1}}, {2048, ratio.Target{Speed: 1}}, {50 << 10, ratio.Target{}}} {
		l := newLoad(row.size)
		ratio.Compare(fmt.Sprintf("kafkago, async send, %d B", row.size), row.target,
			sending(b, "Waybill", l, waybillSender(b)),
			sending(b, "kafka-go Writer, 1 ms", l, writer(time.Millisecond)),
			sending(b, "kafka-go Writer, 10 ms", l, writer(10*time.Millisecond)))

		if work := fmt.Sprintf("kafkago, consume in a group, %d B", row.size); ratio.Wanted(work) {
			topic, remove := rig.Topic(b)
			filler := waybillSender(b)(topic)
			rig.OK(errors.Join(filler.sendAll(l), filler.close()))
			ratio.Compare(work, row.target,
				consuming(b, "Waybill", topic, l, waybillConsumer(b)),
				consuming(b, "kafka-go Reader, 1 MB", topic, l, reader(1<<20, 1000)),
				consuming(b, "kafka-go Reader, 10 MB", topic, l, reader(10<<20, 10_000)))
			remove()
		}
	}
}

// A producer is one side's way to send to a topic.
type producer struct {
	queue func(key, value []byte) error
	// flush waits for every acknowledgement, and reports any failure.
	flush, close func() error
}

func (p producer) sendAll(l load) error {
	for i := range l.n {
		if err := p.queue(l.keys[i%len(l.keys)], l.value); err != nil {
			return err
		}
	}
	return p.flush()
}

func sending(b broker.Broker, name string, l load, open func(topic string) producer) ratio.Side {
	return ratio.Side{Name: name, Run: func() (float64, error) {
		topic, remove := rig.Topic(b)
		defer remove()
		p, warmUp := open(topic), load{50, l.keys, l.value}
		rig.OK(p.sendAll(warmUp))
		start := time.Now()
		err := p.sendAll(l)
		ns := ratio.Since(start, l.n)
		if stored := rig.Stored(b, topic) - warmUp.n; stored != l.n {
			err = errors.Join(err, fmt.Errorf("%d of %d messages are stored", stored, l.n))
		}
		return ns, errors.Join(err, p.close())
	}}
}

// A drain hands each value of the topic to see until that returns false, and commits.
type drain func(topic, group string, see func(value []byte) (more bool)) error

// consuming times from the first message to the last, so joining and leaving the group don't count.
func consuming(b broker.Broker, name, topic string, l load, read drain) ratio.Side {
	return ratio.Side{Name: name, Run: func() (ns float64, err error) {
		var start time.Time
		group, seen, size := rig.Name(), 0, 0
		err = read(topic, group, func(value []byte) bool {
			seen, size = seen+1, size+len(value)
			switch seen {
			case 1:
				start = time.Now()
			case l.n:
				ns = ratio.Since(start, l.n)
			}
			return seen < l.n
		})
		committed := 0
		for _, next := range rig.Must(b.Committed(ctx, group, topic)) {
			committed += int(next)
		}
		if size != l.n*len(l.value) || committed != l.n {
			err = errors.Join(err, fmt.Errorf("of %d messages, %d bytes were read and %d offsets committed", l.n, size, committed))
		}
		return ns, err
	}}
}
