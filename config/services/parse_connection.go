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

// readGroup reads the connection of a service that uses a config group, with its overrides.
func (p *parser) readGroup(m mapping, service *Service, topic string) {
	checkKafkaTopic(m, topic)
	group := m.text("config_group", config.Global)
	var overrides []config.Override
	for _, f := range m.fields(m.field("overrides")) {
		var values []string
		for _, item := range listItems(f.value) {
			values = append(values, item.Value)
			if item.Kind != yaml.ScalarNode || !strings.HasPrefix(item.Tag, "!!") {
				m.fail(f.line, "%.100q: want a value or a list, after the whole key with its dots; quote a value that starts with ! or {", f.name)
			}
		}
		overrides = append(overrides, config.Override{Key: f.name, Value: strings.Join(values, ","), File: p.file, Line: f.line})
	}
	if p.propertiesFailed || m.has("config_group") && group == "" {
		return
	}
	line := cmp.Or(m.field("config_group").line, service.source.Line)
	if p.properties == nil && (group != "" || overrides == nil) {
		p.fail(line, "%.100q has no broker, and there is no properties file with its config group", service.Name)
		return
	}
	producer, err := p.properties.Producer(group, overrides...)
	p.addErrors(line, err)
	if err == nil {
		service.producer, service.servers, service.noTransactions = producer, producer.Kafka.Brokers, producer.Kafka.DisableIdempotence
		service.setLimits(producer.Kafka)
		setsBrokers := func(o config.Override) bool { return keynames.Canonical(o.Key) == keynames.Servers }
		service.global = cmp.Or(group, config.Global) == config.Global && !slices.ContainsFunc(overrides, setsBrokers)
		service.Sender, service.Transactions = producer.Sender, producer.Transactions
	}
}

func (s *Service) setLimits(cfg kafka.Config) {
	cfg, _ = cfg.WithDefaults() // its error is reported elsewhere
	s.maxBytes, s.deliveryTimeout = cfg.MaxMessageBytes, cfg.DeliveryTimeout
}

// markOverridden marks as ignored the group's keys that a field of the service replaces.
func markOverridden(m mapping, settings []config.Setting) []config.Setting {
	fields := map[string]string{"partitioner": "key_hash", "transactional.id": "transactions.id", "transaction.timeout.ms": "transactions.timeout"}
	for i, setting := range settings {
		name := fields[keynames.Canonical(setting.Key)]
		if name != "" && slices.ContainsFunc(*m.settings, func(own config.Setting) bool { return own.Key == name }) {
			settings[i].Ignored, settings[i].Note = true, "replaced by "+name
		}
	}
	return settings
}

// readURL reads the connection of a service that has a broker URL.
func readURL(m mapping, service *Service, topic string) {
	for _, name := range []string{"config_group", "overrides"} {
		if m.has(name) {
			m.check(name, errors.New("a sender with a broker URL takes all its connection settings from that"))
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
	// The real limits are known only once the backend connects. Until then the size limit is high,
	// so a large message is staged in the outbox, and parked later if need be, and isn't refused now.
	service.url, service.maxBytes, service.deliveryTimeout = strings.TrimSpace(text), 64<<20, 2*time.Minute
	for host := range strings.SplitSeq(u.Host, ",") {
		service.servers = append(service.servers, host+strings.TrimSuffix(u.Path, "/")) // each Iggy stream has topics of its own
	}
	m.report("broker", secret.Redact(strings.ReplaceAll(u.String(), " ", "%20")), source) // Redact ends a URL at a space
	if u.Scheme == "kafka" || u.Scheme == "kafkago" {
		checkKafkaTopic(m, topic)
		cfg, err := kafka.ConfigFromURL(u)
		if err == nil {
			cfg, err = cfg.WithDefaults()
		}
		service.setLimits(cfg)
		service.noTransactions = cfg.DisableIdempotence || u.Scheme == "kafkago"
		m.check("broker", err)
	}
}

var kafkaTopic = regexp.MustCompile(`^[\w.-]{0,249}$`)

func checkKafkaTopic(m mapping, topic string) {
	if !kafkaTopic.MatchString(topic) || topic == "." || topic == ".." {
		m.check("topic", errors.New("a Kafka topic has up to 249 ASCII letters, digits, dots, underscores and hyphens"))
	}
}
