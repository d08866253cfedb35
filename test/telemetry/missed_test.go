package telemetry_test

import (
	"context"
	"testing"
	"time"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// lossy is a broker on which four offsets of each partition are deleted unread, and two are held.
type lossy struct{ broker.Wrapper }

type lossyReader struct{ broker.ReaderWrapper }

func (l lossy) Bounds(ctx context.Context, topics ...string) (map[broker.Partition]broker.Bounds, error) {
	bounds, err := l.Broker.Bounds(ctx, topics...)
	for p, ends := range bounds {
		ends.Held = 2
		bounds[p] = ends
	}
	return bounds, err
}

func (l lossy) Subscribe(ctx context.Context, sub broker.Subscription) (broker.Reader, error) {
	reader, err := l.Broker.Subscribe(ctx, sub)
	return lossyReader{broker.ReaderWrapper{Reader: reader}}, err
}

func (r lossyReader) Fetch(ctx context.Context, wait time.Duration) (broker.Fetched, error) {
	fetched, err := r.Reader.Fetch(ctx, wait)
	for _, lease := range fetched.Granted {
		fetched.Gaps = append(fetched.Gaps, broker.Gap{Lease: lease, To: 4})
	}
	return fetched, err
}

func TestMissedAndHeldOffsets(t *testing.T) {
	b := newBed(t)
	b.broker = lossy{broker.Wrapper{Broker: b.broker}}
	c := b.consumer("")
	defer b.WatchConsumer(c)()
	_, err := c.Poll(b.ctx)
	expect.Is(t, err, broker.ErrGap)
	hub := testbed.Closing(t, expect.Must(await.Open(b.ctx, b.broker, await.Config{Topics: []string{b.topic}}))(t))
	defer b.WatchHub("replies", hub)()
	expect.Eventually(t, "the hub has met the gap", func() bool { return hub.Health().Missed > 0 })

	values := b.collect()
	expect.Equal(t, []float64{values["waybill.consumer.missed"], values["waybill.hub.missed"], values["waybill.consumer.held"]}, []float64{4, 4, 2})
}
