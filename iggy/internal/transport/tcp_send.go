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

// sendBuffers are the buffers that a connection reuses from one send to the next.
type sendBuffers struct {
	out          *bufio.Writer
	encoded      []encodedMessage
	head, blocks []byte
}

// An encodedMessage is a message's payload and its block of user headers.
type encodedMessage struct{ payload, block []byte }

// Send implements Conn.
func (c *TCP) Send(ctx context.Context, p broker.Partition, messages []*broker.Message) (int64, error) {
	return c.sendWithID(ctx, p, messages, messageID{})
}

func (c *TCP) sendWithID(ctx context.Context, p broker.Partition, messages []*broker.Message, id messageID) (int64, error) {
	if err := CheckName("topic", p.Topic); err != nil {
		return broker.UnknownOffset, err
	}
	written := false
	err := c.exchange(ctx, c.server.Timeout, func() error {
		written = true
		destination := le.AppendUint32(append(c.topicRequest(p.Topic), byte(iggcon.PartitionIdKind), 4), uint32(p.ID))
		if err := c.writeBatch(destination, messages, id); err != nil {
			return err
		}
		return c.skipReply()
	})
	if err != nil && written {
		c.Close() // the server may have refused without reading the whole request
		err = sendError(err)
	}
	return broker.UnknownOffset, err
}

// writeBatch writes a send request: the destination, the number of messages, an index of where each
// one ends, and the messages. Payloads aren't copied into the frame first.
func (c *TCP) writeBatch(destination []byte, messages []*broker.Message, id messageID) error {
	s := &c.buffers
	if s.out == nil {
		s.out = bufio.NewWriterSize(c.conn, writeBuffer)
	}
	head := le.AppendUint32(le.AppendUint32(s.head[:0], 0), commandSend)
	head = le.AppendUint32(append(le.AppendUint32(head, uint32(len(destination)+4)), destination...), uint32(len(messages)))
	encoded, blocks, end := s.encoded[:0], s.blocks[:0], 0
	for _, m := range messages {
		var e encodedMessage
		start := len(blocks)
		e.payload, blocks = mapping.Encode(blocks, m)
		e.block = blocks[start:]
		encoded, end = append(encoded, e), end+messageHeaderSize+len(e.payload)+len(e.block)
		head = le.AppendUint64(le.AppendUint32(le.AppendUint32(head, 0), uint32(end)), 0)
	}
	le.PutUint32(head, uint32(len(head)-4+end))
	s.head, s.encoded, s.blocks = head, encoded, blocks
	defer clear(encoded)

	// The server fills in the checksum, the offset and its own time, and the ID if that is zero.
	header := make([]byte, messageHeaderSize)
	copy(header[idAt:], id[:])
	write := func(data []byte) { _, _ = s.out.Write(data) } // Flush reports a failure
	write(head)
	for i, e := range encoded {
		le.PutUint64(header[originAt:], uint64(max(messages[i].Time.UnixMicro(), 0)))
		le.PutUint32(header[blockLengthAt:], uint32(len(e.block)))
		le.PutUint32(header[payloadLengthAt:], uint32(len(e.payload)))
		write(header)
		clear(header[idAt:offsetAt])
		write(e.payload)
		write(e.block)
	}
	return s.out.Flush()
}

// Flush implements Conn.
func (c *TCP) Flush(ctx context.Context, p broker.Partition, fsync bool) error {
	request := appendBool(le.AppendUint32(c.topicRequest(p.Topic), uint32(p.ID)), fsync)
	return c.doOnTopic(ctx, p.Topic, commandFlush, request, nil)
}
