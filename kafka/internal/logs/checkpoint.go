package logs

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

// Metadata returns the text to store with an offset. Other clients pass over it.
func Metadata(log broker.Log, note string) *string {
	return new(metadataPrefix + log.ID + " " + note)
}

// parseMetadata finds nothing in another client's text.
func parseMetadata(text *string) (topicID, note string) {
	if text == nil {
		return "", ""
	}
	if rest, ours := strings.CutPrefix(*text, metadataPrefix); ours {
		topicID, note, _ = strings.Cut(rest, " ")
	}
	return topicID, note
}

// Stored returns what the group has stored for the partitions, as it was written.
// While a transaction carries offsets for one of them, the error is ErrUnavailable.
func Stored(ctx context.Context, t Transport, group string, partitions Layout) (broker.Checkpoint, error) {
	return fetchOffsets(ctx, t, group, partitions, true)
}

func fetchOffsets(ctx context.Context, t Transport, group string, partitions Layout, stable bool) (broker.Checkpoint, error) {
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
		err := Code(reply.ErrorCode)
		for _, topic := range reply.Topics {
			for _, entry := range topic.Partitions {
				if err = Worse(err, Code(entry.ErrorCode)); entry.Offset < 0 {
					continue
				}
				p, log := broker.Partition{Topic: topic.Topic, ID: entry.Partition}, logOf([16]byte{}, entry.LeaderEpoch)
				if log.ID, stored.Notes[p] = parseMetadata(entry.Metadata); log.Epoch == 0 {
					// We store no id without an epoch. A tool has translated this offset, as MirrorMaker does for another cluster.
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
	err = c.withLayout(ctx, topics, func(layout Layout) (err error) {
		if stored, err = Stored(ctx, c.transport, group, layout); err == nil {
			stored.Positions, err = Locate(ctx, c.transport, layout, stored.Positions)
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
