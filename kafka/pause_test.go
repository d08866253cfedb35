package kafka_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// pausable subscribes to a topic, and returns the lease on its partition 0.
func pausable(t *testing.T, b broker.Broker, topic string) (broker.Reader, broker.Pauser, *broker.Lease) {
	ctx := expect.Context(t)
	r := testbed.Closing(t, expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{topic}, MaxWait: time.Minute}))(t))
	pauser, _ := broker.As[broker.Pauser](broker.ReaderWrapper{Reader: r})
	for {
		for _, lease := range expect.Must(r.Fetch(ctx, time.Second))(t).Granted {
			if lease.Partition.ID == 0 {
				return r, pauser, lease
			}
		}
	}
}

func TestShortPausesCostNoConnection(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	var dials atomic.Int64
	cfg := expect.Must(kafka.ConfigFromURL(expect.Must(broker.ParseURL(url))(t)))(t)
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	writer := testbed.Open(t, url)
	topic := testbed.Topic(t, writer, 6) // so that partition 0 shares its server with a quiet one
	r, pauser, lease := pausable(t, testbed.Closing(t, expect.Must(kafka.Open(ctx, cfg))(t)), topic)

	const pauses = 20
	before := dials.Load()
	for range pauses {
		pauser.SetPaused(lease, true)
		testbed.PutValues(t, writer, topic, 0, "a")
		expect.Equal(t, len(expect.Must(r.Fetch(ctx, 10*time.Millisecond))(t).Chunks), 0)
		pauser.SetPaused(lease, false)
		for got := 0; got == 0; {
			got = len(expect.Must(r.Fetch(ctx, time.Second))(t).Chunks)
		}
	}
	// The first fetches and a refresh may still have to connect.
	if n := dials.Load() - before; n > pauses/2 {
		t.Errorf("%d pauses took %d connections", pauses, n)
	}
}

func TestWhatArrivedInAPauseIsAGapWhenItsTopicIsRemade(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	b := testbed.Open(t, url+"?refresh_interval=20ms")
	topic := testbed.Topic(t, b, 1)
	r, pauser, lease := pausable(t, b, topic)
	pauser.SetPaused(lease, true)
	for _, value := range []string{"a", "b"} { // the first may answer a fetch that began before the pause
		testbed.PutValues(t, b, topic, 0, value)
		for range 50 {
			expect.Must(r.Fetch(ctx, 10*time.Millisecond))(t)
		}
	}
	testbed.Admin(t, url).Remake(topic, testbed.Messages(topic, 0, "c", "d", "e")...)
	expect.Eventually(t, "the gap is reported", func() bool {
		_, err := r.Fetch(ctx, 10*time.Millisecond)
		gap, found := errors.AsType[*broker.GapError](err)
		if found {
			expect.Equal(t, *gap, broker.GapError{Partition: lease.Partition, To: 2})
		}
		return found
	})
}
