package services

import (
	"cmp"
	"errors"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/xmldoc"
)

var serviceFields = []string{
	"topic", "config_group", "overrides", "broker", "partition", "key", "key_xpath", "namespaces", "key_json_path",
	"require_key", "key_hash", "wait", "transactional", "transactions", "headers", "format", "json", "outbox",
	"registry", "subject", "key_subject",
}

// service reads one entry of senders. A new field goes in serviceFields, and is read here.
func (p *parser) service(declared field) *Service {
	before := len(p.errs)
	service := &Service{Name: declared.name, connection: p.connectionOf(declared)}
	m := p.mapping(declared, "", &service.Settings, serviceFields...)
	if declared.value.Kind != yaml.MappingNode && len(p.errs) > before {
		return service
	}
	if !m.has("topic") {
		p.fail(declared.line, "%.100q has no topic", declared.name)
	}
	topic := m.text("topic", "")
	if m.has("broker") {
		readURL(m, &service.connection)
	} else {
		p.readProducer(m, service)
	}
	service.checkKafkaTopics(m, "topic", topic)

	cfg := &service.Sender
	cfg.Topic, cfg.Partition = topic, m.number("partition", 0)
	readKey(m, cfg)
	service.Wait, cfg.Transactional = m.flag("wait", true), m.flag("transactional", false)
	readTransactions(m, service)
	readOutbox(m, service)
	cfg.Headers = readHeaders(m)
	p.readFormat(m, service)
	inherited := p.readSubjects(m, service)
	service.Settings = append(service.Settings, markOverridden(m, inherited)...)
	if len(p.errs) == before {
		_, err := sender.New(nil, *cfg) // finds fields that contradict each other
		p.addErrors(declared.line, err)
	}
	return service
}

func readKey(m mapping, cfg *sender.Config) {
	cfg.Key, cfg.KeyXPath, cfg.KeyJSONPath = m.text("key", ""), m.text("key_xpath", ""), m.text("key_json_path", "")
	first := ""
	for _, name := range []string{"key", "key_xpath", "key_json_path"} {
		if m.has(name) && first != "" {
			m.check(name, errors.New("the key is already given by "+first))
		} else if m.has(name) {
			first = name
		}
	}
	if looksLikeXPath.MatchString(cfg.Key) {
		// Sterling has one field for both, and as a static key this would put every order on one partition.
		m.check("key", errors.New("this is a static key: use key_xpath for an expression, or key_xpath: \"'text'\" for such a text"))
	}
	cfg.Namespaces = readNamespaces(m)
	if cfg.KeyXPath != "" {
		_, err := xmldoc.Compile(cfg.KeyXPath, cfg.Namespaces)
		m.check("key_xpath", err)
	} else if cfg.Namespaces != nil && !m.has("key_xpath") {
		m.check("namespaces", errors.New("they bind the prefixes in key_xpath, and there is none"))
	}
	if cfg.KeyJSONPath != "" {
		_, err := jsonpath.Compile(cfg.KeyJSONPath)
		m.check("key_json_path", err)
	}
	cfg.RequireKey = m.flag("require_key", false)
	cfg.Hash = cmp.Or(broker.KeyHash(m.text("key_hash", "")), cfg.Hash)
	m.check("key_hash", cfg.Hash.Check())
}

func readNamespaces(m mapping) (namespaces map[string]string) {
	for _, f := range m.fields(m.field("namespaces")) {
		uri, source, _ := m.scalar(f)
		if namespaces == nil {
			namespaces = map[string]string{}
		}
		namespaces[f.name] = uri
		m.report(m.prefix+"namespaces."+f.name, uri, source)
	}
	return namespaces
}

var looksLikeXPath = regexp.MustCompile(`^/.|/@|^xml:`)

func readTransactions(m mapping, service *Service) {
	t, cfg := m.child("transactions", "id", "concurrency", "timeout"), &service.Transactions
	cfg.ID, cfg.Timeout = cmp.Or(t.text("id", ""), cfg.ID), cmp.Or(t.duration("timeout"), cfg.Timeout)
	cfg.Concurrency = cmp.Or(t.count("concurrency"), cfg.Concurrency)
	switch {
	case m.has("transactions") && !service.Sender.Transactional:
		m.check("transactions", errors.New("it needs transactional: true"))
	case t.has("id") && service.noTransactions:
		t.check("id", errors.New("transactions need the backend kafka, with acks=all and idempotence"))
	}
}

func readOutbox(m mapping, service *Service) {
	service.Sender.Destination = service.Name
	if m.has("outbox") {
		o := m.child("outbox", "destination", "at_least_once", "unnamed_rows")
		service.Sender.Destination = cmp.Or(o.text("destination", service.Name), service.Name)
		service.atLeastOnce, service.unnamedRows = o.flag("at_least_once", false), o.flag("unnamed_rows", false)
	}
}

func readHeaders(m mapping) (headers []broker.Header) {
	for _, f := range m.fields(m.field("headers")) {
		m.texts(f, func(value string, source config.Source) {
			headers = append(headers, broker.Header{Key: f.name, Value: []byte(value)})
			m.reportHeader(f.name, value, source)
		})
	}
	return headers
}
