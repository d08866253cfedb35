package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"sync"

	"github.com/waybill-go/waybill/broker"
)

// MaxSize is the most that m adds to an uncompressed batch.
func MaxSize(m *broker.Message) int {
	const lengthAndDeltas = 2*binary.MaxVarintLen32 + binary.MaxVarintLen64
	return lengthAndDeltas + contentSize(m)
}

// A Codec compresses batches. Those of kafka-go fit.
type Codec interface {
	Code() int8
	NewWriter(io.Writer) io.WriteCloser
}

// Append adds one batch to dst. There must be a message, and each must have its Time. codec may be nil.
func Append(dst []byte, messages []*broker.Message, codec Codec) ([]byte, error) {
	start := len(dst)
	dst = append(dst, make([]byte, HeaderSize)...)
	baseTime := messages[0].Time.UnixMilli()
	maxTime := baseTime
	for i, m := range messages {
		millis := m.Time.UnixMilli()
		maxTime = max(maxTime, millis)
		dst = appendRecord(dst, m, millis-baseTime, int64(i))
	}
	var compression int8
	if codec != nil {
		packed, shrunk, err := compressInPlace(dst[start+HeaderSize:], codec)
		if err != nil {
			return nil, err
		}
		dst = dst[:start+HeaderSize+packed]
		if shrunk {
			compression = codec.Code()
		}
	}

	batch, be := dst[start:], binary.BigEndian
	be.PutUint32(batch[lengthAt:], uint32(len(batch)-leaderEpochAt))
	copy(batch[leaderEpochAt:magicAt], unset)
	batch[magicAt] = magic
	be.PutUint16(batch[attributesAt:], uint16(compression))
	be.PutUint32(batch[lastOffsetDeltaAt:], uint32(len(messages)-1))
	be.PutUint64(batch[baseTimeAt:], uint64(baseTime))
	be.PutUint64(batch[maxTimeAt:], uint64(maxTime))
	copy(batch[producerIDAt:countAt], unset) // with its epoch and sequence
	be.PutUint32(batch[countAt:], uint32(len(messages)))
	be.PutUint32(batch[checksumAt:], crc32.Checksum(batch[attributesAt:], castagnoli))
	return dst, nil
}

// unset is -1 in fields of any width.
var unset = bytes.Repeat([]byte{0xff}, countAt-producerIDAt)

var scratch = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// compressInPlace leaves body as it is if compression would make it larger, which might exceed the server's
// limit.
func compressInPlace(body []byte, codec Codec) (size int, shrunk bool, err error) {
	packed := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(packed)
	packed.Reset()
	w := codec.NewWriter(packed)
	_, err = w.Write(body)
	err = errors.Join(err, w.Close())
	if err != nil || packed.Len() >= len(body) {
		return len(body), false, err
	}
	return copy(body, packed.Bytes()), true, nil
}

func appendRecord(dst []byte, m *broker.Message, timeDelta, offsetDelta int64) []byte {
	dst = binary.AppendVarint(dst, int64(varintSize(timeDelta)+varintSize(offsetDelta)+contentSize(m)))
	dst = append(dst, 0) // attributes
	dst = binary.AppendVarint(binary.AppendVarint(dst, timeDelta), offsetDelta)
	dst = appendBytes(appendBytes(dst, m.Key), m.Value)
	dst = binary.AppendVarint(dst, int64(len(m.Headers)))
	for _, h := range m.Headers {
		dst = append(binary.AppendVarint(dst, int64(len(h.Key))), h.Key...)
		dst = appendBytes(dst, h.Value)
	}
	return dst
}

func appendBytes(dst, b []byte) []byte {
	if b == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(b))), b...)
}

// contentSize is the size of a record's attributes, key, value and headers.
func contentSize(m *broker.Message) int {
	size := 1 + fieldSize(len(m.Key)) + fieldSize(len(m.Value)) + varintSize(int64(len(m.Headers)))
	for _, h := range m.Headers {
		size += fieldSize(len(h.Key)) + fieldSize(len(h.Value))
	}
	return size
}

func fieldSize(length int) int { return varintSize(int64(length)) + length }

func varintSize(n int64) int {
	zigzag := uint64(n<<1 ^ n>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}
