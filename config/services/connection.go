package services

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/kafka"
)

// A connection is how a declared sender or consumer reaches its cluster.
type connection struct {
	file    *File
	name    string // of the service
	source  config.Source
	servers []string
	// It is a broker URL or a config group, never both.
	url, scheme string
	producer    *config.Producer

	// What is known of it before it is made.
	maxBytes        int
	deliveryTimeout time.Duration
	noTransactions  bool
}

// connectAlone opens a broker that the caller owns.
func (c *connection) connectAlone(ctx context.Context) (broker.Broker, error) {
	l := standaloneBroker{c.file.newBrokerSet().byService[c.name]}
	if _, err := l.connect(ctx); err != nil {
		return nil, errors.Join(c.wrap(err), l.Close(ctx))
	}
	return l, nil
}

func (c *connection) dial(ctx context.Context) (broker.Broker, error) {
	if c.producer == nil {
		return broker.Open(ctx, c.url)
	}
	return kafka.Open(ctx, c.producer.Kafka)
}

func (c *connection) setProducer(p *config.Producer) {
	c.producer, c.servers, c.noTransactions = p, p.Kafka.Brokers, p.Kafka.DisableIdempotence
	c.setLimits(p.Kafka)
}

func (c *connection) setLimits(cfg kafka.Config) {
	cfg, _ = cfg.WithDefaults() // its error is reported elsewhere
	c.maxBytes, c.deliveryTimeout = cfg.MaxMessageBytes, cfg.DeliveryTimeout
}

func (c *connection) sharesServer(other *connection) bool {
	return slices.ContainsFunc(c.servers, func(server string) bool { return slices.Contains(other.servers, server) })
}

func (c *connection) sameSettings(other *connection) bool {
	if c.producer == nil || other.producer == nil {
		return c.url == other.url
	}
	return c.producer.SameConnection(other.producer)
}

// wrap puts the service's name and line before err, if there is one.
func (c *connection) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("service %q (%s): %w", c.name, c.source, err)
}
