package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy/internal/mapping"
)

// jsonSlack is room for the JSON around the messages that a query keeps.
const jsonSlack = 16 << 10

var errFull = errors.New("the page is full")

func (c *httpConn) Poll(ctx context.Context, consumer Consumer, p broker.Partition, q Query) (Page, error) {
	return c.server.pollWithRecovery(ctx, c, consumer, p, q)
}

func (c *httpConn) rawPoll(ctx context.Context, consumer Consumer, p broker.Partition, q Query) (Page, error) {
	reply, kind, value := pageReader{partition: p, query: q}, "offset", q.From
	if q.fromTime != 0 {
		kind, value = "timestamp", q.fromTime
	}
	r := get("/messages?%s&kind=%s&value=%d&count=%d&auto_commit=false", consumer.query(p), kind, value, q.Count)
	if err := c.doOnTopic(ctx, p.Topic, r, &reply); err != nil {
		return Page{}, err
	}
	return reply.Page, nil
}

// A pageReader decodes the JSON reply to a poll in one pass. With encoding/json, decoding would take
// most of a reader's time.
type pageReader struct {
	Page
	err       error
	partition broker.Partition
	query     Query
	keptBytes int
	decoder   mapping.Decoder
}

// read decodes as much of body as the query needs. length is -1 if it is unknown. It returns the
// network's errors, and leaves those of decoding in r.err.
func (r *pageReader) read(body io.Reader, length int64, buffer *bytes.Buffer) error {
	for limit := r.query.MaxBytes + r.query.MaxBytes/2 + jsonSlack; ; limit *= 2 { // base64 adds a third
		buffer.Grow(max(int(min(length, int64(limit)))-buffer.Len(), 0) + bytes.MinRead)
		if _, err := buffer.ReadFrom(io.LimitReader(body, int64(limit-buffer.Len()))); err != nil {
			return err
		}
		r.Page, r.keptBytes = Page{}, 0
		r.err = r.decode(buffer.Bytes())
		if r.err == nil || buffer.Len() < limit {
			return nil
		}
		// The JSON was cut off at the limit. That is enough, unless the query needs at least one
		// message and has none yet.
		if len(r.Messages) > 0 || r.First != nil && !r.query.AtLeastOne {
			r.err, r.Full = nil, true
			return nil
		}
	}
}

// decode decodes a reply. The page keeps no reference to body.
func (r *pageReader) decode(body []byte) error {
	d, hasMessages := jx.DecodeBytes(body), false
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		switch string(name) {
		case "current_offset":
			current, err := d.Int64()
			r.End, r.hasIndexEntries = current+1, current > 0 // it is 0 if the server found no index entries
			return err
		case "messages":
			hasMessages = true
			return d.Arr(r.decodeMessage)
		}
		return d.Skip()
	})
	r.Full = errors.Is(err, errFull)
	if r.Full {
		return nil
	}
	if err != nil || !hasMessages || r.End <= 0 || !errors.Is(d.Skip(), io.EOF) {
		return errMalformed
	}
	return nil
}

func (r *pageReader) decodeMessage(d *jx.Decoder) error {
	m := broker.Message{Topic: r.partition.Topic, Partition: r.partition.ID, Offset: -1}
	var (
		payload, block []byte
		id             *messageID
	)
	if r.query.wantIDs {
		id = new(messageID)
	}
	hasHeader, skipped := false, false
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		switch {
		case string(name) == "header":
			err = readMessageHeader(d, &m, id)
			hasHeader = err == nil && m.Offset >= 0 && !m.Time.IsZero()
			skipped = hasHeader && r.query.skips(m.Offset)
			if hasHeader {
				r.observe(m.Offset, m.Time.UnixMicro())
			}
		case skipped:
			err = d.Skip()
		case string(name) == "payload":
			payload, err = d.Base64()
		case string(name) == "user_headers":
			block, err = readUserHeaders(d)
		default:
			err = d.Skip()
		}
		return err
	})
	switch {
	case r.query.fromTime != 0 && (err != nil || !hasHeader):
		return errFull // behind a partial message the server decodes garbage
	case err != nil || !hasHeader || payload == nil && !skipped:
		return errMalformed
	case skipped:
		return nil
	}
	r.keptBytes += messageHeaderSize + len(payload) + len(block)
	if r.keptBytes > r.query.MaxBytes && (len(r.Messages) > 0 || !r.query.AtLeastOne) {
		return errFull
	}
	r.decoder.Decode(&m, payload, block)
	r.Messages = append(r.Messages, m)
	if id != nil {
		r.ids = append(r.ids, *id)
	}
	return nil
}

// readMessageHeader reads a message's offset and time, and its ID unless id is nil.
func readMessageHeader(d *jx.Decoder, m *broker.Message, id *messageID) error {
	return d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		switch string(name) {
		case "offset":
			m.Offset, err = d.Int64()
		case "id":
			if id == nil {
				return d.Skip()
			}
			var text jx.Raw
			text, err = d.Raw()
			*id = parseID(string(text))
		case "timestamp":
			var micros int64
			micros, err = d.Int64()
			m.Time = time.UnixMicro(micros)
		default:
			err = d.Skip()
		}
		return err
	})
}

// readUserHeaders returns a message's user headers in Iggy's binary form. The JSON has either a list,
// or that form in base64.
func readUserHeaders(d *jx.Decoder) (block []byte, err error) {
	if d.Next() != jx.Array {
		return d.Base64()
	}
	err = d.Arr(func(d *jx.Decoder) error {
		var name, value []byte
		err := d.ObjBytes(func(d *jx.Decoder, part []byte) error {
			switch string(part) {
			case "key":
				return readField(d, &name)
			case "value":
				return readField(d, &value)
			}
			return d.Skip()
		})
		if err != nil || name == nil || value == nil {
			return errMalformed
		}
		block = mapping.AppendHeader(block, string(name), value)
		return nil
	})
	return block, err
}

// readField reads a header's name or value, which comes with its kind.
func readField(d *jx.Decoder, field *[]byte) error {
	return d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		if string(name) != "value" {
			return d.Skip()
		}
		*field, err = d.Base64()
		return err
	})
}
