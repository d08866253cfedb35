// Package services declares senders in a YAML file:
//
//	properties: customer_overrides.properties
//	senders:
//	  OrderCreated:
//	    topic: orders
//	    config_group: east
//	    key_xpath: /Order/@OrderNo
//	    format: json
//
// [Load] finds every mistake without a broker, and [File.Open] connects. A
// program imports the backends, other than kafka, whose URLs its file names.
// docs/services.md lists the fields.
//
// # Files
//
//	services.go           Load, File and Service
//	parse*.go             the fields of the file, and their checks
//	yaml*.go              YAML nodes with their line numbers
//	open.go               File.Open, and the senders that it returns
//	lazy_broker*.go       a Broker that connects on first use
//	lazy_transactions.go  broker transactions that open on first use
//	broker_set.go         which services share a broker, and which brokers a cluster
//	relay.go              the outbox relays of all services
//	print.go              printing without secrets
package services

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
)

// A File is a loaded services file.
type File struct{ services []*Service }

// A Service is one declared sender. A program may change Sender, Wait and
// Transactions before it opens the file, to set a logger for instance.
type Service struct {
	Name   string
	Sender sender.Config
	// Wait is whether a send blocks until the broker has stored the message.
	Wait bool
	// Transactions has an ID only if the service or its config group gives one.
	Transactions sender.TxConfig
	// Settings lists the service's fields, then the keys of its config group.
	Settings []config.Setting

	file    *File
	source  config.Source
	servers []string
	// The connection is a broker URL or a config group, never both.
	url      string
	producer *config.Producer

	// What is known of the connection before it is made.
	maxBytes        int
	deliveryTimeout time.Duration
	noTransactions  bool

	global                   bool // it is on the global group's cluster
	atLeastOnce, unnamedRows bool // the fields of outbox
}

// Load reads a services file of up to 4 MiB. Config groups come from properties,
// or if that is nil, from the properties file that the services file names.
//
// If the file can be read, the error is [config.Mistakes], with all of them.
func Load(path string, properties *config.Properties) (*File, error) {
	text, err := configfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text, properties)
}

// Names returns the services' names in the file's order.
func (f *File) Names() []string {
	names := make([]string, len(f.services))
	for i, s := range f.services {
		names[i] = s.Name
	}
	return names
}

// Service returns the service of that name. The error suggests the nearest.
func (f *File) Service(name string) (*Service, error) {
	names := f.Names()
	if i := slices.Index(names, name); i >= 0 {
		return f.services[i], nil
	}
	return nil, errors.New(configfile.Unknown("service", name, names))
}

// Connect opens a broker of the caller's own with the service's settings.
// [File.Open] shares brokers among services.
func (s *Service) Connect(ctx context.Context) (broker.Broker, error) {
	l := standaloneBroker{s.file.newBrokerSet().byService[s.Name]}
	if _, err := l.connect(ctx); err != nil {
		return nil, errors.Join(s.wrap(err), l.Close(ctx))
	}
	return l, nil
}

func (s *Service) dial(ctx context.Context) (broker.Broker, error) {
	if s.producer == nil {
		return broker.Open(ctx, s.url)
	}
	return kafka.Open(ctx, s.producer.Kafka)
}

func (s *Service) sharesServer(other *Service) bool {
	return slices.ContainsFunc(s.servers, func(server string) bool { return slices.Contains(other.servers, server) })
}

func (s *Service) sameConnection(other *Service) bool {
	if s.producer == nil || other.producer == nil {
		return s.url == other.url
	}
	return s.producer.SameConnection(other.producer)
}

// wrap puts the service's name and line before err, if there is one.
func (s *Service) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("service %q (%s): %w", s.Name, s.source, err)
}
