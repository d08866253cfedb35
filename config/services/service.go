package services

import (
	"cmp"
	"errors"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/internal/jsonpath"
	"github.com/waybill-go/waybill/internal/secret"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/xmldoc"
)

var serviceFields = []string{
	"topic", "config_group", "overrides", "broker", "partition", "key", "key_xpath", "namespaces", "key_json_path",
	"require_key", "key_hash", "wait", "transactional", "transactions", "headers", "format", "json", "outbox",
}

func (p *parser) service(declared field) *Service {
	before := len(p.mistakes)
	service := &Service{Name: declared.name, source: config.Source{File: p.file, Line: declared.line}}
	s := p.section(declared, "", &service.Settings, serviceFields...)
	if declared.value.Kind != yaml.MappingNode && len(p.mistakes) > before {
		return service
	}
	if !s.has("topic") {
		p.fail(declared.line, "%.100q has no topic", declared.name)
	}
	topic := s.text("topic", "")
	if s.has("broker") {
		readURL(s, service, topic)
	} else {
		p.readGroup(s, service, topic)
	}

	cfg := &service.Sender
	cfg.Topic, cfg.Partition = topic, s.number("partition", 0)
	readKey(s, cfg)
	service.Wait, cfg.Transactional = s.flag("wait", true), s.flag("transactional", false)
	readTransactions(s, service)
	readOutbox(s, service)
	cfg.Headers = readHeaders(s)
	p.readFormat(s, service)
	if service.producer != nil {
		service.Settings = append(service.Settings, superseded(s, service.producer.Settings)...)
	}
	if len(p.mistakes) == before {
		_, err := sender.New(nil, *cfg) // for what only fields together get wrong
		p.adopt(declared.line, err)
	}
	return service
}

func readKey(s section, cfg *sender.Config) {
	cfg.Key, cfg.KeyXPath, cfg.KeyJSONPath = s.text("key", ""), s.text("key_xpath", ""), s.text("key_json_path", "")
	first := ""
	for _, name := range []string{"key", "key_xpath", "key_json_path"} {
		if s.has(name) && first != "" {
			s.check(name, errors.New("the key is already given by "+first))
		} else if s.has(name) {
			first = name
		}
	}
	if looksLikeXPath.MatchString(cfg.Key) {
		// Sterling has one field for both, and as a static key this would put every order on one partition.
		s.check("key", errors.New("this is a static key: use key_xpath for an expression, or key_xpath: \"'text'\" for such a text"))
	}
	for _, f := range s.fields(s.field("namespaces")) {
		space, source, _ := s.scalar(f)
		if cfg.Namespaces == nil {
			cfg.Namespaces = map[string]string{}
		}
		cfg.Namespaces[f.name] = space
		s.report("namespaces."+f.name, space, source)
	}
	if cfg.KeyXPath != "" {
		_, err := xmldoc.Compile(cfg.KeyXPath, cfg.Namespaces)
		s.check("key_xpath", err)
	} else if cfg.Namespaces != nil && !s.has("key_xpath") {
		s.check("namespaces", errors.New("they bind the prefixes in key_xpath, and there is none"))
	}
	if cfg.KeyJSONPath != "" {
		_, err := jsonpath.Compile(cfg.KeyJSONPath)
		s.check("key_json_path", err)
	}
	cfg.RequireKey = s.flag("require_key", false)
	cfg.Hash = cmp.Or(broker.KeyHash(s.text("key_hash", "")), cfg.Hash)
	s.check("key_hash", cfg.Hash.Check())
}

var looksLikeXPath = regexp.MustCompile(`^/.|/@|^xml:`)

func readTransactions(s section, service *Service) {
	t, cfg := s.below("transactions", "id", "concurrency", "timeout"), &service.Transactions
	cfg.ID, cfg.Timeout = cmp.Or(t.text("id", ""), cfg.ID), cmp.Or(t.duration("timeout"), cfg.Timeout)
	if n := t.number("concurrency", 1); n != nil {
		cfg.Concurrency = int(*n)
	}
	switch {
	case s.has("transactions") && !service.Sender.Transactional:
		s.check("transactions", errors.New("it needs transactional: true"))
	case t.has("id") && service.noTransactions:
		t.check("id", errors.New("transactions need the backend kafka, with acks=all and idempotence"))
	}
}

func readOutbox(s section, service *Service) {
	service.Sender.Destination = service.Name
	if s.has("outbox") {
		o := s.below("outbox", "destination", "at_least_once", "unnamed_rows")
		service.Sender.Destination = cmp.Or(o.text("destination", service.Name), service.Name)
		service.atLeastOnce, service.unnamedRows = o.flag("at_least_once", false), o.flag("unnamed_rows", false)
	}
}

func readHeaders(s section) (headers []broker.Header) {
	for _, f := range s.fields(s.field("headers")) {
		s.texts(f, func(value string, source config.Source) {
			headers = append(headers, broker.Header{Key: f.name, Value: []byte(value)})
			if source.Env != nil || secret.InHeader(f.name) {
				value = secret.Hidden
			}
			s.report("headers."+f.name, value, source)
		})
	}
	return headers
}
