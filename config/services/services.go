// Package services declares senders and consumers in a YAML file:
//
//	properties: customer_overrides.properties
//	senders:
//	  OrderCreated:
//	    topic: orders
//	    config_group: east
//	    key_xpath: /Order/@OrderNo
//	    format: json
//	consumers:
//	  Shipping:
//	    topics: orders
//	    group: shipping
//	    order: key
//	    concurrency: 16
//
// [Load] finds every mistake without a broker, and [File.Open] connects. A
// program imports the backends, other than kafka, whose URLs its file names.
// docs/services.md lists the fields.
//
// # Files
//
//	services.go           Load, File, and what a file declares
//	connection.go         how a service reaches its cluster
//	parse*.go             the fields of the file, and their checks
//	yaml*.go              YAML nodes with their line numbers
//	open.go               File.Open, and the senders that it returns
//	open_consumer.go      the consumers that it returns
//	lazy_broker*.go       a Broker that connects on first use
//	lazy_transactions.go  broker transactions that open on first use
//	broker_set.go         which services share a broker, and which brokers a cluster
//	registry.go           the services' schema registries
//	relay.go              the outbox relays of all services
//	print.go              printing without secrets
package services

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
)

// A File is a loaded services file.
type File struct {
	services   []*Service
	consumers  []*ConsumerService
	registries []broker.Registry
}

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

	connection
	global                   bool // it is on the global group's cluster
	atLeastOnce, unnamedRows bool // the fields of outbox
	openRegistry             func() (*config.Registry, error)
}

// A ConsumerService is one declared consumer. A program may change Consumer and
// Trigger before it opens the file.
type ConsumerService struct {
	Name     string
	Consumer consumer.Config
	// Trigger has the filter as its Matcher.
	Trigger consumer.Trigger
	// Settings lists the service's fields, then the keys of its config group.
	Settings []config.Setting

	connection
	reading *config.Consumer // nil with a broker URL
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

// Names returns the senders' names in the file's order.
func (f *File) Names() (names []string) {
	for _, s := range f.services {
		names = append(names, s.Name)
	}
	return names
}

// ConsumerNames returns the consumers' names in the file's order. No sender has one of them.
func (f *File) ConsumerNames() (names []string) {
	for _, s := range f.consumers {
		names = append(names, s.Name)
	}
	return names
}

// Service returns the sender of that name. The error suggests the nearest.
func (f *File) Service(name string) (*Service, error) {
	if i := slices.Index(f.Names(), name); i >= 0 {
		return f.services[i], nil
	}
	return nil, f.notFound(name, "sender")
}

// Consumer returns the consumer of that name. The error suggests the nearest.
func (f *File) Consumer(name string) (*ConsumerService, error) {
	if i := slices.Index(f.ConsumerNames(), name); i >= 0 {
		return f.consumers[i], nil
	}
	return nil, f.notFound(name, "consumer")
}

func (f *File) allNames() []string { return append(f.Names(), f.ConsumerNames()...) }

func (f *File) notFound(name, wanted string) error {
	if slices.Contains(f.allNames(), name) {
		return fmt.Errorf("service %q is not a %s", name, wanted)
	}
	return errors.New(configfile.Unknown("service", name, f.allNames()))
}

// Connect opens a broker of the caller's own with the service's settings.
// [File.Open] shares brokers among services.
func (s *Service) Connect(ctx context.Context) (broker.Broker, error) { return s.connectAlone(ctx) }

// Connect is [Service.Connect] for a consumer. It joins no group.
func (s *ConsumerService) Connect(ctx context.Context) (broker.Broker, error) {
	return s.connectAlone(ctx)
}
