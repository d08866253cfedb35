package cluster

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// LeaderAddresses holds the address of each partition's leader, or "" while it has none.
type LeaderAddresses map[broker.Partition]string

// errNoLeader is the error for a call to the empty address.
var errNoLeader = CodeError(int16(segmentio.LeaderNotAvailable))

// Leaders asks the cluster about those of the topics that exist.
func (c *Cluster) Leaders(ctx context.Context, topics ...string) (LeaderAddresses, error) {
	described, err := rpc.Describe(ctx, c, topics)
	leaders := make(LeaderAddresses, len(described))
	for p, leader := range described {
		leaders[p] = c.addressOf(leader.Node)
	}
	return leaders, err
}

// Controller returns the address of the server that creates topics.
func (c *Cluster) Controller(ctx context.Context) (string, error) {
	reply, err := c.Metadata(ctx, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}})
	if err != nil {
		return "", err
	}
	return c.addressOf(reply.ControllerID), nil
}

// updateServers stores the servers' addresses from a metadata reply.
func (c *Cluster) updateServers(brokers []kmsg.MetadataResponseBroker) {
	if len(brokers) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = map[int32]string{}
	for _, b := range brokers {
		c.nodes[b.NodeID] = address(b.Host, b.Port)
	}
	servers := []string{c.servers[0]}
	for _, server := range slices.AppendSeq(slices.Clone(c.cfg.Seeds), maps.Values(c.nodes)) {
		if !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	c.servers = servers
}

// addressOf returns "" for a node that isn't known.
func (c *Cluster) addressOf(node int32) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[node]
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

// callAny tries the servers in turn. One that fails goes to the back, so that
// a silent one doesn't use up the next caller's deadline too.
func callAny[Reply any](ctx context.Context, c *Cluster, request protocol.Message) (reply *Reply, err error) {
	c.mu.Lock()
	servers := c.servers
	c.mu.Unlock()
	for _, server := range servers {
		reply, err = Call[Reply](ctx, c, server, request, 0)
		if err == nil {
			break
		}
		c.mu.Lock()
		if c.servers[0] == server {
			c.servers = slices.Concat(c.servers[1:], c.servers[:1])
		}
		c.mu.Unlock()
		if !errors.Is(err, broker.ErrUnavailable) {
			break
		}
	}
	return reply, err
}

// CallGroup is Call to the group's coordinator. code finds the reply's error
// code; the reply is returned with that error too.
func CallGroup[Reply any](
	ctx context.Context, c *Cluster, group string, request protocol.Message, maxWait time.Duration, code func(*Reply) int16,
) (*Reply, error) {
	return callGroup(ctx, c, group, request, maxWait, func(reply *Reply) error { return CodeError(code(reply)) })
}

func callGroup[Reply any](
	ctx context.Context, c *Cluster, group string, request protocol.Message, maxWait time.Duration, read func(*Reply) error,
) (*Reply, error) {
	coordinator, err := c.coordinator(ctx, group)
	if err != nil {
		return nil, err
	}
	reply, err := Call[Reply](ctx, c, coordinator, request, maxWait)
	if err == nil {
		err = read(reply)
	}
	if errors.Is(err, broker.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.coordinators, group) // it may have moved
	}
	return reply, err
}

func (c *Cluster) coordinator(ctx context.Context, group string) (string, error) {
	c.mu.Lock()
	known := c.coordinators[group]
	c.mu.Unlock()
	if known != "" {
		return known, nil
	}
	reply, err := callAny[kmsg.FindCoordinatorResponse](ctx, c, &findcoordinator.Request{Key: group})
	if err == nil {
		err = CodeError(reply.ErrorCode)
	}
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.coordinators[group] = address(reply.Host, reply.Port)
	return c.coordinators[group], nil
}
