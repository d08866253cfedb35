package jsonline

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/waybill-go/waybill/broker"
)

// An Encoder writes the JSON of one line. It is used for the lines that are written once per message,
// where encoding/json would take most of an export's time.
type Encoder struct {
	json    jx.Encoder
	scratch []byte
}

// Object writes an object with the fields that f writes.
func (e *Encoder) Object(f func()) {
	e.json.ObjStart()
	f()
	e.json.ObjEnd()
}

// Nested writes a field that is an object, with the fields that f writes.
func (e *Encoder) Nested(name string, f func()) {
	e.json.FieldStart(name)
	e.Object(f)
}

// Objects writes a field that is a list of count objects, each with the fields that f writes.
func (e *Encoder) Objects(name string, count int, f func(i int)) {
	e.json.FieldStart(name)
	e.json.ArrStart()
	for i := range count {
		e.Object(func() { f(i) })
	}
	e.json.ArrEnd()
}

// Text writes a field that is always a string.
func (e *Encoder) Text(name, text string) {
	e.json.FieldStart(name)
	e.json.Str(strings.ToValidUTF8(text, "\uFFFD"))
}

// Number writes a field.
func (e *Encoder) Number(name string, n int64) {
	e.json.FieldStart(name)
	e.json.Int64(n)
}

// Null writes a field.
func (e *Encoder) Null(name string) {
	e.json.FieldStart(name)
	e.json.Null()
}

// Bytes writes a field without loss: nil as null, UTF-8 as a string, and other bytes in name_base64.
func (e *Encoder) Bytes(name string, b []byte) {
	switch {
	case b == nil:
		e.Null(name)
	case utf8.Valid(b):
		e.json.FieldStart(name)
		e.json.ByteStr(b)
	default:
		e.json.FieldStart(name + "_base64")
		e.json.Base64(b)
	}
}

// Place writes the fields that say where a message is stored. An unknown offset is null.
func (e *Encoder) Place(topic string, partition int32, offset int64, at time.Time) {
	e.Text("topic", topic)
	e.Number("partition", int64(partition))
	if offset == broker.UnknownOffset {
		e.Null("offset")
	} else {
		e.Number("offset", offset)
	}
	e.scratch = AppendTime(e.scratch[:0], at)
	e.Bytes("timestamp", e.scratch)
}

// Message writes all the fields of a received message.
func (e *Encoder) Message(m *broker.Message) {
	e.Place(m.Topic, m.Partition, m.Offset, m.Time)
	e.Content(m)
}

// Content writes a message's key, headers and value, and any schemas that those are decoded with.
func (e *Encoder) Content(m *broker.Message) {
	m, err := Decoded(m)
	e.Bytes("key", m.Key)
	e.json.FieldStart("headers")
	e.Headers(m.Headers)
	e.Bytes("value", m.Value)
	if err != nil {
		e.Text("schema_error", err.Error())
	} else if m.Schemas != nil {
		e.schema("schema", m.Schemas.Value)
		e.schema("key_schema", m.Schemas.Key)
	}
}

// Headers writes a list of {key, value}.
func (e *Encoder) Headers(headers []broker.Header) {
	e.json.ArrStart()
	for _, h := range headers {
		e.Object(func() {
			e.Bytes("key", []byte(h.Key))
			e.Bytes("value", h.Value)
		})
	}
	e.json.ArrEnd()
}

// AppendTime appends RFC 3339 in UTC. It always has six decimals, so that times sort
// as text, and no broker keeps more.
func AppendTime(dst []byte, t time.Time) []byte {
	// Only the standard layouts have a fast path in package time, and none has this width.
	dst = t.UTC().AppendFormat(dst, time.RFC3339)
	point := len(dst) - len("Z")
	dst = strconv.AppendInt(dst[:point], int64(1e6+t.Nanosecond()/1e3), 10)
	dst[point] = '.' // in place of the leading 1
	return append(dst, 'Z')
}
