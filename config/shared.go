package config

import "github.com/waybill-go/waybill/kafka"

// WithProducer returns the settings of one broker that reads as c does, and sends as p does. It returns
// nil if they differ in what they have in common: the cluster, the credentials, the client id or a time-out.
// A nil p stands for the default way to send.
func (c *Consumer) WithProducer(p *Producer) *Producer {
	own := &Producer{Kafka: c.Kafka, securityValues: c.securityValues}
	if p == nil {
		return own
	}
	// Each is completed from the other, so a field that neither copy knows prevents sharing, and is never lost.
	both := *p
	copyReading(&both.Kafka, c.Kafka)
	copySending(&own.Kafka, p.Kafka)
	if !both.SameConnection(own) {
		return nil
	}
	return &both
}

func copyReading(to *kafka.Config, from kafka.Config) {
	to.GroupProtocol, to.Assignor, to.InstanceID, to.Rack = from.GroupProtocol, from.Assignor, from.InstanceID, from.Rack
	to.SessionTimeout, to.HeartbeatInterval = from.SessionTimeout, from.HeartbeatInterval
	to.FetchMinBytes, to.FetchMaxBytes, to.FetchPartitionBytes = from.FetchMinBytes, from.FetchMaxBytes, from.FetchPartitionBytes
}

func copySending(to *kafka.Config, from kafka.Config) {
	to.Acks, to.DisableIdempotence, to.Retries, to.DeliveryTimeout = from.Acks, from.DisableIdempotence, from.Retries, from.DeliveryTimeout
	to.Compression, to.Linger, to.MaxMessageBytes = from.Compression, from.Linger, from.MaxMessageBytes
}
