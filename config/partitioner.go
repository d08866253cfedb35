package config

import (
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

// The kinds without _random, which keep all keyless messages on one partition, hash keys alike.
var hashes = map[string]broker.KeyHash{
	"murmur2_random": broker.Murmur2, "consistent_random": broker.CRC32, "fnv1a_random": broker.FNV1a,
	"murmur2": broker.Murmur2, "consistent": broker.CRC32, "fnv1a": broker.FNV1a,
}

// partitioner leaves keys on the partitions where the file's own client put them.
func (r *reader) partitioner() broker.KeyHash {
	d := r.dialect
	if d.librdkafka == nil || r.has(keynames.Partitioner) {
		r.note(keynames.Partitioner, "messages without a key go to any partition")
		return choice(r, keynames.Partitioner, "murmur2_random", hashes)
	}
	if d.java != nil {
		r.mistakes.add(d.librdkafka.source, "%.100q is librdkafka's key and %.100q is Java's, and the two put a message's key on different partitions: "+
			"add partitioner=consistent_random for librdkafka's way, or partitioner=murmur2_random for Java's", d.librdkafka.key, d.java.key)
	}
	hash := choice(r, keynames.Partitioner, "consistent_random", hashes)
	r.note(keynames.Partitioner, d.reason())
	return hash
}
