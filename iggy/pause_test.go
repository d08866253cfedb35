package iggy_test

import (
	"errors"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestWhatArrivedInAPauseIsAGapWhenItsTopicIsDeleted(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		ctx, admin := expect.Context(t), adminFor(t, env)
		b := testbed.Open(t, editURL(t, expect.Env(t, env), nil, "refresh_interval", "1ms"))
		topic := testbed.Topic(t, b, 1)
		r := testbed.Closing(t, expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{topic}}))(t))
		lease := expect.Must(r.Fetch(ctx, time.Minute))(t).Granted[0]
		pauser, _ := broker.As[broker.Pauser](r)
		pauser.SetPaused(lease, true)
		testbed.PutValues(t, b, topic, 0, "a", "b")
		for range 3 {
			expect.Must(r.Fetch(ctx, time.Minute))(t)
		}
		admin.do("DELETE", admin.topic(topic), nil, nil)
		_, err := r.Fetch(ctx, time.Minute)
		gap, _ := errors.AsType[*broker.GapError](err)
		expect.Equal(t, gap, &broker.GapError{Partition: lease.Partition, To: 2})
	})
}
