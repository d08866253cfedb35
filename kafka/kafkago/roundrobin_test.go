package kafkago_test

import (
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestRoundRobinSharesOutTopicsOfOnePartition(t *testing.T) {
	t.Parallel()
	b := open(t, testbed.KafkaURL(t)+"?assignor=roundrobin")
	sub := broker.Subscription{Group: testbed.Name()}
	for range 4 {
		sub.Topics = append(sub.Topics, testbed.Topic(t, b, 1))
	}
	first, second := watch(t, b, sub), watch(t, b, sub)
	first.until(func() bool {
		expect.OK(t, second.fetch())
		return len(first.live()) == 2 && len(second.live()) == 2
	})
}
