package sqlstore

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/waybill-go/waybill/broker"
)

// A message is stored as one value, because drivers differ on NULL and empty. It is
// a format byte, then varints and fields: seconds, nanoseconds, partition or -1,
// hash, key, value, the number of headers, and a name and a value for each. A field
// is its length, or -1 for nil, and its bytes.
//
// Format 1 has the same layout, but a message without a time got that of its insert. The
// number went up so that an outbox relay of version 1, which can't see destinations, sends no newer row.
const messageFormat = 2

// EncodeMessage returns what is stored for m. The topic is no part of it.
func EncodeMessage(m *broker.Message, route broker.Route) []byte {
	partition := int64(-1)
	if route.Partition != nil {
		partition = int64(*route.Partition)
	}
	data := append(make([]byte, 0, m.Size()+64+2*binary.MaxVarintLen32*len(m.Headers)), messageFormat)
	data = binary.AppendVarint(data, m.Time.Unix())
	data = binary.AppendVarint(data, int64(m.Time.Nanosecond()))
	data = binary.AppendVarint(data, partition)
	data = appendText(data, string(route.Hash))
	data = appendField(appendField(data, m.Key), m.Value)
	data = binary.AppendVarint(data, int64(len(m.Headers)))
	for _, h := range m.Headers {
		data = appendField(appendText(data, h.Key), h.Value)
	}
	return data
}

func appendText(data []byte, text string) []byte {
	return append(binary.AppendVarint(data, int64(len(text))), text...)
}

func appendField(data, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(data, -1)
	}
	return append(binary.AppendVarint(data, int64(len(field))), field...)
}

var errDamaged = errors.New("the stored message is damaged")

// DecodeMessage returns a message that shares its bytes with data. After an error it has only its topic.
func DecodeMessage(topic string, data []byte) (broker.Message, broker.Route, error) {
	m, route := broker.Message{Topic: topic}, broker.Route{}
	if len(data) == 0 || data[0] < 1 || data[0] > messageFormat {
		return m, route, fmt.Errorf("%w, or in a newer format than %d", errDamaged, messageFormat)
	}
	d := decoder{rest: data[1:]}
	m.Time = time.Unix(d.varint(math.MinInt64, math.MaxInt64), d.varint(0, 999_999_999))
	if partition := d.varint(-1, math.MaxInt32); partition >= 0 {
		route.Partition = new(int32(partition))
	}
	route.Hash = broker.KeyHash(d.field())
	m.Key, m.Value = d.field(), d.field()
	if n := d.varint(0, int64(len(d.rest)/2)); n > 0 {
		m.Headers = make([]broker.Header, n)
	}
	for i := range m.Headers {
		m.Headers[i] = broker.Header{Key: string(d.field()), Value: d.field()}
	}
	if d.damaged || len(d.rest) > 0 || route.Hash.Check() != nil {
		return broker.Message{Topic: topic}, broker.Route{}, errDamaged
	}
	return m, route, nil
}

// A decoder reads the parts of a stored message. After a bad part, damaged stays set.
type decoder struct {
	rest    []byte
	damaged bool
}

func (d *decoder) varint(low, high int64) int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 || n < low || n > high {
		d.damaged = true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) field() (field []byte) {
	switch n := d.varint(-1, math.MaxInt32); {
	case n > int64(len(d.rest)):
		d.damaged = true
	case n >= 0:
		field, d.rest = d.rest[:n:n], d.rest[n:]
	}
	return field
}

// OrderingKey is the same for messages that must stay in order: those with one topic and
// key, or without a key those that name one partition. It is a hash, as keys can be too
// long for an index. It is stored in the column lane, so it must never change.
func OrderingKey(m *broker.Message, route broker.Route) int64 {
	name := appendField(appendText(nil, m.Topic), m.Key)
	if m.Key == nil {
		if route.Partition == nil {
			return rand.Int64()
		}
		name = binary.AppendVarint(name, int64(*route.Partition))
	}
	sum := sha256.Sum256(name)
	return int64(binary.BigEndian.Uint64(sum[:]))
}
