package main

import (
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
)

// redriveMessageBytes is just under the largest request that a Kafka server reads by default.
const redriveMessageBytes = 99 << 20

// redriveDialer connects so that only a letter's topic can refuse it for its size. Its first producer
// may have had a higher limit than ours, or compression. Every Kafka client reads gzip.
func (a *app) redriveDialer() (dialer, error) {
	widen := func(cfg *kafka.Config) {
		cfg.MaxMessageBytes = max(cfg.MaxMessageBytes, redriveMessageBytes)
		if cfg.Compression == "" || cfg.Compression == kafka.NoCompression {
			cfg.Compression = kafka.Gzip
		}
	}
	file, err := a.propertiesFile()
	if err != nil {
		return nil, err
	}
	if file != nil {
		p, err := file.Producer(a.ConfigGroup, file.address...)
		if err != nil {
			return nil, err
		}
		widen(&p.Kafka)
		return file.dialer(p.Kafka), nil
	}
	u, err := broker.ParseURL(a.url())
	if err != nil || u.Scheme != "kafka" && u.Scheme != "kafkago" {
		return a.dialURL, err
	}
	cfg, err := kafka.ConfigFromURL(u)
	if err != nil {
		return a.dialURL, nil // which reports it
	}
	widen(&cfg)
	return (&propertiesFile{kafkago: u.Scheme == "kafkago"}).dialer(cfg), nil
}
