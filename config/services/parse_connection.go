package services

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/secret"
	"github.com/waybill-go/waybill/kafka"
)

func (p *parser) connectionOf(declared field) connection {
	return connection{name: declared.name, source: config.Source{File: p.file, Line: declared.line}}
}

// readGroup reads a service's config group and overrides, and gives the line for the group's errors.
// If it returns false, the group can't be looked up.
func (p *parser) readGroup(m mapping, c *connection) (group string, overrides []config.Override, line int, ok bool) {
	group = m.text("config_group", config.Global)
	overrides = p.overrides(m.field("overrides"))
	line = cmp.Or(m.field("config_group").line, c.source.Line)
	switch {
	case p.propertiesFailed || m.has("config_group") && group == "":
	case p.properties == nil && (group != "" || overrides == nil):
		p.fail(line, "%.100q has no broker, and there is no properties file with its config group", c.name)
	default:
		ok = true
	}
	return group, overrides, line, ok
}

// overrides reads a field that has keys of a properties file.
func (d *document) overrides(of field) (overrides []config.Override) {
	for _, f := range d.fields(of) {
		var values []string
		for _, item := range listItems(f.value) {
			values = append(values, item.Value)
			if item.Kind != yaml.ScalarNode || !strings.HasPrefix(item.Tag, "!!") {
				d.fail(f.line, "%.100q: want a value or a list, after the whole key with its dots; quote a value that starts with ! or {", f.name)
			}
		}
		overrides = append(overrides, config.Override{Key: f.name, Value: strings.Join(values, ","), File: d.file, Line: f.line})
	}
	return overrides
}

// configGroups returns the properties, or else empty ones, through which services still share their registries.
func (p *parser) configGroups() *config.Properties { return cmp.Or(p.properties, p.noProperties) }

// readProducer reads the connection of a sender that uses a config group.
func (p *parser) readProducer(m mapping, service *Service) {
	group, overrides, line, ok := p.readGroup(m, &service.connection)
	if !ok {
		return
	}
	producer, err := p.configGroups().Producer(group, p.withRegistry(m, overrides, p.properties.HasRegistry(group))...)
	p.addErrors(line, err)
	if err == nil {
		service.setProducer(producer)
		setsBrokers := func(o config.Override) bool { return keynames.Canonical(o.Key) == keynames.Servers }
		service.global = cmp.Or(group, config.Global) == config.Global && !slices.ContainsFunc(overrides, setsBrokers)
		service.Sender, service.Transactions = producer.Sender, producer.Transactions
	}
}

// replacingFields gives the field that wins over a config group's key.
var replacingFields = map[string]string{
	"partitioner": "key_hash", "transactional.id": "transactions.id", "transaction.timeout.ms": "transactions.timeout",
	"group.id": "group", "auto.offset.reset": "reset", "max.poll.records": "max_messages",
	"enable.auto.commit": "commit", "enable.auto.offset.store": "commit",
}

// markOverridden marks as ignored the group's keys that a field of the service replaces.
func markOverridden(m mapping, settings []config.Setting) []config.Setting {
	for i, setting := range settings {
		name := replacingFields[keynames.Canonical(setting.Key)]
		if name != "" && slices.ContainsFunc(*m.settings, func(own config.Setting) bool { return own.Key == name }) {
			settings[i].Ignored, settings[i].Note = true, "replaced by "+name
		}
	}
	return settings
}

// readURL reads the connection of a service that has a broker URL.
func readURL(m mapping, c *connection) {
	for _, name := range []string{"config_group", "overrides"} {
		if m.has(name) {
			m.check(name, errors.New("a service with a broker URL takes all its connection settings from that"))
		}
	}
	text, source, ok := m.scalar(m.field("broker"))
	if !ok {
		return
	}
	u, err := broker.ParseURL(text)
	if err != nil {
		m.check("broker", err)
		return
	}
	if known := broker.Schemes(); !slices.Contains(known, u.Scheme) {
		m.check("broker", fmt.Errorf("unknown scheme %q (imported backends: %v)", u.Scheme, known))
		return
	}
	c.scheme = u.Scheme
	// The real limits are known only once the backend connects. Until then the size limit is high,
	// so a large message is staged in the outbox, and parked later if need be, and isn't refused now.
	c.url, c.maxBytes, c.deliveryTimeout = strings.TrimSpace(text), 64<<20, 2*time.Minute
	for host := range strings.SplitSeq(u.Host, ",") {
		c.servers = append(c.servers, host+strings.TrimSuffix(u.Path, "/")) // each Iggy stream has topics of its own
	}
	m.report("broker", secret.Redact(strings.ReplaceAll(u.String(), " ", "%20")), source) // Redact ends a URL at a space
	if c.isKafka() {
		cfg, err := kafka.ConfigFromURL(u)
		if err == nil {
			cfg, err = cfg.WithDefaults()
		}
		c.setLimits(cfg)
		c.noTransactions = cfg.DisableIdempotence || u.Scheme == "kafkago"
		m.check("broker", err)
	}
}

var kafkaTopic = regexp.MustCompile(`^[\w.-]{0,249}$`)

func (c *connection) isKafka() bool { return c.scheme == "kafka" || c.scheme == "kafkago" }

// checkKafkaTopics checks the topics in a field, if the service is on Kafka.
func (c *connection) checkKafkaTopics(m mapping, name string, topics ...string) {
	invalid := func(topic string) bool { return !kafkaTopic.MatchString(topic) || topic == "." || topic == ".." }
	if (c.isKafka() || !m.has("broker")) && slices.ContainsFunc(topics, invalid) {
		m.check(name, errors.New("a Kafka topic has up to 249 ASCII letters, digits, dots, underscores and hyphens"))
	}
}
