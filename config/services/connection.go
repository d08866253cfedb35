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

func (p *parser) readGroup(s section, service *Service, topic string) {
	checkKafkaTopic(s, topic)
	group := s.text("config_group", config.Global)
	var overrides []config.Override
	for _, f := range s.fields(s.field("overrides")) {
		var values []string
		for _, item := range items(f.value) {
			if values = append(values, item.Value); item.Kind != yaml.ScalarNode || !strings.HasPrefix(item.Tag, "!!") {
				s.fail(f.line, "%.100q: want a value or a list, after the whole key with its dots; quote a value that starts with ! or {", f.name)
			}
		}
		overrides = append(overrides, config.Override{Key: f.name, Value: strings.Join(values, ","), File: p.file, Line: f.line})
	}
	if p.blind || s.has("config_group") && group == "" {
		return
	}
	line := cmp.Or(s.field("config_group").line, service.source.Line)
	if p.properties == nil && (group != "" || overrides == nil) {
		p.fail(line, "%.100q has no broker, and there is no properties file with its config group", service.Name)
		return
	}
	producer, err := p.properties.Producer(group, overrides...)
	if p.adopt(line, err); err == nil {
		service.producer, service.servers, service.noTransactions = producer, producer.Kafka.Brokers, producer.Kafka.DisableIdempotence
		service.knowLimits(producer.Kafka)
		setsBrokers := func(o config.Override) bool { return keynames.Canonical(o.Key) == keynames.Servers }
		service.global = cmp.Or(group, config.Global) == config.Global && !slices.ContainsFunc(overrides, setsBrokers)
		service.Sender, service.Transactions = producer.Sender, producer.Transactions
	}
}

func (s *Service) knowLimits(cfg kafka.Config) {
	cfg, _ = cfg.WithDefaults() // its error is reported elsewhere
	s.maxBytes, s.deliveryTimeout = cfg.MaxMessageBytes, cfg.DeliveryTimeout
}

// superseded marks the group's keys that the service has fields for.
func superseded(s section, settings []config.Setting) []config.Setting {
	fields := map[string]string{"partitioner": "key_hash", "transactional.id": "transactions.id", "transaction.timeout.ms": "transactions.timeout"}
	for i, setting := range settings {
		name := fields[keynames.Canonical(setting.Key)]
		if name != "" && slices.ContainsFunc(*s.settings, func(own config.Setting) bool { return own.Key == name }) {
			settings[i].Ignored, settings[i].Note = true, "replaced by "+name
		}
	}
	return settings
}

func readURL(s section, service *Service, topic string) {
	for _, name := range []string{"config_group", "overrides"} {
		if s.has(name) {
			s.check(name, errors.New("a sender with a broker URL takes all its connection settings from that"))
		}
	}
	text, source, ok := s.scalar(s.field("broker"))
	if !ok {
		return
	}
	u, err := broker.ParseURL(text)
	if err != nil {
		s.check("broker", err)
		return
	}
	if known := broker.Schemes(); !slices.Contains(known, u.Scheme) {
		s.check("broker", fmt.Errorf("unknown scheme %q (imported backends: %v)", u.Scheme, known))
		return
	}
	// Only its backend knows a URL's limits. Until then a large order is better parked than refused.
	service.url, service.maxBytes, service.deliveryTimeout = strings.TrimSpace(text), 64<<20, 2*time.Minute
	for host := range strings.SplitSeq(u.Host, ",") {
		service.servers = append(service.servers, host+strings.TrimSuffix(u.Path, "/")) // each Iggy stream has topics of its own
	}
	s.report("broker", secret.Redact(strings.ReplaceAll(u.String(), " ", "%20")), source) // Redact ends a URL at a space
	if u.Scheme == "kafka" || u.Scheme == "kafkago" {
		checkKafkaTopic(s, topic)
		cfg, err := kafka.ConfigFromURL(u)
		if err == nil {
			cfg, err = cfg.WithDefaults()
		}
		service.knowLimits(cfg)
		service.noTransactions = cfg.DisableIdempotence || u.Scheme == "kafkago"
		s.check("broker", err)
	}
}

var kafkaTopic = regexp.MustCompile(`^[\w.-]{0,249}$`)

func checkKafkaTopic(s section, topic string) {
	if !kafkaTopic.MatchString(topic) || topic == "." || topic == ".." {
		s.check("topic", errors.New("a Kafka topic has up to 249 ASCII letters, digits, dots, underscores and hyphens"))
	}
}
