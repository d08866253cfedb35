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

// A messageHeader comes before each message's payload and header block.
type messageHeader [messageHeaderSize]byte

const (
	messageHeaderSize                                                = 64
	idAt, offsetAt, timeAt, originAt, blockLengthAt, payloadLengthAt = 8, 24, 32, 40, 48, 52
)

func (h *messageHeader) stamp() Stamp {
	return Stamp{Offset: int64(le.Uint64(h[offsetAt:])), Time: int64(le.Uint64(h[timeAt:]))}
}

func (h *messageHeader) payloadLength() int64 { return int64(le.Uint32(h[payloadLengthAt:])) }

// size is the whole message's.
func (h *messageHeader) size() int64 {
	return messageHeaderSize + h.payloadLength() + int64(le.Uint32(h[blockLengthAt:]))
}

// Poll implements Conn.
func (c *TCP) Poll(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error) {
	return c.server.poll(ctx, c, who, p, q)
}

func (c *TCP) fetch(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error) {
	page, _, err := c.poll(ctx, who, p, true, q)
	return page, err
}

// Rotate names the member's partitions in turn, each with its newest offset. A
// member that has none gets 0 and 0, as for a partition 0 with at most one message.
func (c *TCP) Rotate(ctx context.Context, topic, group string) (id int32, newest int64, err error) {
	page, id, err := c.poll(ctx, Consumer{group, true}, broker.Partition{Topic: topic}, false, Query{})
	return id, max(page.End-1, 0), err
}

// poll leaves the choice of the partition to the server, unless partitionGiven is true.
// It decodes the reply as it arrives, so that only what the query keeps is held in memory.
func (c *TCP) poll(ctx context.Context, who Consumer, p broker.Partition, partitionGiven bool, q Query) (page Page, id int32, err error) {
	if err := CheckName("topic", p.Topic); err != nil {
		return Page{}, 0, err
	}
	const byOffset, byTime, autoCommit = 1, 2, false
	kind, value := byte(byOffset), q.From
	if q.since != 0 {
		kind, value = byTime, q.since
	}
	request := le.AppendUint64(append(c.consumerRequest(who, p, partitionGiven), kind), uint64(value))
	request = appendBool(le.AppendUint32(request, uint32(q.Count)), autoCommit)
	err = c.exchange(ctx, c.server.Timeout, func() error {
		if err := c.writeRequest(commandPoll, request); err != nil {
			return err
		}
		body, err := c.readReplyHeader()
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

// readPolled reads the reply to a poll: the partition, its newest offset, a count, and the messages.
func readPolled(body *io.LimitedReader, p broker.Partition, q Query) (page Page, id int32, err error) {
	var head [16]byte
	if _, err := io.ReadFull(body, head[:]); err != nil {
		return page, 0, err
	}
	id, page.End = int32(le.Uint32(head[:])), int64(le.Uint64(head[4:]))+1
	count := int(le.Uint32(head[12:]))
	if page.indexed = count > 0; q.since != 0 && q.MaxBytes > 0 {
		err = page.readUnchecked(body, p, q)
	} else {
		err = page.readChecked(body, p, q, count)
		page.whole = !page.Cut
	}
	return page, id, cmp.Or(discard(body, body.N), err)
}

// readChecked reads the messages of a poll by offset. The server's check passes over part of a message at their end.
func (page *Page) readChecked(body *io.LimitedReader, p broker.Partition, q Query, count int) error {
	for body.N > 0 {
		var h messageHeader
		left := body.N
		if left < messageHeaderSize {
			return errGarbled
		}
		if _, err := io.ReadFull(body, h[:]); err != nil {
			return err
		}
		stamp := h.stamp()
		if stamp.Offset < 0 || h.size() > left {
			return errGarbled
		}
		skipped := q.skips(stamp.Offset)
		if page.Cut = !skipped && h.size() > int64(q.MaxBytes) && !q.AtLeastOne; page.Cut {
			page.see(stamp.Offset, stamp.Time)
			return nil
		}
		if skipped {
			page.see(stamp.Offset, stamp.Time)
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
		if page.Cut = body.N > 0; !page.Cut && len(data) > 0 {
			return errGarbled
		}
		break
	}
	return nil
}

// readUnchecked reads the bytes of a poll by time. Of one entry that has part of
// an orphan, it keeps only the entry's own message, which ends where the bytes do.
func (page *Page) readUnchecked(body *io.LimitedReader, p broker.Partition, q Query) error {
	data := make([]byte, min(body.N, int64(q.MaxBytes)))
	if _, err := io.ReadFull(body, data); err != nil {
		return err
	}
	if q.resumeAt != nil {
		at := bytes.Index(data, le.AppendUint64(le.AppendUint64(nil, uint64(q.resumeAt.Offset)), uint64(q.resumeAt.Time)))
		if at < offsetAt {
			return nil
		}
		data, page.resumed = data[at-offsetAt:], true
	}
	last, end := walk(data)
	if q.Count == 1 && body.N == 0 {
		for at := last + 1; at <= len(data)-messageHeaderSize && !page.resumed; at++ {
			h := (*messageHeader)(data[at:])
			if page.resumed = h.size() == int64(len(data)-at) && h.stamp().follows(Stamp{}) && h.stamp().Time >= q.since; page.resumed {
				data, end = data[at:], len(data)-at
			}
		}
	}
	page.decode(data[:end], p, q)
	return nil
}

// walk returns where the last of the messages at the front of data begins and ends.
func walk(data []byte) (last, end int) {
	for before := (Stamp{}); len(data)-end >= messageHeaderSize; {
		h := (*messageHeader)(data[end:])
		if h.size() > int64(len(data)-end) || !h.stamp().follows(before) {
			break
		}
		before, last, end = h.stamp(), end, end+int(h.size())
	}
	return last, end
}

// decode adds the whole messages at the front of data.
func (page *Page) decode(data []byte, p broker.Partition, q Query) (rest []byte) {
	var decoder mapping.Decoder
	for len(data) >= messageHeaderSize {
		h := (*messageHeader)(data)
		stamp, blockAt, size := h.stamp(), messageHeaderSize+h.payloadLength(), h.size()
		if size > int64(len(data)) {
			break
		}
		page.see(stamp.Offset, stamp.Time)
		page.Messages = append(page.Messages, broker.Message{Topic: p.Topic, Partition: p.ID, Offset: stamp.Offset, Time: time.UnixMicro(stamp.Time)})
		decoder.Decode(&page.Messages[len(page.Messages)-1], data[messageHeaderSize:blockAt], data[blockAt:size])
		if q.ids {
			page.ids = append(page.ids, messageID(h[idAt:]))
		}
		data = data[size:]
	}
	return data
}
