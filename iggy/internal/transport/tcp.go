package transport

import (
	"context"
	"errors"
	"fmt"

	iggcon "github.com/apache/iggy/foreign/go/contracts"

	"github.com/waybill-go/waybill/broker"
)

// Topic implements Conn.
func (c *TCP) Topic(ctx context.Context, name string) (Topic, error) {
	return c.server.topic(ctx, c, name)
}

func (c *TCP) describe(ctx context.Context, name string) (topic Topic, err error) {
	err = c.callOn(ctx, name, func(id iggcon.Identifier) error {
		details, err := c.client.GetTopic(c.stream, id)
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
	err = c.call(ctx, func() error {
		topics, err := c.client.GetTopics(c.stream)
		for _, topic := range topics {
			names = append(names, topic.Name)
		}
		return err
	})
	return names, err
}

// CreateStream implements Conn.
func (c *TCP) CreateStream(ctx context.Context) error {
	return unless(c.call(ctx, func() error {
		_, err := c.client.CreateStream(c.server.Stream)
		return err
	}), codeStreamExists)
}

// CreateTopic implements Conn.
func (c *TCP) CreateTopic(ctx context.Context, name string, partitions uint32, _ bool) error {
	const serverDefault = 0
	return unless(c.callOn(ctx, name, func(iggcon.Identifier) error {
		_, err := c.client.CreateTopic(c.stream, name, partitions, iggcon.CompressionAlgorithmNone, serverDefault, serverDefault, nil)
		return err
	}), codeTopicExists)
}

// Offset implements Conn.
func (c *TCP) Offset(ctx context.Context, who Consumer, p broker.Partition) (int64, error) {
	last := int64(-1)
	err := c.callOn(ctx, p.Topic, func(topic iggcon.Identifier) error {
		info, err := c.client.GetConsumerOffset(who.official(), c.stream, topic, new(uint32(p.ID)))
		if info != nil {
			last = int64(info.StoredOffset)
		}
		return err
	})
	return last, unless(err, codeNoGroup, codeNoGroupName)
}

// StoreOffset implements Conn.
func (c *TCP) StoreOffset(ctx context.Context, who Consumer, p broker.Partition, last int64) error {
	return who.explain(c.callOn(ctx, p.Topic, func(topic iggcon.Identifier) error {
		return c.client.StoreConsumerOffset(who.official(), c.stream, topic, uint64(last), new(uint32(p.ID)))
	}))
}

// DeleteOffset implements Conn.
func (c *TCP) DeleteOffset(ctx context.Context, who Consumer, p broker.Partition) error {
	return who.explain(unless(c.callOn(ctx, p.Topic, func(topic iggcon.Identifier) error {
		return c.client.DeleteConsumerOffset(who.official(), c.stream, topic, new(uint32(p.ID)))
	}), codeNoOffset))
}

// explain undoes the client's habit of turning "not the owner" into its generic error.
func (c Consumer) explain(err error) error {
	if c.Group && hasCode(err, codeGeneric) {
		return fmt.Errorf("%w: %w", ErrNotOwner, err)
	}
	return err
}

// Groups implements Conn.
func (c *TCP) Groups(ctx context.Context, topic string) (names []string, err error) {
	err = c.callOn(ctx, topic, func(topic iggcon.Identifier) error {
		groups, err := c.client.GetConsumerGroups(c.stream, topic)
		for _, group := range groups {
			names = append(names, group.Name)
		}
		return err
	})
	return names, err
}

// CreateGroup implements Conn.
func (c *TCP) CreateGroup(ctx context.Context, topic, name string) error {
	return unless(c.callOn(ctx, topic, func(topic iggcon.Identifier) error {
		_, err := c.client.CreateConsumerGroup(c.stream, topic, name)
		return err
	}), codeGroupExists)
}

// DeleteGroup implements Conn.
func (c *TCP) DeleteGroup(ctx context.Context, topic, name string) error {
	return unless(c.callOn(ctx, topic, func(topic iggcon.Identifier) error {
		return c.client.DeleteConsumerGroup(c.stream, topic, named(name))
	}), codeNoGroup, codeNoGroupName)
}

// Members returns how many partitions each member of a group has, and how many there are.
func (c *TCP) Members(ctx context.Context, topic, group string) (shares []int, partitions int, err error) {
	err = c.callOn(ctx, topic, func(topic iggcon.Identifier) error {
		details, err := c.client.GetConsumerGroup(c.stream, topic, named(group))
		if err != nil {
			return err
		}
		for _, member := range details.Members {
			shares = append(shares, len(member.Partitions))
		}
		partitions = int(details.PartitionsCount)
		return nil
	})
	return shares, partitions, unless(err, codeNoGroup)
}

// Join makes the connection a member of a group, which it creates if need be.
// Never send on a member's connection: a server with several shards then keeps
// the member after the connection has gone.
func (c *TCP) Join(ctx context.Context, topic, group string) error {
	if err := c.CreateGroup(ctx, topic, group); err != nil {
		return err
	}
	return c.callOn(ctx, topic, func(topic iggcon.Identifier) error {
		return c.client.JoinConsumerGroup(c.stream, topic, named(group))
	})
}

// Leave ends a membership. Closing does too, but a moment later.
func (c *TCP) Leave(ctx context.Context, topic, group string) error {
	return c.callOn(ctx, topic, func(topic iggcon.Identifier) error {
		return c.client.LeaveConsumerGroup(c.stream, topic, named(group))
	})
}

// Ping shows a server with heartbeats that the connection lives. Polls don't.
func (c *TCP) Ping(ctx context.Context) error { return c.call(ctx, c.client.Ping) }
