package barehost

import (
	"context"
	"encoding/binary"

	"github.com/waybill-go/waybill/broker"
)

// The layout of a batch.
const (
	headSize, recordSize, headerSize    = 24, 56, 16
	cursorAt, countAt, argsAt, outputAt = 0, 4, 8, 16

	nilLength = 1<<32 - 1
	nilSpan   = nilLength << 32
)

// Batches are as large as those of package wasm, so that a benchmark compares like with like.
const maxMessages, maxBytes = 256, 128 << 10

var le = binary.LittleEndian

func span(start, length int) uint64 { return uint64(start) | uint64(length)<<32 }

// writeBatch copies the first messages into the guest's buffer, and returns how many.
func (m *Module) writeBatch(ctx context.Context, args []byte, messages []broker.Message) (count int, _ error) {
	size := headSize + len(args)
	for ; count < min(maxMessages, len(messages)) && (count == 0 || size < maxBytes); count++ {
		key, headers, value := m.parts(&messages[count])
		size += recordSize + len(messages[count].Topic) + len(key) + len(value)
		for _, h := range headers {
			size += headerSize + len(h.Key) + len(h.Value)
		}
	}
	if uint32(size) > m.capacity {
		m.stack[0] = uint64(size)
		if err := m.guest.ExportedFunction("waybill_v1_reserve").CallWithStack(ctx, m.stack[:]); err != nil {
			return 0, err
		}
		m.address, m.capacity = uint32(m.stack[0]), uint32(size)
	}

	buf, end := m.read(span(int(m.address), size)), headSize+recordSize*count
	putString := func(text string) uint64 {
		end += copy(buf[end:], text)
		return span(end-len(text), len(text))
	}
	put := func(data []byte) uint64 {
		if data == nil {
			return nilSpan
		}
		end += copy(buf[end:], data)
		return span(end-len(data), len(data))
	}
	le.PutUint32(buf[countAt:], uint32(count))
	le.PutUint64(buf[argsAt:], putString(string(args)))
	var topic uint64
	for i := range count {
		msg, record := &messages[i], (*[recordSize]byte)(buf[headSize+recordSize*i:])
		if i == 0 || msg.Topic != messages[i-1].Topic {
			topic = putString(msg.Topic)
		}
		key, headers, value := m.parts(msg)
		le.PutUint64(record[0:], uint64(msg.Offset))
		le.PutUint64(record[8:], uint64(msg.Time.Unix()))
		le.PutUint32(record[16:], uint32(msg.Time.Nanosecond()))
		le.PutUint32(record[20:], uint32(msg.Partition))
		le.PutUint64(record[24:], topic)
		le.PutUint64(record[32:], put(key))
		le.PutUint64(record[40:], put(value))
		le.PutUint64(record[48:], span(end, len(headers)))
		entries := buf[end:]
		end += headerSize * len(headers)
		for j, h := range headers {
			le.PutUint64(entries[headerSize*j:], putString(h.Key))
			le.PutUint64(entries[headerSize*j+8:], put(h.Value))
		}
	}
	return count, nil
}

// parts returns the parts of msg that the guest reads, and nil for those that it omits.
func (m *Module) parts(msg *broker.Message) (key []byte, headers []broker.Header, value []byte) {
	if !m.omitKey {
		key = msg.Key
	}
	if !m.omitHeaders {
		headers = msg.Headers
	}
	if !m.omitValue {
		value = msg.Value
	}
	return key, headers, value
}
