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

func (h *session) Poll(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error) {
	return h.server.poll(ctx, h, who, p, q)
}

func (h *session) fetch(ctx context.Context, who Consumer, p broker.Partition, q Query) (Page, error) {
	reply, kind, value := pageReader{partition: p, query: q}, "offset", q.From
	if q.since != 0 {
		kind, value = "timestamp", q.since
	}
	r := get("/messages?%s&kind=%s&value=%d&count=%d&auto_commit=false", who.query(p), kind, value, q.Count)
	if err := h.onTopic(ctx, p.Topic, r, &reply); err != nil {
		return Page{}, err
	}
	return reply.Page, nil
}

// A pageReader reads the reply to a poll in one pass. encoding/json would take most of a reader's time.
type pageReader struct {
	Page
	err       error
	partition broker.Partition
	query     Query
	kept      int // bytes
	decoder   mapping.Decoder
}

// read decodes as much of the front of body as the query needs. Its length may be
// unknown, as -1. The error is the network's.
func (r *pageReader) read(body io.Reader, length int64, buffer *bytes.Buffer) error {
	for limit := r.query.MaxBytes + r.query.MaxBytes/2 + jsonSlack; ; limit *= 2 { // base64 adds a third
		buffer.Grow(max(int(min(length, int64(limit)))-buffer.Len(), 0) + bytes.MinRead)
		if _, err := buffer.ReadFrom(io.LimitReader(body, int64(limit-buffer.Len()))); err != nil {
			return err
		}
		r.Page, r.kept = Page{}, 0
		r.err = r.decode(buffer.Bytes())
		if r.err == nil || buffer.Len() < limit {
			return nil
		}
		// The text broke off at the limit. That will do, unless it hides the one message that is due.
		if len(r.Messages) > 0 || r.First != nil && !r.query.AtLeastOne {
			r.err, r.Cut = nil, true
			return nil
		}
	}
}

// decode copies what it keeps of body.
func (r *pageReader) decode(body []byte) error {
	d, listed := jx.DecodeBytes(body), false
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		switch string(name) {
		case "current_offset":
			current, err := d.Int64()
			r.End, r.indexed = current+1, current > 0 // without entries it is 0
			return err
		case "messages":
			listed = true
			return d.Arr(r.message)
		}
		return d.Skip()
	})
	if r.Cut = errors.Is(err, errFull); r.Cut {
		return nil
	}
	if err != nil || !listed || r.End <= 0 || !errors.Is(d.Skip(), io.EOF) {
		return errMalformed
	}
	return nil
}

func (r *pageReader) message(d *jx.Decoder) error {
	m := broker.Message{Topic: r.partition.Topic, Partition: r.partition.ID, Offset: -1}
	var (
		payload, block []byte
		id             *messageID
	)
	if r.query.ids {
		id = new(messageID)
	}
	placed, skipped := false, false
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		switch {
		case string(name) == "header":
			err = readPlace(d, &m, id)
			placed = err == nil && m.Offset >= 0 && !m.Time.IsZero()
			skipped = placed && r.query.skips(m.Offset)
			if placed {
				r.see(m.Offset, m.Time.UnixMicro())
			}
		case skipped:
			err = d.Skip()
		case string(name) == "payload":
			payload, err = d.Base64()
		case string(name) == "user_headers":
			block, err = readHeaders(d)
		default:
			err = d.Skip()
		}
		return err
	})
	switch {
	case r.query.since != 0 && (err != nil || !placed):
		return errFull // part of an orphan has put the server out of step
	case err != nil || !placed || payload == nil && !skipped:
		return errMalformed
	case skipped:
		return nil
	}
	r.kept += messageHeaderSize + len(payload) + len(block)
	if r.kept > r.query.MaxBytes && (len(r.Messages) > 0 || !r.query.AtLeastOne) {
		return errFull
	}
	r.decoder.Decode(&m, payload, block)
	if r.Messages = append(r.Messages, m); id != nil {
		r.ids = append(r.ids, *id)
	}
	return nil
}

// readPlace reads the ID too, unless that is nil.
func readPlace(d *jx.Decoder, m *broker.Message, id *messageID) error {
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

// readHeaders returns Iggy's binary form of headers. JSON has it as a list, or else whole.
func readHeaders(d *jx.Decoder) (block []byte, err error) {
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
