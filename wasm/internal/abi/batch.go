package abi

import (
	"encoding/binary"

	"github.com/waybill-go/waybill/broker"
)

// The layout of a batch: its head, a record per message, then what they point to.
const (
	HeadSize   = 24
	recordSize = 56
	headerSize = 16

	cursorAt = 0
	countAt  = 4
	argsAt   = 8
	outputAt = 16
)

var le = binary.LittleEndian

// Size returns the most bytes that m adds to a batch.
func (o Omit) Size(m *broker.Message) int {
	size := recordSize + len(m.Topic)
	if !o.Key {
		size += len(m.Key)
	}
	if !o.Value {
		size += len(m.Value)
	}
	if !o.Headers {
		for i := range m.Headers {
			size += headerSize + len(m.Headers[i].Key) + len(m.Headers[i].Value)
		}
	}
	return size
}

// Encode writes a batch to buf, leaving out the omitted parts. buf must have space for
// HeadSize, the arguments, and the Size of each message.
func (o Omit) Encode(buf, args []byte, messages []broker.Message) {
	e := encoder{buf: buf, end: HeadSize + recordSize*len(messages)}
	le.PutUint32(buf[countAt:], uint32(len(messages)))
	le.PutUint64(buf[argsAt:], put(&e, args))
	Seek(buf, 0)

	var topic uint64
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Topic != messages[i-1].Topic {
			topic = put(&e, m.Topic)
		}
		key, value, headers := span(0, Nil), span(0, Nil), span(0, 0)
		if !o.Key {
			key = e.nullable(m.Key)
		}
		if !o.Headers {
			headers = e.headers(m.Headers)
		}
		if !o.Value {
			value = e.nullable(m.Value)
		}
		record := (*[recordSize]byte)(buf[HeadSize+recordSize*i:])
		le.PutUint64(record[0:], uint64(m.Offset))
		le.PutUint64(record[8:], uint64(m.Time.Unix()))
		le.PutUint32(record[16:], uint32(m.Time.Nanosecond()))
		le.PutUint32(record[20:], uint32(m.Partition))
		le.PutUint64(record[24:], topic)
		le.PutUint64(record[32:], key)
		le.PutUint64(record[40:], value)
		le.PutUint64(record[48:], headers)
	}
}

// Seek sets the cursor to message i and clears the output, ready for a call of Judge.
func Seek(head []byte, i int) {
	le.PutUint32(head[cursorAt:], uint32(i))
	le.PutUint64(head[outputAt:], span(0, Nil))
}

// Cursor returns the index of the message that the guest is at.
func Cursor(head []byte) uint32 { return le.Uint32(head[cursorAt:]) }

// Output returns where in its memory the guest left a payload or an error's text.
func Output(head []byte) (address, length uint32) { return Unpack(le.Uint64(head[outputAt:])) }

// Unpack splits a span, which is a start and a length in one 64-bit number.
func Unpack(span uint64) (start, length uint32) { return uint32(span), uint32(span >> 32) }

func span(start int, length uint32) uint64 { return uint64(start) | uint64(length)<<32 }

// An encoder appends the variable-length parts of a batch after its records.
type encoder struct {
	buf []byte
	end int
}

func put[T string | []byte](e *encoder, data T) uint64 {
	start := e.end
	e.end += copy(e.buf[start:], data)
	return span(start, uint32(len(data)))
}

func (e *encoder) nullable(data []byte) uint64 {
	if data == nil {
		return span(0, Nil)
	}
	return put(e, data)
}

func (e *encoder) headers(headers []broker.Header) uint64 {
	start := e.end
	e.end += headerSize * len(headers)
	for i := range headers {
		entry := (*[headerSize]byte)(e.buf[start+headerSize*i:])
		le.PutUint64(entry[0:], put(e, headers[i].Key))
		le.PutUint64(entry[8:], e.nullable(headers[i].Value))
	}
	return span(start, uint32(len(headers)))
}
