package transport

import (
	"bufio"
	"context"

	iggcon "github.com/apache/iggy/foreign/go/contracts"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping"
)

const (
	indexEntrySize = 16
	writeBuffer    = 128 << 10
)

// SizeOverTCP is the most that a message adds to a request.
func SizeOverTCP(m *broker.Message) int {
	return mapping.Size(m) + messageHeaderSize + indexEntrySize
}

// A scratch is what a connection's sends use again.
type scratch struct {
	out          *bufio.Writer
	records      []record
	head, blocks []byte
}

type record struct{ payload, block []byte }

// Send implements Conn.
func (c *TCP) Send(ctx context.Context, p broker.Partition, messages []*broker.Message) (int64, error) {
	return c.send(ctx, p, messages, messageID{})
}

func (c *TCP) send(ctx context.Context, p broker.Partition, messages []*broker.Message, id messageID) (int64, error) {
	if err := CheckName("topic", p.Topic); err != nil {
		return broker.UnknownOffset, err
	}
	begun := false
	err := c.exchange(ctx, c.server.Timeout, func() error {
		begun = true
		where := le.AppendUint32(append(c.topicRequest(p.Topic), byte(iggcon.PartitionIdKind), 4), uint32(p.ID))
		if err := c.writeBatch(where, messages, id); err != nil {
			return err
		}
		return c.skipReply()
	})
	if err != nil && begun {
		c.Close() // the server may have refused without reading the whole request
		err = outcome(err)
	}
	return broker.UnknownOffset, err
}

// writeBatch writes the request: where the messages go, their count, an index
// of where each one ends, and the messages.
func (c *TCP) writeBatch(where []byte, messages []*broker.Message, id messageID) error {
	s := &c.scratch
	if s.out == nil {
		s.out = bufio.NewWriterSize(c.conn, writeBuffer)
	}
	head := le.AppendUint32(le.AppendUint32(s.head[:0], 0), commandSend)
	head = le.AppendUint32(append(le.AppendUint32(head, uint32(len(where)+4)), where...), uint32(len(messages)))
	records, blocks, end := s.records[:0], s.blocks[:0], 0
	for _, m := range messages {
		var r record
		start := len(blocks)
		r.payload, blocks = mapping.Encode(blocks, m)
		r.block = blocks[start:]
		records, end = append(records, r), end+messageHeaderSize+len(r.payload)+len(r.block)
		head = le.AppendUint64(le.AppendUint32(le.AppendUint32(head, 0), uint32(end)), 0)
	}
	le.PutUint32(head, uint32(len(head)-4+end))
	s.head, s.records, s.blocks = head, records, blocks
	defer clear(records)

	// The server fills in the checksum, the offset, its own time, and an ID that is zero.
	header := make([]byte, messageHeaderSize)
	copy(header[idAt:], id[:])
	write := func(data []byte) { _, _ = s.out.Write(data) } // Flush reports a failure
	write(head)
	for i, r := range records {
		le.PutUint64(header[originAt:], uint64(max(messages[i].Time.UnixMicro(), 0)))
		le.PutUint32(header[blockLengthAt:], uint32(len(r.block)))
		le.PutUint32(header[payloadLengthAt:], uint32(len(r.payload)))
		write(header)
		clear(header[idAt:offsetAt])
		write(r.payload)
		write(r.block)
	}
	return s.out.Flush()
}

// Flush implements Conn.
func (c *TCP) Flush(ctx context.Context, p broker.Partition, fsync bool) error {
	request := appendBool(le.AppendUint32(c.topicRequest(p.Topic), uint32(p.ID)), fsync)
	return c.doOnTopic(ctx, p.Topic, commandFlush, request, nil)
}
