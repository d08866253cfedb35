package kafkago_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestAMemberThatIsCutOffLosesItsLeasesAndComesBack(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), testbed.KafkaURL(t)
	steady := open(t, url)
	cutOff, network := kafkagotest.Faulty(t, url+"?session_timeout=3s")
	topic := testbed.Topic(t, steady, 1)
	sub := broker.Subscription{Topics: []string{topic}, Group: testbed.Name()}
	testbed.PutValues(t, steady, topic, 0, "a")
	first := watch(t, cutOff, sub)
	first.expect("a")
	late := first.live()

	network.Down()
	second := watch(t, steady, sub)
	testbed.PutValues(t, steady, topic, 0, "b")
	second.expect("a", "b")
	expect.OK(t, second.commit())
	first.until(func() bool { return len(first.live()) == 0 })

	network.Heal()
	expect.Is(t, first.Commit(ctx, late), broker.ErrRevoked)
	expect.OK(t, second.Close(ctx))
	testbed.PutValues(t, steady, topic, 0, "c")
	first.expect("c")
}

func TestAMemberWaitsForItsAssignmentWhileItsTopicIsMissing(t *testing.T) {
	t.Parallel()
	ctx := expect.Context(t)
	cluster, url := fake(t, kfake.NumBrokers(1))
	b, sub := open(t, url+"?refresh_interval=100ms"), broker.Subscription{Topics: []string{"orders"}, Group: "packers"}
	members := []*watcher{watch(t, b, sub), watch(t, b, sub)}
	expect.Must(cluster.WaitGroupStable(ctx, sub.Group, 2))(t)
	assigned := func(w *watcher) bool { return expect.Must(w.Fetch(ctx, 200*time.Millisecond))(t).Assigned }
	for _, w := range members {
		expect.Equal(t, assigned(w), false)
	}
	expect.OK(t, cluster.CreateTopic("orders", 1, nil))
	for _, w := range members {
		expect.Eventually(t, "it has its assignment, if only an empty one", func() bool { return assigned(w) })
	}
}

func TestACommitThatTheServerFencesEndsTheLease(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	b := open(t, url)
	testbed.PutValues(t, b, "orders", 0, "a")
	w := watch(t, b, broker.Subscription{Topics: []string{"orders"}, Group: "packers"})
	w.expect("a")
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.IllegalGeneration})
	expect.Is(t, w.commit(), broker.ErrRevoked)
	w.expect("a")
	expect.OK(t, w.commit())
}

func TestAGroupIsSharedWithKafkaGosReader(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	b := open(t, url)
	for _, weLead := range []bool{true, false} {
		topic, group := testbed.Topic(t, b, 2), testbed.Name()
		var w *watcher
		if weLead {
			w = watch(t, b, broker.Subscription{Topics: []string{topic}, Group: group})
			w.until(func() bool { return len(w.live()) == 2 })
		}
		theirs := expect.Must(segmentio.NewConsumerGroup(segmentio.ConsumerGroupConfig{
			ID: group, Topics: []string{topic}, Brokers: kafkagotest.Config(t, url).Brokers, HeartbeatInterval: 100 * time.Millisecond,
		}))(t)
		t.Cleanup(func() { theirs.Close() })
		assignment := func() []segmentio.PartitionAssignment {
			return expect.Must(theirs.Next(expect.Context(t)))(t).Assignments[topic]
		}
		if !weLead {
			expect.Equal(t, len(assignment()), 2)
			w = watch(t, b, broker.Subscription{Topics: []string{topic}, Group: group})
		}
		taken := assignment()
		w.until(func() bool { return len(w.live()) == 1 })
		for l := range w.live() {
			expect.Equal(t, []int{len(taken), taken[0].ID}, []int{1, 1 - int(l.Partition.ID)})
		}
	}
}

func TestAGroupWithAnotherAssignorIsAnError(t *testing.T) {
	t.Parallel()
	url := testbed.KafkaURL(t)
	franz := testbed.Open(t, url)
	sub := broker.Subscription{Topics: []string{testbed.Topic(t, franz, 1)}, Group: testbed.Name()}
	cooperative := watch(t, franz, sub)
	cooperative.until(func() bool { return len(cooperative.live()) == 1 })
	expect.Says(t, watch(t, open(t, url), sub).failure(), "another assignor")
}

func TestCommittedWaitsForATransactionThatCarriesOffsets(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	b, want := open(t, url), broker.Offsets{{Topic: "orders"}: 3}
	expect.OK(t, b.Commit(expect.Context(t), "packers", want))
	var stable atomic.Bool
	pending := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetFetch}, Err: kerr.UnstableOffsetCommit, Count: -1, When: func(r kmsg.Request) bool {
		stable.Store(r.(*kmsg.OffsetFetchRequest).RequireStable)
		return true
	}})
	_, err := b.Committed(expect.Within(t, 300*time.Millisecond), "packers", "orders")
	expect.Is(t, err, context.DeadlineExceeded)
	pending.Remove()
	expect.Equal(t, expect.Must(b.Committed(expect.Context(t), "packers", "orders"))(t), want)
	expect.Equal(t, stable.Load(), true)
}
