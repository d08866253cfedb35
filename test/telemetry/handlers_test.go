package telemetry_test

import (
	"context"
	"testing"
	"time"

	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestDeadLettersAreCountedAndOutlastTheirWatch(t *testing.T) {
	b := newBed(t)
	group := testbed.Name()
	trigger := consumer.Trigger{DeadLetterTopic: testbed.Topic(t, b.broker, 1), Retry: consumer.Retry{Attempts: 3, Backoff: time.Millisecond}}
	// run has a new consumer take five messages, and returns the counts after its watch has ended.
	run := func(result error, counted string) []float64 {
		testbed.PutValues(t, b.broker, b.topic, 0, testbed.Numbers(0, 5)...)
		c := b.consumer(group)
		stop := b.WatchConsumer(c)
		b.during(func(ctx context.Context) error {
			return c.Realtime(ctx, trigger, func(context.Context, consumer.Delivery) error { return result })
		}, func(values map[string]float64) bool { return values["waybill.consumer.messages "+counted] == 5 })
		stop()
		stop()
		values := b.collect()
		return []float64{values["waybill.consumer.messages handled"], values["waybill.consumer.messages retried"], values["waybill.consumer.messages set aside"]}
	}
	expect.Equal(t, run(errRefused, "set aside"), []float64{0, 10, 5})
	expect.Equal(t, run(nil, "handled"), []float64{5, 10, 5})
}
