package kafka

import "github.com/twmb/franz-go/pkg/kgo"

var codecs = map[Compression]kgo.CompressionCodec{
	NoCompression: kgo.NoCompression(),
	Gzip:          kgo.GzipCompression(),
	Snappy:        kgo.SnappyCompression(),
	LZ4:           kgo.Lz4Compression(),
	Zstd:          kgo.ZstdCompression(),
}

func (c Config) producerOptions() []kgo.Opt {
	opts := []kgo.Opt{
		kgo.ProduceRequestTimeout(c.RequestTimeout),
		kgo.ProducerLinger(c.Linger),
		kgo.ProducerBatchCompression(codecs[c.Compression]),
		kgo.RecordDeliveryTimeout(c.DeliveryTimeout),
		kgo.ProducerBatchMaxBytes(int32(c.MaxMessageBytes)),
		kgo.BrokerMaxWriteBytes(int32(c.maxRequestBytes())),
	}
	if c.Acks == Leader {
		opts = append(opts, kgo.RequiredAcks(kgo.LeaderAck()))
	}
	if c.DisableIdempotence {
		opts = append(opts, kgo.DisableIdempotentWrite()) // one request in flight, which keeps the order
	}
	if c.Retries != nil {
		opts = append(opts, kgo.RecordRetries(*c.Retries))
	}
	return opts
}

// requestOverhead is the most bytes that a produce request adds to one batch, apart from the topic's name and
// the ids.
const requestOverhead = 64

// maxRequestBytes limits a produce request. If MaxMessageBytes was lowered, requests keep strictly to it,
// since the server may read no more. If it was raised, the largest message must fit. By default the limit is
// Kafka's own, because requests of one batch each would be a quarter slower.
func (c Config) maxRequestBytes() int {
	switch {
	case c.MaxMessageBytes < defaultMaxMessageBytes:
		return max(c.MaxMessageBytes, 64<<10) // logins and commits must fit
	case c.MaxMessageBytes > defaultMaxMessageBytes:
		return c.MaxMessageBytes + 1<<10
	}
	return 100 << 20
}

// maxReplyBytes limits a reply. It leaves room for twice the largest fetch or message.
func (c Config) maxReplyBytes() int {
	return max(100<<20, 2*min(c.FetchMaxBytes, 1<<29), 2*c.MaxMessageBytes)
}
