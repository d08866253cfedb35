package rpc

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
)

// metadataPrefix starts the text that is stored with an offset: "waybill/1 TOPIC-ID NOTE".
const metadataPrefix = "waybill/1 "

// OffsetMetadata returns the text to store with an offset. Other clients ignore it.
func OffsetMetadata(log broker.Log, note string) *string {
	return new(metadataPrefix + log.ID + " " + note)
}

// parseMetadata returns empty strings for a text that another client wrote.
func parseMetadata(text *string) (topicID, note string) {
	if text == nil {
		return "", ""
	}
	if rest, ours := strings.CutPrefix(*text, metadataPrefix); ours {
		topicID, note, _ = strings.Cut(rest, " ")
	}
	return topicID, note
}

// GroupOffsets returns what the group has committed for the partitions, without checking it against their
// logs. While an open transaction has offsets for one of them, the error is ErrUnavailable.
func GroupOffsets(ctx context.Context, t Transport, group string, partitions Leaders) (broker.Checkpoint, error) {
	return fetchOffsets(ctx, t, group, partitions, true)
}

func fetchOffsets(ctx context.Context, t Transport, group string, partitions Leaders, stable bool) (broker.Checkpoint, error) {
	stored := broker.Checkpoint{Positions: broker.Positions{}, Notes: map[broker.Partition]string{}}
	if len(partitions) == 0 {
		return stored, nil
	}
	// The request names each partition. Asked for all, the server leaves out one
	// whose only offset is in an open transaction, and doesn't make us wait for it.
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = group, stable
	for topic, ids := range ByTopic(partitions, func(p broker.Partition, _ Leader) int32 { return p.ID }) {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: ids})
	}
	err := t.ToGroup(ctx, group, request, func(response kmsg.Response) error {
		reply := response.(*kmsg.OffsetFetchResponse)
		err := CodeError(reply.ErrorCode)
		for _, topic := range reply.Topics {
			for _, entry := range topic.Partitions {
				err = WorseError(err, CodeError(entry.ErrorCode))
				if entry.Offset < 0 {
					continue
				}
				p, log := broker.Partition{Topic: topic.Topic, ID: entry.Partition}, logOf([16]byte{}, entry.LeaderEpoch)
				log.ID, stored.Notes[p] = parseMetadata(entry.Metadata)
				if log.Epoch == 0 {
					// We never store an id without an epoch. So a tool has translated this offset, as
					// MirrorMaker does, and the id is another cluster's.
					log.ID = ""
				}
				stored.Positions[p] = broker.Position{Offset: entry.Offset, Log: log}
			}
		}
		return err
	})
	if errors.Is(err, kerr.GroupIDNotFound) {
		err = nil
	}
	return stored, err
}

// Checkpoint implements broker.Locator.
func (c *Client) Checkpoint(ctx context.Context, group string, topics ...string) (stored broker.Checkpoint, err error) {
	err = c.withLeaders(ctx, topics, func(leaders Leaders) (err error) {
		stored, err = GroupOffsets(ctx, c.transport, group, leaders)
		if err == nil {
			stored.Positions, err = Locate(ctx, c.transport, leaders, stored.Positions)
		}
		return err
	})
	if err != nil {
		return broker.Checkpoint{}, fmt.Errorf("read offsets of group %q: %w", group, err)
	}
	return stored, nil
}

// Committed implements broker.Broker.
func (c *Client) Committed(ctx context.Context, group string, topics ...string) (broker.Offsets, error) {
	stored, err := c.Checkpoint(ctx, group, topics...)
	if err != nil {
		return nil, err
	}
	return stored.Positions.Offsets(), nil
}
