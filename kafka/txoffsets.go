package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/internal/rpc"
)

// newRawClient makes the client for the transaction requests that we build ourselves. franz-go sends a
// transaction's offsets only for a group that the same client consumes. This client keeps to the versions that
// don't raise the producer's epoch, because p's own client wouldn't learn the new one.
func newRawClient(cfg Config, p *producer) (*client, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	return newClient(cfg, kgo.MaxVersions(versions), kgo.WithHooks(p), kgo.MetadataMaxAge(time.Hour))
}

// sendOffsets adds a group's offsets to the transaction.
func (t *txProducer) sendOffsets(ctx context.Context, c broker.Consumed) error {
	member, ours := broker.As[*reader](c.Reader)
	switch {
	case len(c.Offsets) == 0:
		return nil
	case c.Reader != nil && !ours:
		return fmt.Errorf("the offsets are of a %T: another backend's reader, or a wrapper that needs a method Unwrap() broker.Reader: %w",
			c.Reader, errors.ErrUnsupported)
	}
	if err := t.withRenewal(ctx, func(clients *txClients) error { return t.addGroup(ctx, clients, c.Group) }); err != nil {
		return err
	}
	t.accepted.Store(true)
	clients := t.clients.Load()
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.Group = t.id, c.Group
	byTopic := map[string][]kmsg.TxnOffsetCommitRequestTopicPartition{}
	leases := map[broker.Partition]*broker.Lease{}
	for _, l := range c.Leases {
		leases[l.Partition] = l
	}
	for partition, next := range c.Offsets {
		p := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset = partition.ID, next
		if l := leases[partition]; l != nil {
			p.LeaderEpoch, p.Metadata = rpc.Epoch(l.Log()), rpc.OffsetMetadata(l.Log(), cmp.Or(c.Notes[partition], l.Note()))
		}
		byTopic[partition.Topic] = append(byTopic[partition.Topic], p)
	}
	for topic, partitions := range byTopic {
		request.Topics = append(request.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic, Partitions: partitions})
	}
	return clients.request(ctx, func(id int64, epoch int16) error {
		request.ProducerID, request.ProducerEpoch = id, epoch
		if ours {
			// Generation first, then the leases, for the reason given in reader.Commit.
			request.MemberID, request.Generation = member.client.GroupMetadata()
		}
		if slices.ContainsFunc(c.Leases, (*broker.Lease).Revoked) {
			return broker.ErrRevoked
		}
		response, err := request.RequestWith(ctx, clients.raw)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		if !ours && rpc.OutOfGroup(err) {
			return broker.ErrGroupActive
		}
		return err
	})
}

func (t *txProducer) addGroup(ctx context.Context, clients *txClients, group string) error {
	t.hasOffsets = true
	request := kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.Group = t.id, group
	return clients.request(ctx, func(id int64, epoch int16) error {
		request.ProducerID, request.ProducerEpoch = id, epoch
		response, err := request.RequestWith(ctx, clients.raw)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// request calls send with the producer's id and epoch. It retries while the previous transaction is still
// being completed, or the group is rebalancing.
func (c *txClients) request(ctx context.Context, send func(id int64, epoch int16) error) error {
	id, epoch, err := c.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	return retryCoordinator(ctx, func() error { return send(id, epoch) }, func(err error) bool {
		return isAny(err, kerr.ConcurrentTransactions) || rpc.OutOfGroup(err) || kerr.IsRetriable(err) && !isAny(err, kerr.UnknownTopicOrPartition)
	})
}

// endWithoutMessages commits or aborts a transaction that has only offsets.
func (t *txProducer) endWithoutMessages(ctx context.Context, clients *txClients, commit bool) error {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.Commit = t.id, commit
	return clients.request(ctx, func(id int64, epoch int16) error {
		request.ProducerID, request.ProducerEpoch = id, epoch
		response, err := request.RequestWith(ctx, clients.raw)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}
