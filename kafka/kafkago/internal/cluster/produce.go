package cluster

import (
	"encoding/binary"
	"net"
	"slices"

	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/waybill-go/waybill/internal/batcher"
	"github.com/waybill-go/waybill/kafka/internal/records"
)

// produceVersion is the last of the versions, from 3 on, that share one layout.
const produceVersion = 8

// A ProduceRequest is encoded in place, and can be used again. kafka-go would
// copy each batch to pages, and write those one by one.
type ProduceRequest struct{ body []byte }

// ApiKey implements protocol.Message.
func (*ProduceRequest) ApiKey() protocol.ApiKey { return protocol.Produce } //nolint:revive // kafka-go's spelling

// Encode makes r a request for the batches.
func (r *ProduceRequest) Encode(batches []batcher.Batch, acks int16, timeoutMillis int32, compression compress.Compression) (err error) {
	var topics []string
	for _, b := range batches {
		if !slices.Contains(topics, b.Partition.Topic) {
			topics = append(topics, b.Partition.Topic)
		}
	}
	body := kbin.AppendNullableString(r.body[:0], nil) // no transaction
	body = kbin.AppendArrayLen(kbin.AppendInt32(kbin.AppendInt16(body, acks), timeoutMillis), len(topics))
	for _, topic := range topics {
		ofTopic := slices.DeleteFunc(slices.Clone(batches), func(b batcher.Batch) bool { return b.Partition.Topic != topic })
		body = kbin.AppendArrayLen(kbin.AppendString(body, topic), len(ofTopic))
		for _, b := range ofTopic {
			body = kbin.AppendInt32(kbin.AppendInt32(body, b.Partition.ID), 0)
			start := len(body)
			if body, err = records.Append(body, b.Messages, compression.Codec()); err != nil {
				return err
			}
			binary.BigEndian.PutUint32(body[start-sizeField:], uint32(len(body)-start))
		}
	}
	r.body = body
	return nil
}

func (r *ProduceRequest) write(c *conn, version int16) error {
	head := kbin.AppendInt16(kbin.AppendInt16(make([]byte, sizeField, 64), int16(protocol.Produce)), version)
	head = kbin.AppendString(kbin.AppendInt32(head, c.requestID), c.clientID)
	binary.BigEndian.PutUint32(head, uint32(len(head)-sizeField+len(r.body)))
	_, err := (&net.Buffers{head, r.body}).WriteTo(c.socket)
	return err
}
