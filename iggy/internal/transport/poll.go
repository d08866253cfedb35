package transport

import (
	"context"
	"io"
	"time"

	iggcon "github.com/apache/iggy/foreign/go/contracts"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping"
)

// A messageHeader comes before each message's payload and header block.
type messageHeader [messageHeaderSize]byte

const (
	messageHeaderSize                                          = 64
	offsetAt, timeAt, originAt, blockLengthAt, payloadLengthAt = 24, 32, 40, 48, 52
)

func (h *messageHeader) stamp() Stamp {
	return Stamp{int64(le.Uint64(h[offsetAt:])), int64(le.Uint64(h[timeAt:]))}
}

func (h *messageHeader) payloadLength() int64 { return int64(le.Uint32(h[payloadLengthAt:])) }

// size is the whole message's.
func (h *messageHeader) size() int64 {
	return messageHeaderSize + h.payloadLength() + int64(le.Uint32(h[blockLengthAt:]))
}

// Poll implements Conn.
func (c *TCP) Poll(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error) {
	page, _, err := c.poll(ctx, who, p, true, q)
	return page, unreadable(err, q.From)
}

// Rotate names the member's partitions in turn, each with its newest offset. A
// member that has none gets 0 and 0, as for a partition 0 with at most one message.
func (c *TCP) Rotate(ctx context.Context, topic, group string) (id int32, newest int64, err error) {
	page, id, err := c.poll(ctx, Consumer{group, true}, broker.Partition{Topic: topic}, false, Query{})
	return id, max(page.End-1, 0), err
}

// poll leaves the choice of the partition to the server, unless chosen is true.
func (c *TCP) poll(ctx context.Context, who Consumer, p broker.Partition, chosen bool, q Query) (page Page, id int32, err error) {
	err = c.callOn(ctx, p.Topic, func(topic iggcon.Identifier) error {
		const byOffset, noAutoCommit = 1, 0
		consumer := who.official()
		path, _ := iggcon.MarshalIdentifiers(consumer.Id, c.stream, topic) // it has no way to fail
		request := append(append([]byte{byte(consumer.Kind)}, path...), flag(chosen))
		request = append(le.AppendUint32(request, uint32(p.ID)), byOffset)
		request = append(le.AppendUint32(le.AppendUint64(request, uint64(q.From)), uint32(q.Count)), noAutoCommit)
		if err := c.write(commandPoll, request); err != nil {
			return err
		}
		body, err := c.body()
		if err == nil && body.N > 0 {
			page, id, err = readPolled(body, p, q)
		}
		return err
	})
	if err != nil {
		return Page{}, 0, err
	}
	return page, id, nil
}

func flag(on bool) byte {
	if on {
		return 1
	}
	return 0
}

// readPolled reads the reply to a poll: the partition, its newest offset, a count, and the messages.
func readPolled(body *io.LimitedReader, p broker.Partition, q Query) (page Page, id int32, err error) {
	var head [16]byte
	if _, err := io.ReadFull(body, head[:]); err != nil {
		return page, 0, err
	}
	id, page.End = int32(le.Uint32(head[:])), int64(le.Uint64(head[4:]))+1
	for body.N > 0 {
		var h messageHeader
		if _, err := io.ReadFull(body, h[:]); err != nil {
			return page, 0, err
		}
		stamp, left := h.stamp(), messageHeaderSize+body.N
		if stamp.Offset < 0 || h.size() > left {
			return page, 0, errMalformed
		}
		if page.First == nil {
			page.First = &stamp
		}
		if q.skips(stamp.Offset) {
			if err := discard(body, h.size()-messageHeaderSize); err != nil {
				return page, 0, err
			}
			continue
		}
		if page.Cut = h.size() > int64(q.MaxBytes) && !q.AtLeastOne; page.Cut {
			break
		}
		// The messages share one buffer.
		data := make([]byte, min(left, max(int64(q.MaxBytes), h.size())))
		if _, err := io.ReadFull(body, data[copy(data, h[:]):]); err != nil {
			return page, 0, err
		}
		page.Messages, data = decodeMessages(data, p, int(le.Uint32(head[12:])))
		if page.Cut = body.N > 0; !page.Cut && len(data) > 0 {
			return page, 0, errMalformed
		}
		break
	}
	return page, id, discard(body, body.N)
}

// decodeMessages returns the whole messages at the front of data, of which there are at most count.
func decodeMessages(data []byte, p broker.Partition, count int) (messages []broker.Message, rest []byte) {
	var decoder mapping.Decoder
	messages = make([]broker.Message, 0, max(min(count, len(data)/messageHeaderSize), 0))
	for len(data) >= messageHeaderSize {
		h := (*messageHeader)(data)
		stamp, blockAt, size := h.stamp(), messageHeaderSize+h.payloadLength(), h.size()
		if size > int64(len(data)) {
			break
		}
		messages = append(messages, broker.Message{Topic: p.Topic, Partition: p.ID, Offset: stamp.Offset, Time: time.UnixMicro(stamp.Time)})
		decoder.Decode(&messages[len(messages)-1], data[messageHeaderSize:blockAt], data[blockAt:size])
		data = data[size:]
	}
	return messages, data
}
