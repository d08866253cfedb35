package services

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/internal/fetcher"
)

var (
	triggerFields  = []string{"filter", "order", "concurrency", "retry", "dead_letter_topic", "drain_timeout", "every"}
	consumerFields = append([]string{
		"topics", "pattern", "group", "config_group", "overrides", "broker", "reset", "accept_gap", "commit", "max_messages",
		"registry", "key_schemas",
	}, triggerFields...)
)

// consumer reads one entry of consumers. A new field goes in consumerFields, and is read here.
func (p *parser) consumer(declared field) *ConsumerService {
	before := len(p.errs)
	service := &ConsumerService{Name: declared.name, connection: p.connectionOf(declared)}
	m := p.mapping(declared, "", &service.Settings, consumerFields...)
	if declared.value.Kind != yaml.MappingNode && len(p.errs) > before {
		return service
	}
	topics, pattern := readSource(m, declared)
	if m.has("broker") {
		readURL(m, &service.connection)
	} else if group, overrides, line, ok := p.readGroup(m, &service.connection); ok {
		var err error
		service.reading, err = p.configGroups().Consumer(group, p.withRegistry(m, overrides, p.properties.HasRegistry(group))...)
		p.addErrors(line, err)
	}

	cfg := &service.Consumer
	if service.reading != nil {
		*cfg = service.reading.Consumer
		service.setProducer(service.reading.WithProducer(nil))
	}
	cfg.Topics, cfg.Pattern = topics, pattern
	readPosition(m, service)
	readTrigger(m, service)
	p.readDecoding(m, service)
	service.checkKafkaTopics(m, "topics", topics...)
	if service.reading != nil {
		service.Settings = append(service.Settings, markOverridden(m, service.reading.Settings)...)
	}
	// Without a group, every start would handle all messages again. A config group that has failed may have one.
	if cfg.Group == "" && !m.has("group") && (m.has("broker") || service.reading != nil) {
		p.fail(declared.line, "%.100q has no group, in which to keep how far it has read", declared.name)
	}
	return service
}

func readSource(m mapping, declared field) (topics []string, pattern string) {
	if m.has("topics") {
		seen := map[string]bool{}
		m.values(m.field("topics"), func(topic string, source config.Source) {
			if topic == "" || seen[topic] {
				m.fail(source.Line, "topics: one is empty, or is there twice")
			}
			topics, seen[topic] = append(topics, topic), true
			m.report("topics", topic, source)
		})
	}
	pattern = m.text("pattern", "")
	_, err := fetcher.CompilePattern(pattern)
	m.check("pattern", err)
	if m.has("topics") && m.has("pattern") {
		m.check("pattern", errors.New("give either topics or a pattern"))
	} else if !m.has("topics") && !m.has("pattern") {
		m.fail(declared.line, "%.100q has no topics and no pattern", declared.name)
	}
	return topics, pattern
}

// readPosition reads the fields that say where reading starts, and how it moves on. They win over the config group's keys.
func readPosition(m mapping, service *ConsumerService) {
	cfg := &service.Consumer
	cfg.Group = cmp.Or(m.text("group", ""), cfg.Group)
	cfg.Reset = cmp.Or(oneOf(m, "reset", "", consumer.Earliest, consumer.Latest), cfg.Reset)
	cfg.AcceptGap = m.flag("accept_gap", cfg.AcceptGap && !m.has("reset"))
	cfg.Commit = cmp.Or(oneOf(m, "commit", "", consumer.Auto, consumer.Manual, consumer.Transactional), cfg.Commit)
	cfg.Batch.MaxMessages = cmp.Or(m.count("max_messages"), cfg.Batch.MaxMessages)
	if cfg.Commit != consumer.Transactional {
		return
	}
	if service.noTransactions || service.url != "" && !service.isKafka() {
		m.check("commit", errors.New("transactions need the backend kafka, with acks=all and idempotence"))
	}
	for _, name := range triggerFields {
		if m.has(name) {
			m.check(name, errors.New("commit: transactional is for a loop around Poll, which has no use for it"))
		}
	}
}

func readTrigger(m mapping, service *ConsumerService) {
	t := &service.Trigger
	t.Matcher = readFilter(m)
	t.Order = oneOf(m, "order", consumer.PerPartition, consumer.PerPartition, consumer.PerKey)
	t.Concurrency, t.DrainTimeout, t.Every = m.count("concurrency"), m.duration("drain_timeout"), m.duration("every")

	retry := m.child("retry", "attempts", "backoff", "max_backoff")
	t.Retry = consumer.Retry{Attempts: retry.count("attempts"), Backoff: retry.duration("backoff"), MaxBackoff: retry.duration("max_backoff")}
	if t.Retry.MaxBackoff > 0 && t.Retry.MaxBackoff < t.Retry.Backoff {
		retry.check("max_backoff", errors.New("it is less than backoff"))
	}

	t.DeadLetterTopic = m.text("dead_letter_topic", "")
	service.checkKafkaTopics(m, "dead_letter_topic", t.DeadLetterTopic)
	if t.DeadLetterTopic != "" && service.reads(t.DeadLetterTopic) {
		m.check("dead_letter_topic", errors.New("the consumer reads that topic, so a message that fails would go round for ever"))
	}
}

func (s *ConsumerService) reads(topic string) bool {
	pattern, _ := fetcher.CompilePattern(s.Consumer.Pattern) // its error is reported elsewhere
	return slices.Contains(s.Consumer.Topics, topic) || pattern != nil && pattern.MatchString(topic)
}

// checkGroup refuses two consumers in one group on one cluster, as when both inherit a group.id. Each
// would get only a part of a topic that both read, and one's restart would stall the other.
func (p *parser) checkGroup(s *ConsumerService) {
	group := s.Consumer.Group
	if group == "" {
		return
	}
	i := slices.IndexFunc(p.groups[group], func(other *ConsumerService) bool { return s.sharesServer(&other.connection) })
	if i < 0 {
		p.groups[group] = append(p.groups[group], s)
		return
	}
	p.addErrors(s.source.Line, fmt.Errorf("%.100q has the group of %.100q, and its members share the messages: give each a group of its own", s.Name, p.groups[group][i].Name))
}
