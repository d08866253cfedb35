// Package records reads and writes Kafka's record batches, in format 2. decode.go goes from batch to batch,
// openbatch.go and fields.go read the records in one, codecs.go decompresses, and encode.go writes.
//
// kafka-go's decoder can't serve a read-committed reader. It discards a batch's last offset, without which the
// end of a compacted log is never reached. It also ignores the server's append time, and skips a damaged batch
// without an error. franz-go's decoder decompresses all that it is given at once.
package records

import "hash/crc32"

// The byte offsets of the fields in a batch's header.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12 // the length counts from here
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21 // the checksum covers the rest from here
	lastOffsetDeltaAt = 23
	baseTimeAt        = 27
	maxTimeAt         = 35
	producerIDAt      = 43
	countAt           = 57

	// HeaderSize is the size of a batch without records.
	HeaderSize = 61
)

// The bits of a batch's attributes.
const (
	codecBits        = 7
	appendTimeBit    = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

const magic = 2

var castagnoli = crc32.MakeTable(crc32.Castagnoli)
