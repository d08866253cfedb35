package config

import "github.com/waybill-go/waybill/broker"

const partitionerKey = "partitioner"

// The kinds without _random, which keep all keyless messages on one partition, hash keys alike.
var hashes = map[string]broker.KeyHash{
	"murmur2_random": broker.Murmur2, "consistent_random": broker.CRC32, "fnv1a_random": broker.FNV1a,
	"murmur2": broker.Murmur2, "consistent": broker.CRC32, "fnv1a": broker.FNV1a,
}

// partitioner leaves keys on the partitions where the file's own client put them.
func (r *reader) partitioner() broker.KeyHash {
	d := r.dialect
	if d.librdkafka == nil || r.has(partitionerKey) {
		r.note(partitionerKey, "messages without a key go to any partition")
		return choice(r, partitionerKey, "murmur2_random", hashes)
	}
	if d.java != nil {
		r.mistakes.add(d.librdkafka.source, "%.100q is librdkafka's key and %.100q is Java's, and the two put a message's key on different partitions: "+
			"add partitioner=consistent_random for librdkafka's way, or partitioner=murmur2_random for Java's", d.librdkafka.key, d.java.key)
	}
	hash := choice(r, partitionerKey, "consistent_random", hashes)
	r.note(partitionerKey, d.reason())
	return hash
}
