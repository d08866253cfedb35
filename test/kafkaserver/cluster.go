package kafkaserver

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-go/waybill/internal/wait"
	"github.com/waybill-go/waybill/test/process"
)

const clusterSize = 3

//go:embed cluster.properties
var clusterProperties string

// A Cluster is three nodes, each both broker and controller. A topic has three
// replicas by default, of which two must be in sync.
type Cluster []*Node

// A Node is one server of a Cluster.
type Node struct {
	ID               int
	Open, Controller string // the listeners' addresses
	Dir              string

	process *process.Process
}

// StartCluster keeps the nodes' files in dir, and returns once all of them answer.
func StartCluster(ctx context.Context, dir string) (Cluster, error) {
	a, err := process.FreeAddresses(2 * clusterSize)
	if err != nil {
		return nil, err
	}
	var (
		c      Cluster
		voters []string
	)
	for i := range clusterSize {
		n := &Node{ID: i + 1, Open: a[2*i], Controller: a[2*i+1], Dir: filepath.ToSlash(filepath.Join(dir, fmt.Sprint("node-", i+1)))}
		c, voters = append(c, n), append(voters, fmt.Sprint(n.ID, "@", n.Controller))
	}
	starts, ctx := errgroup.WithContext(ctx)
	for _, n := range c {
		starts.Go(func() error {
			err := format(n.Dir, clusterProperties, struct {
				*Node
				Voters string
			}{n, strings.Join(voters, ",")})
			if err != nil {
				return err
			}
			return n.Resume(ctx)
		})
	}
	if err := starts.Wait(); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// Addresses has every node's listener for clients.
func (c Cluster) Addresses() (addresses []string) {
	for _, n := range c {
		addresses = append(addresses, n.Open)
	}
	return addresses
}

// URL names every node.
func (c Cluster) URL() string { return "kafka://" + strings.Join(c.Addresses(), ",") }

// AwaitPartitions returns once every node shows that many partitions of the topic. 0 is no topic.
func (c Cluster) AwaitPartitions(ctx context.Context, topic string, partitions int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addresses()...))
	if err != nil {
		return err
	}
	defer client.Close()
	for _, node := range client.SeedBrokers() {
		for {
			request := kmsg.NewPtrMetadataRequest()
			request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
			response, err := request.RequestWith(ctx, node)
			if err == nil && len(response.Topics) == 1 && len(response.Topics[0].Partitions) == partitions {
				break
			}
			if ended := wait.Sleep(ctx, 50*time.Millisecond); ended != nil {
				return errors.Join(ended, err)
			}
		}
	}
	return nil
}

// AwaitFenced returns once a live node no longer lists the killed one as a broker, or when ctx ends.
func (c Cluster) AwaitFenced(ctx context.Context, killed *Node) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addresses()...))
	if err != nil {
		return err
	}
	defer client.Close()
	isKilled := func(b kmsg.MetadataResponseBroker) bool { return int(b.NodeID) == killed.ID }
	for {
		for _, node := range client.SeedBrokers() {
			attempt, cancel := context.WithTimeout(ctx, 500*time.Millisecond) // the node may be paused
			response, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(attempt, node)
			cancel()
			if err == nil && !slices.ContainsFunc(response.Brokers, isKilled) {
				return nil
			}
		}
		if err := wait.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// Truncate makes every replica of a partition lose the batches that begin at or after the
// offset, and returns its new end. The nodes must be killed, so that they recover their logs.
func (c Cluster) Truncate(topic string, partition int32, offset int64) (end int64, err error) {
	var ends []int64
	for _, n := range c {
		segments, _ := filepath.Glob(fmt.Sprintf("%s/data/%s-%d/*.log", n.Dir, topic, partition)) // a bad pattern finds none
		end = 0
		for _, segment := range segments {
			kept, err := truncateSegment(segment, offset)
			if err != nil {
				return 0, err
			}
			end = max(end, kept)
		}
		ends = append(ends, end)
	}
	if end == 0 || slices.Min(ends) != slices.Max(ends) {
		return 0, fmt.Errorf("cut at %d, the replicas of %s-%d end at %v", offset, topic, partition, ends)
	}
	return end, nil
}

// truncateSegment returns the offset after the last batch that it keeps.
func truncateSegment(path string, offset int64) (end int64, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	const beforeLength = 12 // what a batch's length doesn't count
	size := 0
	for batch := new(kmsg.RecordBatch); batch.ReadFrom(data[size:]) == nil && batch.FirstOffset < offset; {
		size += beforeLength + int(batch.Length)
		end = batch.FirstOffset + int64(batch.LastOffsetDelta) + 1
	}
	if size == 0 {
		return 0, os.Remove(path)
	}
	return end, os.Truncate(path, int64(size))
}

// Resume starts all the nodes again after Kill.
func (c Cluster) Resume(ctx context.Context) error {
	starts, ctx := errgroup.WithContext(ctx)
	for _, n := range c {
		starts.Go(func() error { return n.Resume(ctx) })
	}
	return starts.Wait()
}

// Kill ends every node without warning.
func (c Cluster) Kill() {
	for _, n := range c {
		n.Kill()
	}
}

// Resume starts the node again after Kill. It answers only once most of the cluster runs.
func (n *Node) Resume(ctx context.Context) (err error) {
	// A node that is soon killed again gains nothing from the optimising compiler.
	flags := []string{"-Xms256m", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	n.process, err = serve(ctx, n.Dir, n.Open, flags, func(ctx context.Context, client *kgo.Client) error { return client.Ping(ctx) })
	return err
}

// Process is the one that Resume started last.
func (n *Node) Process() *process.Process { return n.process }

// Kill ends the node without warning.
func (n *Node) Kill() {
	if n.process != nil {
		n.process.Kill()
	}
}
