package config

import (
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/keynames"
)

// partitioners maps librdkafka's partitioners to their hashes. Those without _random differ only for
// messages without a key, which they keep on one partition.
var partitioners = map[string]broker.KeyHash{
	"murmur2_random": broker.Murmur2, "consistent_random": broker.CRC32, "fnv1a_random": broker.FNV1a,
	"murmur2": broker.Murmur2, "consistent": broker.CRC32, "fnv1a": broker.FNV1a,
}

// partitioner returns the key hash. The default is that of the client that the file was written for,
// so that each key stays on its partition.
func (r *keyReader) partitioner() broker.KeyHash {
	kind := r.clientKind
	if kind.librdkafka == nil || r.has(keynames.Partitioner) {
		r.note(keynames.Partitioner, "messages without a key go to any partition")
		return choice(r, keynames.Partitioner, "murmur2_random", partitioners)
	}
	if kind.java != nil {
		r.errs.add(kind.librdkafka.source, "%.100q is librdkafka's key and %.100q is Java's, and the two put a message's key on different partitions: "+
			"add partitioner=consistent_random for librdkafka's way, or partitioner=murmur2_random for Java's", kind.librdkafka.key, kind.java.key)
	}
	hash := choice(r, keynames.Partitioner, "consistent_random", partitioners)
	r.note(keynames.Partitioner, kind.reason())
	return hash
}
