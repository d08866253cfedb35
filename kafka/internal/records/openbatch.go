package records

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
)

// decompressStep is how many bytes of a batch are decompressed at a time.
const decompressStep = 256 << 10

// An openBatch is one whose records are being read.
type openBatch struct {
	fieldReader
	stream *stream // has what follows rest; nil once all is decompressed

	left, baseOffset, end int64
	baseTime              int64
	appendTime            bool // every record has baseTime
}

func (b *openBatch) begin(batch []byte, end int64) (err error) {
	be := binary.BigEndian
	attributes := be.Uint16(batch[attributesAt:])
	*b = openBatch{
		left: int64(be.Uint32(batch[countAt:])), baseOffset: int64(be.Uint64(batch[baseOffsetAt:])), end: end,
		baseTime: int64(be.Uint64(batch[baseTimeAt:])), appendTime: attributes&appendTimeBit != 0,
	}
	if b.appendTime {
		b.baseTime = int64(be.Uint64(batch[maxTimeAt:]))
	}
	if codec := attributes & codecBits; codec != 0 {
		b.stream, err = openStream(codec, batch[HeaderSize:])
	} else {
		b.rest = batch[HeaderSize:]
	}
	return err
}

func (b *openBatch) close() {
	if b.stream != nil {
		b.stream.close()
	}
	*b = openBatch{}
}

// fill decompresses until rest has a whole record, or the stream ends.
func (b *openBatch) fill(maxBytes int) error {
	for b.stream != nil {
		length, prefix := binary.Varint(b.rest)
		switch {
		case prefix < 0 || length < 0:
			return errDamaged
		case length > int64(maxBytes):
			return fmt.Errorf("%w: one decompresses to more than %d bytes", broker.ErrTooLarge, maxBytes)
		case prefix > 0 && int(length) <= len(b.rest)-prefix:
			return nil
		}
		if err := b.decompress(max(decompressStep, length)); err != nil {
			return err
		}
	}
	return nil
}

// decompress adds up to n bytes to rest. It uses new memory, since messages that were returned point into the
// old.
func (b *openBatch) decompress(n int64) error {
	plain := scratch.Get().(*bytes.Buffer)
	defer scratch.Put(plain)
	plain.Reset()
	plain.Write(b.rest)
	_, err := io.CopyN(plain, struct{ io.Reader }{b.stream}, n)
	b.rest = bytes.Clone(plain.Bytes())
	if errors.Is(err, io.EOF) {
		b.stream.close()
		b.stream, err = nil, nil
	}
	return damaged(err)
}

// readRecords reads the open batch to its end, or until the messages' memory reaches limit.
func (d *Decoder) readRecords(limit int) error {
	b := &d.open
	for ; b.left > 0 && d.size < limit; b.left-- {
		if b.stream != nil {
			if err := b.fill(d.MaxMessageBytes); err != nil {
				return err
			}
		}
		before := len(b.rest)
		timeDelta, offsetDelta := b.recordStart()
		if b.appendTime {
			timeDelta = 0
		}
		offset, key, value, headers := b.baseOffset+offsetDelta, b.bytes(), b.bytes(), b.headers()
		if b.damaged || offset >= b.end {
			return errDamaged
		}
		if offset >= d.Next {
			d.Next, d.size = offset+1, d.size+before-len(b.rest)+footprint.Overhead+len(headers)*footprint.HeaderOverhead
			d.messages = append(d.messages, broker.Message{
				Topic: d.Partition.Topic, Partition: d.Partition.ID, Offset: offset, Time: time.UnixMilli(b.baseTime + timeDelta),
				Key: key, Value: value, Headers: headers,
			})
		}
	}
	if b.left > 0 {
		return nil
	}
	if b.stream != nil {
		if err := b.decompress(1); err != nil {
			return err
		}
	}
	if len(b.rest) > 0 {
		return errDamaged
	}
	d.Next = max(d.Next, b.end)
	b.close()
	return nil
}
