package transport

import (
	"context"
	"errors"

	iggdecode "github.com/apache/iggy/foreign/go/binary_serialization"
	iggcon "github.com/apache/iggy/foreign/go/contracts"

	"github.com/waybill-go/waybill/broker"
)

// Topic implements Conn.
func (c *TCP) Topic(ctx context.Context, name string) (Topic, error) {
	return c.server.topicWithRecovery(ctx, c, name)
}

func (c *TCP) rawTopic(ctx context.Context, name string) (topic Topic, err error) {
	err = c.doOnTopic(ctx, name, commandGetTopic, c.topicRequest(name), func(reply []byte) error {
		if len(reply) == 0 { // the topic or the stream is missing
			return tcpError(codeNoTopic)
		}
		details, err := iggdecode.DeserializeTopic(reply)
		if err != nil {
			return err
		}
		topic = newTopic(int64(details.CreatedAt), len(details.Partitions))
		for _, p := range details.Partitions {
			err = errors.Join(err, topic.setPartition(p.Id, p.CurrentOffset, p.MessagesCount, p.SizeBytes))
		}
		return err
	})
	return topic, err
}

// Topics implements Conn.
func (c *TCP) Topics(ctx context.Context) (names []string, err error) {
	err = c.do(ctx, commandGetTopics, appendID(nil, c.server.Stream), func(reply []byte) error {
		topics, err := iggdecode.DeserializeTopics(reply)
		for _, topic := range topics {
			names = append(names, topic.Name)
		}
		return err
	})
	return names, err
}

// CreateStream implements Conn.
func (c *TCP) CreateStream(ctx context.Context) error {
	return ignoreCodes(c.do(ctx, commandCreateStream, appendString(nil, c.server.Stream), nil), codeStreamExists)
}

// CreateTopic implements Conn.
func (c *TCP) CreateTopic(ctx context.Context, name string, partitions uint32, _ bool) error {
	const defaultExpiry, defaultMaxSize, defaultReplicas = 0, 0, 0
	request := le.AppendUint32(appendID(nil, c.server.Stream), partitions)
	request = append(request, byte(iggcon.CompressionAlgorithmNone))
	request = le.AppendUint64(le.AppendUint64(request, defaultExpiry), defaultMaxSize)
	request = appendString(append(request, defaultReplicas), name)
	return ignoreCodes(c.doOnTopic(ctx, name, commandCreateTopic, request, nil), codeTopicExists)
}

// Offset implements Conn.
func (c *TCP) Offset(ctx context.Context, consumer Consumer, p broker.Partition) (int64, error) {
	last := int64(-1)
	err := c.doOnTopic(ctx, p.Topic, commandGetOffset, c.consumerRequest(consumer, p, true), func(reply []byte) error {
		if info := iggdecode.DeserializeOffset(reply); info != nil {
			last = int64(info.StoredOffset)
		}
		return nil
	})
	return last, ignoreCodes(err, codeNoGroup, codeNoGroupName)
}

// StoreOffset implements Conn.
func (c *TCP) StoreOffset(ctx context.Context, consumer Consumer, p broker.Partition, last int64) error {
	return c.doOnTopic(ctx, p.Topic, commandStoreOffset, le.AppendUint64(c.consumerRequest(consumer, p, true), uint64(last)), nil)
}

// DeleteOffset implements Conn.
func (c *TCP) DeleteOffset(ctx context.Context, consumer Consumer, p broker.Partition) error {
	return ignoreCodes(c.doOnTopic(ctx, p.Topic, commandDeleteOffset, c.consumerRequest(consumer, p, true), nil), codeNoOffset)
}

// Groups implements Conn.
func (c *TCP) Groups(ctx context.Context, topic string) (names []string, err error) {
	err = c.doOnTopic(ctx, topic, commandGetGroups, c.topicRequest(topic), func(reply []byte) error {
		for _, group := range iggdecode.DeserializeConsumerGroups(reply) {
			names = append(names, group.Name)
		}
		return nil
	})
	return names, err
}

// CreateGroup implements Conn.
func (c *TCP) CreateGroup(ctx context.Context, topic, name string) error {
	if err := CheckName("group", name); err != nil {
		return err
	}
	return ignoreCodes(c.doOnTopic(ctx, topic, commandCreateGroup, appendString(c.topicRequest(topic), name), nil), codeGroupExists)
}

// doOnGroup is do for a request that consists of a topic and one of its groups.
func (c *TCP) doOnGroup(ctx context.Context, topic, group string, code uint32, decode func(reply []byte) error) error {
	if err := CheckName("group", group); err != nil {
		return err
	}
	return c.doOnTopic(ctx, topic, code, appendID(c.topicRequest(topic), group), decode)
}

// DeleteGroup implements Conn.
func (c *TCP) DeleteGroup(ctx context.Context, topic, name string) error {
	return ignoreCodes(c.doOnGroup(ctx, topic, name, commandDeleteGroup, nil), codeNoGroup, codeNoGroupName)
}

// Members returns how many partitions each member of a group has, and how many the
// topic has. A group that doesn't exist has no members.
func (c *TCP) Members(ctx context.Context, topic, group string) (perMember []int, partitions int, err error) {
	err = c.doOnGroup(ctx, topic, group, commandGetGroup, func(reply []byte) error {
		if len(reply) == 0 {
			return nil
		}
		details := iggdecode.DeserializeConsumerGroup(reply)
		for _, member := range details.Members {
			perMember = append(perMember, len(member.Partitions))
		}
		partitions = int(details.PartitionsCount)
		return nil
	})
	return perMember, partitions, ignoreCodes(err, codeNoGroup)
}

// Join makes the connection a member of a group, which it creates if need be.
// Never send on a member's connection: a server with several shards then keeps
// the member after the connection has gone.
func (c *TCP) Join(ctx context.Context, topic, group string) error {
	if err := c.CreateGroup(ctx, topic, group); err != nil {
		return err
	}
	return c.doOnGroup(ctx, topic, group, commandJoinGroup, nil)
}

// Leave ends a membership. Closing the connection does too, but a moment later.
func (c *TCP) Leave(ctx context.Context, topic, group string) error {
	return c.doOnGroup(ctx, topic, group, commandLeaveGroup, nil)
}

// Ping is a heartbeat, for a server that has them enabled. Polls don't count as heartbeats.
func (c *TCP) Ping(ctx context.Context) error { return c.do(ctx, commandPing, nil, nil) }
