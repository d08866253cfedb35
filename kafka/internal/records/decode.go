package records

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/footprint"
)

// errDamaged is the error for bytes that are no valid batch.
var errDamaged = errors.New("damaged record batch")

// An AbortedTx has the producer and the first offset of an aborted transaction.
type AbortedTx = kmsg.FetchResponseTopicPartitionAbortedTransaction

// A Decoder reads the batches that a read-committed fetch returned for one partition. It decompresses no more
// than it is asked for, even within a batch.
type Decoder struct {
	Partition broker.Partition
	// Next starts as the offset that was fetched, and moves past everything that is read. The first batch can
	// begin before it.
	Next int64
	// Batches is the raw data. Its last batch may be cut short.
	Batches []byte
	// Aborted has the rolled-back transactions that reach into Batches.
	Aborted []AbortedTx
	// MaxMessageBytes limits the size of a decompressed message.
	MaxMessageBytes int

	rolledBack map[int64]bool // the producers whose open transaction ends in a rollback
	open       openBatch
	messages   []broker.Message
	size       int // the memory of messages
}

// Read returns the next messages, without markers and rolled-back ones, until their
// memory reaches limit. They may share their bytes with Batches. With an error, the
// messages and Next cover what comes before the fault, and the Decoder is done.
func (d *Decoder) Read(limit int) (messages []broker.Message, size int, err error) {
	if d.rolledBack == nil {
		d.rolledBack = map[int64]bool{}
		slices.SortFunc(d.Aborted, func(a, b AbortedTx) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	}
	d.messages, d.size = make([]broker.Message, 0, d.estimate(limit)), 0
	// Transaction markers are read even past the limit, so that a position doesn't stop just before one and
	// show as lag.
	for err == nil && !d.Done() && (d.size < limit || !d.inBatch() && isMarker(firstBatch(d.Batches))) {
		good, next := len(d.messages), d.Next
		if !d.inBatch() {
			err = d.nextBatch()
		}
		if err == nil && d.inBatch() {
			err = d.readRecords(limit)
		}
		if err != nil {
			d.messages, d.Next, err = d.messages[:good], next, fmt.Errorf("at offset %d: %w", next, err)
			d.Close()
		}
	}
	messages, d.messages = d.messages, nil
	return messages, d.size, err
}

// Decompressing reports whether a batch is partly decompressed, and so holds a codec's buffers.
func (d *Decoder) Decompressing() bool { return d.open.stream != nil }

func (d *Decoder) inBatch() bool { return d.open.left > 0 }

// Done reports whether there is nothing more to read.
func (d *Decoder) Done() bool { return !d.inBatch() && firstBatch(d.Batches) == nil }

// Close drops what is unread.
func (d *Decoder) Close() {
	d.open.close()
	d.Batches = nil
}

// firstBatch returns the first batch, or nil unless it is whole.
func firstBatch(batches []byte) []byte {
	if len(batches) <= magicAt {
		return nil
	}
	if size := leaderEpochAt + int64(binary.BigEndian.Uint32(batches[lengthAt:])); size <= int64(len(batches)) {
		return batches[:size]
	}
	return nil
}

func isFormat2(batch []byte) bool { return len(batch) >= HeaderSize && batch[magicAt] == magic }

func isMarker(batch []byte) bool {
	return isFormat2(batch) && binary.BigEndian.Uint16(batch[attributesAt:])&controlBit != 0
}

// estimate returns how many messages a Read will give if none is compressed.
func (d *Decoder) estimate(limit int) int {
	count, bytes := d.open.left, int64(len(d.open.rest))
	for rest := d.Batches; isFormat2(firstBatch(rest)) && bytes+count*footprint.Overhead < int64(limit); {
		batch := firstBatch(rest)
		count += int64(binary.BigEndian.Uint32(batch[countAt:]))
		bytes, rest = bytes+int64(len(batch)), rest[len(batch):]
	}
	if count == 0 {
		return 0
	}
	return int(min(count, int64(limit)/(bytes/count+footprint.Overhead)*9/8+1))
}

// nextBatch takes the next batch, and opens it if it has messages that a reader may see.
func (d *Decoder) nextBatch() error {
	be, batch := binary.BigEndian, firstBatch(d.Batches)
	d.Batches = d.Batches[len(batch):]
	switch {
	case len(batch) > magicAt && batch[magicAt] < magic:
		return d.readLegacy(batch)
	case !isFormat2(batch):
		return errDamaged
	case be.Uint32(batch[checksumAt:]) != crc32.Checksum(batch[attributesAt:], castagnoli):
		return fmt.Errorf("%w: wrong checksum", errDamaged)
	}
	attributes, producer := be.Uint16(batch[attributesAt:]), int64(be.Uint64(batch[producerIDAt:]))
	// Compaction keeps the last offset, even of a batch from which it has removed every record.
	end := int64(be.Uint64(batch[baseOffsetAt:])) + int64(be.Uint32(batch[lastOffsetDeltaAt:])) + 1
	for len(d.Aborted) > 0 && d.Aborted[0].FirstOffset < end {
		d.rolledBack[d.Aborted[0].ProducerID] = true
		d.Aborted = d.Aborted[1:]
	}
	switch {
	case attributes&controlBit != 0:
		if isRollback(batch[HeaderSize:]) {
			delete(d.rolledBack, producer)
		}
	case attributes&transactionalBit != 0 && d.rolledBack[producer]:
	case be.Uint32(batch[countAt:]) > 0:
		return d.open.begin(batch, end)
	}
	d.Next = max(d.Next, end)
	return nil
}

// isRollback reads a marker's key: a version, then a type that is 0 for a rollback.
func isRollback(body []byte) bool {
	f := fieldReader{rest: body}
	f.recordStart()
	key := f.bytes()
	return len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == 0
}

// readLegacy has franz-go decode a message set in a format from before Kafka 0.11.
func (d *Decoder) readLegacy(set []byte) error {
	read, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: d.Next},
		&kmsg.FetchResponseTopicPartition{RecordBatches: set}, legacyCodecs, nil)
	for _, r := range read.Records {
		m := broker.Message{Topic: d.Partition.Topic, Partition: d.Partition.ID, Offset: r.Offset, Time: r.Timestamp, Key: r.Key, Value: r.Value}
		d.messages, d.size = append(d.messages, m), d.size+footprint.Of(&m)
	}
	d.Next = next
	return damaged(read.Err)
}

var legacyCodecs = kgo.DefaultDecompressor()
