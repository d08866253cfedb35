package broker

import (
	"cmp"
	"strconv"
	"time"
)

// A Message is one entry of a partition's log. In Key, Value and header values,
// nil differs from empty, and every backend keeps the difference. The bytes of
// a received message are never reused, so callers may keep them.
type Message struct {
	Topic   string
	Key     []byte
	Value   []byte // nil is a tombstone
	Headers []Header
	Time    time.Time

	Partition int32
	Offset    int64

	// Schemas is set by a reader that has a Registry. Key and Value stay as they
	// are stored: JSON, Decode and KeyText decode them.
	Schemas *Schemas `json:"-"`
}

// A Header is a named value. A message's headers keep their order, and a name
// may repeat.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header called key.
func (m *Message) Header(key string) (value []byte, ok bool) {
	for i := len(m.Headers) - 1; i >= 0; i-- {
		if m.Headers[i].Key == key {
			return m.Headers[i].Value, true
		}
	}
	return nil, false
}

// Size is the number of bytes in the message's key, value and headers.
func (m *Message) Size() int {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// Place names a received message for logs and errors, as "topic/partition@offset".
func (m *Message) Place() string {
	return Partition{m.Topic, m.Partition}.String() + "@" + strconv.FormatInt(m.Offset, 10)
}

// A Partition names one log of a topic. IDs start at 0.
type Partition struct {
	Topic string
	ID    int32
}

// String returns the partition as "topic/id".
func (p Partition) String() string {
	return p.Topic + "/" + strconv.Itoa(int(p.ID))
}

// Compare orders partitions by topic, then by ID.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.ID, q.ID))
}

// Offsets holds, per partition, the offset to read next.
type Offsets map[Partition]int64

// Bounds are the ends of a partition. They are equal when it is empty.
type Bounds struct {
	First int64 // the oldest offset kept
	End   int64 // the offset after the last one that a reader may see
	// Held is how many offsets lie past End, behind a transaction that is still open.
	Held int64
	// Log is the log that these are the ends of. Its Epoch may be unknown.
	Log Log
}
