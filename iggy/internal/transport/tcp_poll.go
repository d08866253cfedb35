package transport

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping"
)

// A messageHeader is the fixed part of a message in the binary protocol. The payload and the user
// headers follow it.
type messageHeader [messageHeaderSize]byte

const (
	messageHeaderSize = 64
	// These are the positions of the header's fields.
	idAt, offsetAt, timeAt, originAt, blockLengthAt, payloadLengthAt = 8, 24, 32, 40, 48, 52
)

func (h *messageHeader) offsetAndTime() OffsetAndTime {
	return OffsetAndTime{Offset: int64(le.Uint64(h[offsetAt:])), Time: int64(le.Uint64(h[timeAt:]))}
}

func (h *messageHeader) payloadLength() int64 { return int64(le.Uint32(h[payloadLengthAt:])) }

// size is the size of the whole message, header included.
func (h *messageHeader) size() int64 {
	return messageHeaderSize + h.payloadLength() + int64(le.Uint32(h[blockLengthAt:]))
}

// Poll implements Conn.
func (c *TCP) Poll(ctx context.Context, consumer Consumer, p broker.Partition, q Query) (Page, error) {
	return c.server.pollWithRecovery(ctx, c, consumer, p, q)
}

func (c *TCP) rawPoll(ctx context.Context, consumer Consumer, p broker.Partition, q Query) (Page, error) {
	page, _, err := c.poll(ctx, consumer, p, true, q)
	return page, err
}

// NextOwnedPartition returns one of the member's partitions with its newest offset. Repeated calls go
// through them in rotation. A member without partitions gets 0 and 0, which looks like a partition 0
// with at most one message.
func (c *TCP) NextOwnedPartition(ctx context.Context, topic, group string) (id int32, newest int64, err error) {
	page, id, err := c.poll(ctx, Consumer{group, true}, broker.Partition{Topic: topic}, false, Query{})
	return id, max(page.End-1, 0), err
}

// poll leaves the choice of the partition to the server, unless partitionGiven is true.
// It decodes the reply as it arrives, so that only what the query keeps is held in memory.
func (c *TCP) poll(ctx context.Context, consumer Consumer, p broker.Partition, partitionGiven bool, q Query) (page Page, id int32, err error) {
	if err := CheckName("topic", p.Topic); err != nil {
		return Page{}, 0, err
	}
	const byOffset, byTime, autoCommit = 1, 2, false
	kind, value := byte(byOffset), q.From
	if q.fromTime != 0 {
		kind, value = byTime, q.fromTime
	}
	request := le.AppendUint64(append(c.consumerRequest(consumer, p, partitionGiven), kind), uint64(value))
	request = appendBool(le.AppendUint32(request, uint32(q.Count)), autoCommit)
	err = c.exchange(ctx, c.server.Timeout, func() error {
		if err := c.writeRequest(commandPoll, request); err != nil {
			return err
		}
		body, err := c.readReplyHeader()
		if err == nil && body.N > 0 {
			page, id, err = decodePollReply(body, p, q)
		}
		return err
	})
	if err != nil {
		return Page{}, 0, err
	}
	return page, id, nil
}

// decodePollReply reads the reply to a poll: the partition, its newest offset, a count, and the
// messages.
func decodePollReply(body *io.LimitedReader, p broker.Partition, q Query) (page Page, id int32, err error) {
	var head [16]byte
	if _, err := io.ReadFull(body, head[:]); err != nil {
		return page, 0, err
	}
	id, page.End = int32(le.Uint32(head[:])), int64(le.Uint64(head[4:]))+1
	count := int(le.Uint32(head[12:]))
	page.hasIndexEntries = count > 0
	if q.fromTime != 0 && q.MaxBytes > 0 {
		err = page.decodeByTime(body, p, q)
	} else {
		err = page.decodeByOffset(body, p, q, count)
		page.endsOnBoundary = !page.Full
	}
	return page, id, cmp.Or(discard(body, body.N), err)
}

// decodeByOffset reads the messages of a poll by offset. The server has checked them, but its check
// misses a partial message at the end.
func (page *Page) decodeByOffset(body *io.LimitedReader, p broker.Partition, q Query, count int) error {
	for body.N > 0 {
		var h messageHeader
		left := body.N
		if left < messageHeaderSize {
			return errPartialMessage
		}
		if _, err := io.ReadFull(body, h[:]); err != nil {
			return err
		}
		pos := h.offsetAndTime()
		if pos.Offset < 0 || h.size() > left {
			return errPartialMessage
		}
		skipped := q.skips(pos.Offset)
		page.Full = !skipped && h.size() > int64(q.MaxBytes) && !q.AtLeastOne
		if page.Full {
			page.observe(pos.Offset, pos.Time)
			return nil
		}
		if skipped {
			page.observe(pos.Offset, pos.Time)
			if err := discard(body, h.size()-messageHeaderSize); err != nil {
				return err
			}
			continue
		}
		// The messages share one buffer.
		data := make([]byte, min(left, max(int64(q.MaxBytes), h.size())))
		if _, err := io.ReadFull(body, data[copy(data, h[:]):]); err != nil {
			return err
		}
		page.Messages = make([]broker.Message, 0, min(count, len(data)/messageHeaderSize))
		data = page.decode(data, p, q)
		page.Full = body.N > 0
		if !page.Full && len(data) > 0 {
			return errPartialMessage
		}
		break
	}
	return nil
}

// decodeByTime reads the unchecked bytes of a poll by time. If the reply is a single index entry that
// has a partial message, it keeps only the entry's own message, which is the one that ends where the
// reply does.
func (page *Page) decodeByTime(body *io.LimitedReader, p broker.Partition, q Query) error {
	data := make([]byte, min(body.N, int64(q.MaxBytes)))
	if _, err := io.ReadFull(body, data); err != nil {
		return err
	}
	if q.resyncAt != nil {
		at := bytes.Index(data, le.AppendUint64(le.AppendUint64(nil, uint64(q.resyncAt.Offset)), uint64(q.resyncAt.Time)))
		if at < offsetAt {
			return nil
		}
		data, page.resynced = data[at-offsetAt:], true
	}
	last, end := lastWholeMessage(data)
	if q.Count == 1 && body.N == 0 {
		for at := last + 1; at <= len(data)-messageHeaderSize && !page.resynced; at++ {
			h := (*messageHeader)(data[at:])
			page.resynced = h.size() == int64(len(data)-at) && h.offsetAndTime().canFollow(OffsetAndTime{}) && h.offsetAndTime().Time >= q.fromTime
			if page.resynced {
				data, end = data[at:], len(data)-at
			}
		}
	}
	page.decode(data[:end], p, q)
	return nil
}

// lastWholeMessage follows the plausible messages from the start of data, and returns where the last
// of them begins and ends.
func lastWholeMessage(data []byte) (last, end int) {
	for before := (OffsetAndTime{}); len(data)-end >= messageHeaderSize; {
		h := (*messageHeader)(data[end:])
		if h.size() > int64(len(data)-end) || !h.offsetAndTime().canFollow(before) {
			break
		}
		before, last, end = h.offsetAndTime(), end, end+int(h.size())
	}
	return last, end
}

// decode adds the whole messages at the start of data to the page, and returns the bytes after them.
func (page *Page) decode(data []byte, p broker.Partition, q Query) (rest []byte) {
	var decoder mapping.Decoder
	for len(data) >= messageHeaderSize {
		h := (*messageHeader)(data)
		pos, blockAt, size := h.offsetAndTime(), messageHeaderSize+h.payloadLength(), h.size()
		if size > int64(len(data)) {
			break
		}
		page.observe(pos.Offset, pos.Time)
		page.Messages = append(page.Messages, broker.Message{Topic: p.Topic, Partition: p.ID, Offset: pos.Offset, Time: time.UnixMicro(pos.Time)})
		decoder.Decode(&page.Messages[len(page.Messages)-1], data[messageHeaderSize:blockAt], data[blockAt:size])
		if q.wantIDs {
			page.ids = append(page.ids, messageID(h[idAt:]))
		}
		data = data[size:]
	}
	return data
}
