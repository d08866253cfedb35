package broker

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/fnv"
)

// A Route says how a message's partition is chosen. With the zero Route a key
// is hashed in the backend's own way, and messages with a nil key stick to one
// partition for a while, so that they fill batches.
type Route struct {
	// Partition, if set, wins over the key.
	Partition *int32
	// Hash, if set, replaces the backend's own.
	Hash KeyHash
	// Destination is for a transaction that keeps the message and sends it later. A Broker ignores it.
	Destination *Destination
	// Guard, if set, can stop the message after an earlier one has failed.
	Guard Guard
}

// A Guard decides whether one message may still be stored. Only the caller of
// Produce knows whether it had heard of a failure when it queued that message.
type Guard interface {
	// Check returns nil, or the error that the message is to fail with. It may be
	// called often and under the backend's locks, so it must be quick.
	Check() error
}

// A Destination says which Broker a message was meant for.
type Destination struct {
	// Name is the sender's, and empty if it has none.
	Name string
	// Caps are those of the sender's Broker.
	Caps Caps
}

// A KeyFunc takes a key from a message: the one that a sender partitions by, or that
// a hub finds its waiters by. A nil or empty key means that the message has none.
//
// It may be called from several goroutines at once. It must not change m or keep any
// of it, but may return a part of it.
type KeyFunc func(m *Message) ([]byte, error)

// A KeyHash is a way to map keys to partitions. All producers of a topic must
// use the same one, or a key's messages lose their order.
type KeyHash string

const (
	// Murmur2 places keys as Kafka's Java client does. It is the default on Kafka.
	Murmur2 KeyHash = "murmur2"
	// CRC32 places keys as librdkafka does by default, and with it the Confluent
	// clients, php-rdkafka and kcat.
	CRC32 KeyHash = "crc32"
	// FNV1a places keys as Sarama does by default.
	FNV1a KeyHash = "fnv1a"
)

// Check returns an error unless h is one of the constants, or empty.
func (h KeyHash) Check() error {
	if h == "" || h == Murmur2 || h == CRC32 || h == FNV1a {
		return nil
	}
	return fmt.Errorf("key hash %q is not %s, %s or %s", h, Murmur2, CRC32, FNV1a)
}

// Partition returns the key's partition, from 0 to partitions-1. It is -1 if h
// is none of the constants.
func (h KeyHash) Partition(key []byte, partitions int32) int32 {
	switch h {
	case Murmur2:
		return int32(murmur2(key)&0x7fffffff) % partitions
	case CRC32:
		return int32(crc32.ChecksumIEEE(key) % uint32(partitions))
	case FNV1a:
		sum := fnv.New32a()
		sum.Write(key)
		signed := int32(sum.Sum32()) % partitions
		return max(signed, -signed)
	}
	return -1
}

func murmur2(key []byte) uint32 {
	const seed, prime = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * prime
		h = h*prime ^ (word^word>>24)*prime
	}
	if len(key) > 0 {
		var tail [4]byte
		copy(tail[:], key)
		h = (h ^ binary.LittleEndian.Uint32(tail[:])) * prime
	}
	h = (h ^ h>>13) * prime
	return h ^ h>>15
}
