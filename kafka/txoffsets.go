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
	"github.com/waybill-go/waybill/kafka/internal/logs"
)

// newByHandClient is for a transaction's offsets, which franz-go sends only
// from the consuming client. It keeps to the versions that don't raise the
// producer's epoch, as p's own client wouldn't hear of that.
func newByHandClient(cfg Config, p *producer) (*client, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	return newClient(cfg, kgo.MaxVersions(versions), kgo.WithHooks(p), kgo.MetadataMaxAge(time.Hour))
}

func (t *txProducer) sendOffsets(ctx context.Context, c broker.Consumed) error {
	member, ours := broker.As[*reader](c.Reader)
	switch {
	case len(c.Offsets) == 0:
		return nil
	case c.Reader != nil && !ours:
		return fmt.Errorf("offsets of another backend's reader: %w", errors.ErrUnsupported)
	}
	if err := t.withLiveID(ctx, func(clients *txClients) error { return t.addGroup(ctx, clients, c.Group) }); err != nil {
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
			p.LeaderEpoch, p.Metadata = logs.Epoch(l.Log()), logs.Metadata(l.Log(), l.Note())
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
		response, err := request.RequestWith(ctx, clients.byHand)
		if err != nil {
			return err
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		if !ours && logs.OutOfGroup(err) {
			return broker.ErrGroupActive
		}
		return err
	})
}

func (t *txProducer) addGroup(ctx context.Context, clients *txClients, group string) error {
	t.offsets = true
	request := kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.Group = t.id, group
	return clients.request(ctx, func(id int64, epoch int16) error {
		request.ProducerID, request.ProducerEpoch = id, epoch
		response, err := request.RequestWith(ctx, clients.byHand)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// request sends under the producer's id, and waits out the last transaction's markers or a rebalance.
func (c *txClients) request(ctx context.Context, send func(id int64, epoch int16) error) error {
	id, epoch, err := c.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	return retry(ctx, func() error { return send(id, epoch) }, func(err error) bool {
		return isAny(err, kerr.ConcurrentTransactions) || logs.OutOfGroup(err) || kerr.IsRetriable(err) && !isAny(err, kerr.UnknownTopicOrPartition)
	})
}

func (t *txProducer) endByHand(ctx context.Context, clients *txClients, commit bool) error {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.Commit = t.id, commit
	return clients.request(ctx, func(id int64, epoch int16) error {
		request.ProducerID, request.ProducerEpoch = id, epoch
		response, err := request.RequestWith(ctx, clients.byHand)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}
