package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/test/chaos/check"
	"github.com/waybill-go/waybill/test/chaos/client"
	"github.com/waybill-go/waybill/test/kafkaserver"
)

func startKafka(ctx context.Context, dir string, _ bool) (*servers, error) {
	cluster, err := kafkaserver.StartCluster(ctx, dir)
	if err != nil {
		return nil, err
	}
	s := &servers{admin: kafkaAdmin{cluster}}
	for _, n := range cluster {
		s.nodes = append(s.nodes, &node{newTarget(filepath.Base(n.Dir)), kafkaNode{n, cluster}})
	}
	common := cluster.URL() + "?request_timeout=2s&dial_timeout=2s&delivery_timeout=4s"
	url := common + "&session_timeout=3s" // the cluster gives the consumer protocol the same
	s.backends = []*backend{
		{
			servers: s, scheme: "kafka", url: url, consumerURL: common + "&group_protocol=consumer",
			transactions: true, unsafe: &unsafeSetting{"acks=leader&retries=10", loseReplies, check.Duplicate},
		},
		{servers: s, scheme: "kafkago", url: strings.Replace(url, "kafka", "kafkago", 1)},
	}
	return s, nil
}

// A kafkaNode restarts only after the cluster has moved its leaderships. Kafka can tear a
// transaction otherwise, whatever the client does: see docs/transactions.md.
type kafkaNode struct {
	*kafkaserver.Node
	cluster kafkaserver.Cluster
}

func (n kafkaNode) Resume(ctx context.Context) error {
	// With a second node away there is no quorum, and nobody to fence this one.
	fencing, cancel := context.WithTimeout(ctx, 8*time.Second)
	defer cancel()
	if err := n.cluster.AwaitFenced(fencing, n.Node); err != nil && fencing.Err() == nil {
		return err
	}
	return n.Node.Resume(ctx)
}

type kafkaAdmin struct{ cluster kafkaserver.Cluster }

// retry repeats a request until it succeeds, as leaders may still be moving after the last fault.
func (a kafkaAdmin) retry(ctx context.Context, request func(context.Context, *kadm.Client) error) error {
	_, err := client.Retry(ctx, func(ctx context.Context) (struct{}, error) {
		admin, err := kadm.NewOptClient(kgo.SeedBrokers(a.cluster.Addresses()...))
		if err != nil {
			return struct{}{}, err
		}
		defer admin.Close()
		return struct{}{}, request(ctx, admin)
	})
	return err
}

func (a kafkaAdmin) deleteRecords(ctx context.Context, topic string, below map[int32]int64) (map[int32]int64, error) {
	var offsets kadm.Offsets
	for partition, offset := range below {
		offsets.AddOffset(topic, partition, offset, -1)
	}
	return below, a.retry(ctx, func(ctx context.Context, admin *kadm.Client) error {
		responses, err := admin.DeleteRecords(ctx, offsets)
		return errors.Join(err, responses.Error())
	})
}

func (a kafkaAdmin) truncate(ctx context.Context, topic string, from map[int32]int64) (map[int32]int64, error) {
	// The senders have stopped, but a node that was killed may not have caught up.
	err := a.retry(ctx, func(ctx context.Context, admin *kadm.Client) error {
		topics, err := admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) {
				err = errors.New("a replica is out of sync")
			}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	a.cluster.Kill()
	ends := map[int32]int64{}
	for partition, offset := range from {
		if ends[partition], err = a.cluster.Truncate(topic, partition, offset); err != nil {
			return nil, err
		}
	}
	return ends, a.cluster.Resume(ctx)
}

// deleteTopic returns when every node has forgotten the topic, or creating it might find it still there.
func (a kafkaAdmin) deleteTopic(ctx context.Context, topic string) error {
	return a.retry(ctx, func(ctx context.Context, admin *kadm.Client) error {
		if _, err := admin.DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return err
		}
		return a.cluster.AwaitPartitions(ctx, topic, 0)
	})
}

func (a kafkaAdmin) growTo(ctx context.Context, topic string, partitions int) error {
	return a.retry(ctx, func(ctx context.Context, admin *kadm.Client) error {
		responses, err := admin.UpdatePartitions(ctx, partitions, topic)
		err = errors.Join(err, responses.Error())
		if err != nil && !errors.Is(err, kerr.InvalidPartitions) { // it has them already
			return err
		}
		return a.cluster.AwaitPartitions(ctx, topic, partitions)
	})
}
