package kafka_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

// These tests need a cluster that can be made old, slow or rearranged.

const topic = "orders"

func fake(t *testing.T, opts ...kfake.Opt) (*kfake.Cluster, string) {
	cluster := expect.Must(kfake.NewCluster(opts...))(t)
	t.Cleanup(cluster.Close)
	return cluster, "kafka://" + cluster.ListenAddrs()[0]
}

func open(t *testing.T, b broker.Broker, cfg consumer.Config) *consumer.Consumer {
	cfg.Topics, cfg.Batch.Timeout = []string{topic}, new(expect.Patience)
	return testbed.Closing(t, expect.Must(consumer.Open(expect.Context(t), b, cfg))(t))
}

func expectBatch(t *testing.T, c *consumer.Consumer, values ...string) *consumer.Batch {
	t.Helper()
	batch := expect.Must(c.Poll(expect.Context(t)))(t)
	expect.Equal(t, testbed.Values(batch.Messages), values)
	return batch
}

func TestServersWithoutTopicIDsOrEpochsAreRead(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"1.0": kversion.V1_0_0(), "2.7": kversion.V2_7_0(), "3.9": kversion.V3_9_0()} {
		t.Run(name, func(t *testing.T) {
			kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
				cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, topic), kfake.MaxVersions(versions))
				b := testbed.Open(t, onBackend(url))
				testbed.PutValues(t, b, topic, 0, "a", "b", "c")
				c := open(t, b, consumer.Config{Group: "billing"})
				batch := expectBatch(t, c, "a", "b", "c")
				expect.OK(t, cluster.DeleteTopic(topic))
				expect.OK(t, cluster.CreateTopic(topic, 1, nil))
				testbed.PutValues(t, testbed.Open(t, url), topic, 0, "d")
				_ = batch.Commit(expect.Context(t)) // only the newest servers refuse it
				expect.OK(t, c.Close(expect.Context(t)))
				expectBatch(t, open(t, b, consumer.Config{Group: "billing"}), "d")
			})
		})
	}
}

func TestARackReadsFromItsReplicaAndFallsBackToTheLeader(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(2), kfake.SeedTopics(1, topic))
	expect.OK(t, cluster.MoveTopicPartition(topic, 0, 0))
	cluster.SetFollowers(topic, 0, []int32{1})
	var redirects, fromReplica atomic.Int32
	cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if cluster.CurrentNode() == 1 {
			fromReplica.Add(1)
		}
		if redirects.Add(1) > 1 {
			return nil, nil, false
		}
		asked, reply := request.(*kmsg.FetchRequest).Topics[0], request.ResponseKind().(*kmsg.FetchResponse)
		reply.Topics = []kmsg.FetchResponseTopic{{TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{{PreferredReadReplica: 1}}}}
		return reply, nil, true
	})
	b := testbed.Open(t, url+"?rack=east")
	testbed.PutValues(t, b, topic, 0, "a")
	c := open(t, b, consumer.Config{PollTimeout: 50 * time.Millisecond})
	expectBatch(t, c, "a")
	if fromReplica.Load() == 0 {
		t.Fatal("the replica wasn't asked")
	}
	cluster.SetFollowers(topic, 0, nil)
	testbed.PutValues(t, b, topic, 0, "b")
	expectBatch(t, c, "b")
}

func TestANewLeaderKeepsTheLease(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		cluster, url := fake(t, kfake.NumBrokers(2), kfake.SeedTopics(1, topic))
		b := testbed.Open(t, onBackend(url))
		testbed.PutValues(t, b, topic, 0, "a")
		c := open(t, b, consumer.Config{Group: "billing", Commit: consumer.Manual, PollTimeout: 50 * time.Millisecond})
		first := expectBatch(t, c, "a")
		expect.OK(t, cluster.MoveTopicPartition(topic, 0, 1-cluster.LeaderFor(topic, 0)))
		testbed.PutValues(t, testbed.Open(t, url), topic, 0, "b")
		expectBatch(t, c, "b")
		expect.OK(t, first.Commit(expect.Context(t)))
	})
}

func TestASlowerServersPartitionsGetTheirTurn(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(2), kfake.SeedTopics(2, topic))
	for id := range int32(2) {
		expect.OK(t, cluster.MoveTopicPartition(topic, id, id))
	}
	// kfake can deadlock if it is closed while a request sleeps, so the test ends when none does.
	var sleeping sync.RWMutex
	t.Cleanup(sleeping.Lock)
	cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if cluster.CurrentNode() == 1 && sleeping.TryRLock() {
			defer sleeping.RUnlock()
			cluster.SleepControl(func() { time.Sleep(30 * time.Millisecond) })
		}
		return nil, nil, false
	})
	b := testbed.Open(t, url)
	testbed.PutValues(t, b, topic, 0, "near")
	testbed.PutValues(t, b, topic, 1, "far")
	for run, first := 0, ""; first != "far"; run++ {
		if run == 60 {
			t.Fatal("60 runs all began with the nearer server")
		}
		cfg := consumer.Config{Topics: []string{topic}, Batch: consumer.Limits{MaxMessages: 1}}
		expect.OK(t, consumer.Once(expect.Context(t), b, cfg, func(_ context.Context, batch *consumer.Batch) error {
			first = string(batch.Messages[0].Value)
			return nil
		}))
	}
}

func TestAPartitionWithoutALeaderIsAnOutage(t *testing.T) {
	t.Parallel()
	cluster, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(2, topic))
	layout := expect.Must(kmsg.NewPtrMetadataRequest().RequestWith(expect.Context(t), testbed.KafkaClient(t, url)))(t)
	b := testbed.Open(t, kafkagotest.URL(url)+"?refresh_interval=100ms")
	r := testbed.Closing(t, expect.Must(b.Subscribe(expect.Context(t), broker.Subscription{Topics: []string{topic}}))(t))
	orphan := &layout.Topics[0].Partitions[0]
	orphan.Leader = -1
	cluster.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		reply := *layout
		reply.Version = request.GetVersion()
		return &reply, nil, true
	})
	var err error
	for ctx := expect.Context(t); err == nil; {
		_, err = r.Fetch(ctx, 100*time.Millisecond)
	}
	expect.Is(t, err, broker.ErrUnavailable)
	expect.Says(t, err, broker.Partition{Topic: topic, ID: orphan.Partition}.String())
}

func TestAClusterThatStaysAtAnEarlierEpochEndsTheReader(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		_, url := fake(t, kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
		ctx, b, p := expect.Context(t), testbed.Open(t, onBackend(url)+"?refresh_interval=50ms"), broker.Partition{Topic: topic}
		later := expect.Must(b.Bounds(ctx, topic))(t)[p].Log
		later.Epoch += 2
		r := testbed.Closing(t, expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{topic}, Logs: map[broker.Partition]broker.Log{p: later}}))(t))
		var err error
		for err == nil {
			_, err = r.Fetch(ctx, time.Second)
		}
		expect.Says(t, err, "restore from a backup")
	})
}
