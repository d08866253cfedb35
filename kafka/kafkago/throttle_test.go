package kafkago_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// underQuota connects to real Kafka with a client id that may move 20 KB a second, and so 200 KB at first.
func underQuota(t *testing.T, quota string) (limited, free broker.Broker) {
	t.Parallel()
	url, id := expect.Env(t, testbed.KafkaEnv), testbed.Name()
	admin, entity := testbed.Admin(t, url), kadm.ClientQuotaEntity{{Type: "client-id", Name: &id}}
	alter := func(op kadm.AlterClientQuotaOp) {
		altered, err := admin.AlterClientQuotas(context.WithoutCancel(t.Context()), []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: []kadm.AlterClientQuotaOp{op}}})
		expect.OK(t, expect.Must(altered, err)(t)[0].Err)
	}
	alter(kadm.AlterClientQuotaOp{Key: quota, Value: 20_000})
	t.Cleanup(func() { alter(kadm.AlterClientQuotaOp{Key: quota, Remove: true}) })
	expect.Eventually(t, "the quota holds", func() bool {
		return len(expect.Must(admin.DescribeClientQuotas(t.Context(), true, []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: &id}}))(t)) > 0
	})
	return open(t, url+"?request_timeout=3s&client_id="+id), open(t, url)
}

func TestSendsWaitOutAQuota(t *testing.T) {
	b, free := underQuota(t, "producer_byte_rate")
	topic, began := testbed.Topic(t, free, 1), time.Now()
	for _, size := range []int{360_000, 1} { // the first earns a pause of 8 s
		expect.OK(t, send(t, b, &broker.Message{Topic: topic, Value: make([]byte, size)}))
	}
	expect.Equal(t, time.Since(began) > 6*time.Second, true)
	expect.Equal(t, len(testbed.ReadAll(t, free, topic)), 2)
}

func TestFetchesWaitOutAQuota(t *testing.T) {
	b, free := underQuota(t, "consumer_byte_rate")
	topic := testbed.Topic(t, free, 1)
	for range 36 {
		testbed.PutValues(t, free, topic, 0, strings.Repeat("x", 10_000))
	}
	began := time.Now()
	w := watch(t, b, broker.Subscription{Topics: []string{topic}, Group: testbed.Name()})
	for len(w.values) < 36 {
		expect.OK(t, w.fetch())
	}
	expect.Equal(t, time.Since(began) > 6*time.Second, true)
	expect.OK(t, w.commit())
}

func TestEachKindOfRequestWaitsOutItsThrottleTime(t *testing.T) {
	t.Parallel()
	const pause = time.Second
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.Heartbeat, kmsg.FindCoordinator} {
		t.Run(key.Name(), func(t *testing.T) {
			t.Parallel()
			cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
			arrivals := make(chan time.Time, 2)
			for range cap(arrivals) {
				cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
					arrivals <- time.Now()
					reply := request.ResponseKind()
					reply.(kmsg.SetThrottleResponse).SetThrottle(int32(pause.Milliseconds()))
					if coordinator, ok := reply.(*kmsg.FindCoordinatorResponse); ok {
						coordinator.ErrorCode = kerr.CoordinatorNotAvailable.Code // so that it is asked for again
					}
					return reply, nil, true
				})
			}
			w := watch(t, open(t, url+"?heartbeat_interval=50ms"), broker.Subscription{Topics: []string{"orders"}, Group: "packers"})
			w.until(func() bool { return len(arrivals) == cap(arrivals) })
			if first := <-arrivals; (<-arrivals).Sub(first) < pause {
				t.Errorf("the next request came within the throttle time")
			}
		})
	}
}

func TestASendThatAThrottleOutlastsIsNotStoredAndStopsNothingElse(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		reply := request.ResponseKind().(*kmsg.ProduceResponse)
		reply.ThrottleMillis = int32(time.Hour.Milliseconds())
		reply.Topics = []kmsg.ProduceResponseTopic{{Topic: "orders", Partitions: []kmsg.ProduceResponseTopicPartition{{}}}}
		return reply, nil, true
	})
	b := open(t, url+"?delivery_timeout=3s")
	expect.OK(t, send(t, b, &broker.Message{Topic: "orders"}))
	err := send(t, b, &broker.Message{Topic: "orders"})
	expect.Says(t, err, "quota")
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)

	testbed.PutValues(t, open(t, url), "orders", 0, "a")
	expectAll(both(t, b, "orders"), "a")
}
