package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

var errRefused = errors.New("refused")

// during runs a trigger until the metrics satisfy done, and returns those.
func (b *bed) during(trigger func(context.Context) error, done func(values map[string]float64) bool) (values map[string]float64) {
	running, stop := context.WithCancel(b.ctx)
	defer stop()
	ended := expect.Go(func() error { return trigger(running) })
	expect.Eventually(b.T, "the metrics are as expected", func() bool {
		values = b.collect()
		return done(values)
	})
	stop()
	expect.OK(b.T, expect.Receive(b.T, ended))
	return values
}

func TestAStuckPartitionShowsWithoutItsKey(t *testing.T) {
	const key = "ann@example.com"
	b := newBed(t)
	testbed.Put(t, b.broker, slices.Repeat([]broker.Message{{Topic: b.topic, Key: []byte(key), Value: make([]byte, 20_000)}}, 100)...)
	c := expect.Must(consumer.Open(b.ctx, b.broker, consumer.Config{Topics: []string{b.topic}, MaxBufferedBytes: 1 << 20}))(t)
	defer b.WatchConsumer(c)()
	start := time.Now()
	var everything string
	values := b.during(func(ctx context.Context) error {
		return c.Streams(ctx, 0, func(ctx context.Context, s *consumer.Stream) error {
			for {
				messages, err := s.Read(ctx, time.Minute)
				if err != nil {
					return err
				}
				if len(messages) > 0 && messages[0].Offset == 0 {
					s.SetStuck(&messages[0], time.Now(), errRefused)
				}
			}
		})
	}, func(values map[string]float64) bool {
		everything = fmt.Sprintf("%+v", b.collectAll())
		return values["waybill.consumer.paused"] == 1 && values["waybill.consumer.stuck"] == 1
	})
	if age := values["waybill.consumer.stuck_age"]; age <= 0 || age > time.Since(start).Seconds() {
		t.Errorf("the message has been stuck for %v s, of %v", age, time.Since(start))
	}
	expect.Equal(t, []bool{strings.Contains(everything, b.topic), strings.Contains(everything, key)}, []bool{true, false})
}
