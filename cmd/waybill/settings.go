package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
)

const defaultBroker = "kafka://127.0.0.1:9092"

// globals are the flags that every command takes. They select the broker and its settings.
type globals struct {
	Broker      string `placeholder:"URL" help:"The broker. Default: $WAYBILL_BROKER, then kafka://127.0.0.1:9092."`
	Properties  string `placeholder:"FILE" help:"Take the settings from a Java or librdkafka properties file, and the broker if it names one."`
	ConfigGroup string `placeholder:"ID" help:"The config group in --properties. Default: global."`
	registryFlags
	Debug bool `help:"Log details, such as each message's key and partition."`
}

func (g globals) url() string { return cmp.Or(g.Broker, os.Getenv("WAYBILL_BROKER"), defaultBroker) }

// urlSource says where the broker URL comes from.
func (g globals) urlSource() string {
	switch {
	case g.Broker != "":
		return "--broker"
	case os.Getenv("WAYBILL_BROKER") != "":
		return "$WAYBILL_BROKER"
	}
	return "default"
}

// properties loads --properties. It returns nil if the flag isn't given.
func (g globals) properties() (*config.Properties, error) {
	if g.Properties == "" {
		return nil, nil
	}
	return config.Load(g.Properties)
}

// A propertiesFile is the loaded --properties file.
type propertiesFile struct {
	*config.Properties
	address []config.Override // bootstrap.servers from the broker URL, if the file has none
	kafkago bool              // the broker URL selects that backend
}

// propertiesFile loads --properties, and takes the address from the broker URL if the file has none.
// It returns nil if the flag isn't given.
func (g globals) propertiesFile() (*propertiesFile, error) {
	properties, err := g.properties()
	switch {
	case properties == nil:
		return nil, err
	case len(properties.Groups()) == 0:
		return nil, fmt.Errorf("%s has no config group and no key of a Kafka client, such as bootstrap.servers or security.protocol", g.Properties)
	case !properties.NeedsBroker() && g.Broker != "":
		// Mixing them would send one cluster's credentials to another.
		return nil, usage("--broker and --properties both name a broker: give one, or a file without config groups and bootstrap.servers")
	case !properties.NeedsBroker():
		return &propertiesFile{Properties: properties}, nil
	case g.urlSource() == "default":
		return nil, usage("%s has no bootstrap.servers: give --broker kafka://HOST:PORT, or set $WAYBILL_BROKER", g.Properties)
	}
	u, err := broker.ParseURL(g.url())
	if err != nil {
		return nil, err
	}
	if u.Scheme != "kafka" && u.Scheme != "kafkago" || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" {
		return nil, usage("with --properties, %s gives only the address, as kafka://HOST:PORT: put its other settings in the file", g.urlSource())
	}
	return &propertiesFile{properties, []config.Override{{Key: "bootstrap.servers", Value: u.Host, File: g.urlSource()}}, u.Scheme == "kafkago"}, nil
}

func (f *propertiesFile) dialer(cfg kafka.Config) dialer {
	if f.kafkago {
		return func(ctx context.Context) (broker.Broker, error) {
			return kafkago.Open(ctx, kafkago.Config{Config: cfg})
		}
	}
	return func(ctx context.Context) (broker.Broker, error) { return kafka.Open(ctx, cfg) }
}

func (a *app) dialURL(ctx context.Context) (broker.Broker, error) { return broker.Open(ctx, a.url()) }

// producerSettings returns the config group's settings for sending, which are empty with a URL.
func (a *app) producerSettings() (dialer, *config.Producer, error) {
	file, err := a.propertiesFile()
	if file == nil {
		return a.dialURL, new(config.Producer), err
	}
	p, err := file.Producer(a.ConfigGroup, file.address...)
	if err != nil {
		return nil, nil, err
	}
	return file.dialer(p.Kafka), p, nil
}

// consumerSettings returns the config group's settings for reading, which are empty with a URL.
func (a *app) consumerSettings() (dial dialer, cfg consumer.Config, _ error) {
	file, err := a.propertiesFile()
	if err != nil {
		return nil, cfg, err
	}
	if dial = a.dialURL; file != nil {
		c, err := file.Consumer(a.ConfigGroup, file.address...)
		if err != nil {
			return nil, cfg, err
		}
		dial, cfg = file.dialer(c.Kafka), c.Consumer
	}
	err = a.readThrough(&cfg.Registry)
	return dial, cfg, err
}

// fileRegistry returns the registry in --properties, or nil, for a command that may have no broker.
func (a *app) fileRegistry() (broker.Registry, error) {
	file, err := a.properties()
	if file == nil || !file.HasRegistry(a.ConfigGroup) {
		return nil, err
	}
	var unused []config.Override
	if file.NeedsBroker() {
		unused = []config.Override{{Key: "bootstrap.servers", Value: "unused:9092"}}
	}
	if _, reads := file.Roles(a.ConfigGroup); reads {
		c, err := file.Consumer(a.ConfigGroup, unused...)
		if err != nil {
			return nil, err
		}
		if c.Consumer.Registry != nil {
			return c.Consumer.Registry, nil
		}
	}
	p, err := file.Producer(a.ConfigGroup, unused...)
	if err != nil {
		return nil, err
	}
	return registryOf(p)
}

func registryOf(p *config.Producer) (broker.Registry, error) {
	r, err := p.Registry()
	if r == nil {
		return nil, err
	}
	return r.Client, err
}

// groupSettings is consumerSettings for a command that commits offsets.
func (a *app) groupSettings(group string) (dialer, consumer.Config, error) {
	dial, cfg, err := a.consumerSettings()
	return dial, a.inGroup(cfg, group), err
}

// inGroup returns cfg with the group of --group, and never with a file's: that group belongs to some
// service, which would miss the messages.
func (a *app) inGroup(cfg consumer.Config, group string) consumer.Config {
	if cfg.Group != "" && group == "" {
		a.log.Warn("the file's group.id is not used: only --group moves a group", "group.id", cfg.Group)
	}
	cfg.Group = group
	return cfg
}
