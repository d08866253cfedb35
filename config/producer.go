package config

import (
	"math"
	"reflect"
	"time"

	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
)

// A Producer is a config group's settings for sending.
type Producer struct {
	Kafka kafka.Config
	// Sender has the key hash, the queue's limits, and the encoders for Confluent's serializers. The caller adds the topic.
	Sender sender.Config
	// Transactions has an ID only if the group has a transactional.id.
	Transactions sender.TxConfig
	// Settings lists each line of the group and each default, by key.
	Settings []Setting

	securityValues map[string]string // what Kafka.TLS and Kafka.SASL.Token were made from
	registry       func() (*Registry, error)
}

// Producer returns the producer settings of a group, or of [Global] for "". It
// reads the environment and the key stores, and contacts nobody. The error is [Mistakes].
func (p *Properties) Producer(group string, overrides ...Override) (*Producer, error) {
	r, err := p.keyReader(group, producerRole, overrides)
	if err != nil {
		return nil, err
	}
	producer := r.producer()
	if producer.Settings, err = r.finish(); err != nil {
		return nil, err
	}
	producer.registry = p.producerRegistry(r, producer.Settings, overrides)
	return producer, nil
}

// SameConnection reports whether one broker can serve both: whether they have the same cluster,
// credentials and delivery settings. A custom SASL mechanism or franz-go options can't be compared, so
// a Producer that has either is the same only as itself.
func (p *Producer) SameConnection(other *Producer) bool {
	if hasCustomParts(p.Kafka) || hasCustomParts(other.Kafka) {
		return p == other
	}
	// TLS and Token can't be compared, so the values that they were made from are.
	plain := func(cfg kafka.Config) kafka.Config {
		cfg, _ = cfg.WithDefaults() // Producer has checked it
		cfg.TLS, cfg.SASL.Token, cfg.Dial, cfg.Logger = nil, nil, nil, nil
		if login, ok := cfg.SASL.Custom.(loadedLogin); ok {
			cfg.SASL.Custom = loadedLogin{settings: login.settings}
		}
		return cfg
	}
	return (p.Kafka.TLS == nil) == (other.Kafka.TLS == nil) &&
		reflect.DeepEqual(p.securityValues, other.securityValues) && reflect.DeepEqual(plain(p.Kafka), plain(other.Kafka))
}

// hasCustomParts reports whether the program has added values that may hold any credentials.
func hasCustomParts(cfg kafka.Config) bool {
	_, loaded := cfg.SASL.Custom.(loadedLogin)
	return cfg.SASL.Custom != nil && !loaded || len(cfg.ClientOptions) > 0
}

var (
	acks   = map[string]kafka.Acks{"all": kafka.AllReplicas, "-1": kafka.AllReplicas, "1": kafka.Leader, "0": kafka.Leader}
	codecs = map[string]kafka.Compression{
		"none": kafka.NoCompression, "gzip": kafka.Gzip, "snappy": kafka.Snappy, "lz4": kafka.LZ4, "zstd": kafka.Zstd,
		"inherit": kafka.NoCompression,
	}
)

func (r *keyReader) producer() *Producer {
	p := &Producer{Kafka: r.connection(), securityValues: r.securityValues()}
	k := &p.Kafka
	k.Compression = choice(r, "compression.type", string(kafkaDefaults.Compression), codecs)
	k.Linger = r.millis("linger.ms", kafkaDefaults.Linger, 0, time.Minute)
	k.MaxMessageBytes = r.number("max.request.size", kafkaDefaults.MaxMessageBytes, 512, 1<<29)
	if k.MaxMessageBytes > kafkaDefaults.MaxMessageBytes && k.MaxMessageBytes < 1<<29 {
		r.note("max.request.size", "batches and requests grow to this size too, as far as each topic takes them")
	}
	if r.is("delivery.timeout.ms", "0") {
		k.DeliveryTimeout = maxDuration
	} else {
		k.DeliveryTimeout = r.millis("delivery.timeout.ms", kafkaDefaults.DeliveryTimeout, time.Second, maxDuration)
	}
	r.deliveryGuarantees(k)

	p.Sender.Encoder, p.Sender.KeyEncoder = r.encoders(k.SASL)
	p.Sender.Hash = r.partitioner()
	p.Sender.MaxQueuedMessages = math.MaxInt32
	if !r.is("queue.buffering.max.messages", "0") { // 0 means no limit
		p.Sender.MaxQueuedMessages = r.number("queue.buffering.max.messages", nil, 1, math.MaxInt32)
	}
	p.Sender.MaxQueuedBytes = r.number("buffer.memory", nil, 1, math.MaxInt)
	if kbytes := r.number("queue.buffering.max.kbytes", nil, 1, math.MaxInt>>10); kbytes > 0 {
		r.exclusive("buffer.memory", "queue.buffering.max.kbytes")
		p.Sender.MaxQueuedBytes = kbytes << 10
	}

	p.Transactions.ID = r.text("transactional.id", nil)
	p.Transactions.Timeout = r.millis("transaction.timeout.ms", time.Minute, time.Millisecond, maxDuration)
	r.note("transactional.id", "the ids in use end in -0, -1 and so on")
	if p.Transactions.ID != "" && k.DisableIdempotence {
		r.fail("transactional.id", "transactions need acks=all and enable.idempotence=true")
	}
	return p
}

// deliveryGuarantees reads the keys that decide whether a message can be lost or stored twice.
func (r *keyReader) deliveryGuarantees(k *kafka.Config) {
	k.Acks = choice(r, "acks", "all", acks)
	k.DisableIdempotence = !r.flag("enable.idempotence", k.Acks == kafka.AllReplicas)
	if k.Acks != kafka.AllReplicas && !k.DisableIdempotence {
		r.fail("enable.idempotence", "it needs acks=all")
	}
	// By default Java retries for ever, except with acks=0, where it never learns of a failure.
	retries := math.MaxInt32
	if r.text("acks", nil) == "0" {
		retries = 0
		r.note("acks", "raised to 1, since a receipt needs an answer; a sender that doesn't wait is as quick")
	}
	if given := r.number("retries", retries, 0, math.MaxInt32); r.has("retries") {
		retries = given
	}
	if retries < math.MaxInt32 || k.DisableIdempotence {
		k.Retries = &retries
	}
	if k.DisableIdempotence && retries > 0 {
		const doubles = "without idempotence, a retry can store a message twice"
		r.note("enable.idempotence", doubles)
		if r.text("acks", nil) == "1" {
			r.note("acks", doubles)
		}
	}
}
