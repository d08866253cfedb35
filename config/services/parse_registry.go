package services

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/schemahook"
	"github.com/waybill-go/waybill/sender"
)

// registryKeys turns a field registry into the keys of a properties file, so that package config reads both alike.
// The field is a URL, the word none, or those keys without their prefix.
func (d *document) registryKeys(m mapping) []config.Override {
	f := m.field("registry")
	switch {
	case !m.has("registry"):
		return nil
	case f.value.Kind == yaml.MappingNode:
		keys := d.overrides(f)
		for i, o := range keys {
			keys[i].Key = keynames.RegistryPrefix + strings.TrimPrefix(o.Key, keynames.RegistryPrefix)
		}
		return keys
	}
	url := config.Override{Key: keynames.RegistryURL, Value: f.value.Value, File: d.file, Line: f.line}
	if text, _, ok := d.scalar(f); ok && strings.TrimSpace(text) == "" {
		m.check("registry", errors.New("want a URL, or none"))
	} else if !ok || strings.EqualFold(text, "none") {
		url.Value = ""
	}
	return []config.Override{url}
}

func isRegistryURL(o config.Override) bool { return o.Key == keynames.RegistryURL }

// withRegistry adds a service's registry to its overrides. The file's counts only if nothing else names one: a
// config group's cluster has its own registry, in which the same id is another schema.
func (p *parser) withRegistry(m mapping, overrides []config.Override, groupHasOne bool) []config.Override {
	overrides = append(overrides, p.registryKeys(m)...)
	if groupHasOne || slices.ContainsFunc(overrides, isRegistryURL) {
		return overrides
	}
	return slices.Concat(p.defaultRegistry, overrides)
}

// urlRegistry returns the function that opens the registry of a service with a broker URL, which gives nil for none.
func (p *parser) urlRegistry(m mapping) func() (*config.Registry, error) {
	keys, groups := p.withRegistry(m, nil, false), p.configGroups()
	return func() (*config.Registry, error) {
		if i := slices.IndexFunc(keys, isRegistryURL); len(keys) == 0 || i >= 0 && keys[i].Value == "" {
			return nil, nil
		}
		return groups.Registry(keys...)
	}
}

var errNoRegistry = errors.New("it needs a schema registry: give the service or the file a registry, or the config group " + keynames.RegistryURL)

// readSubjects reads the fields subject and key_subject. They win over the config group's keys, but keep the format of
// its serializers. It returns the report on the config group or the registry.
func (p *parser) readSubjects(m mapping, service *Service) (settings []config.Setting) {
	cfg := &service.Sender
	switch {
	case service.producer != nil:
		service.openRegistry, settings = service.producer.Registry, service.producer.Settings
	case m.has("broker"):
		service.openRegistry = p.urlRegistry(m)
	default:
		return nil // its config group has an error
	}
	fields := slices.DeleteFunc([]string{"subject", "key_subject"}, func(name string) bool { return !m.has(name) })
	if len(fields) == 0 && cfg.Encoder == nil && cfg.KeyEncoder == nil {
		if m.has("registry") && !strings.EqualFold(m.field("registry").value.Value, "none") {
			m.check("registry", errors.New("nothing would be encoded: add a subject, such as subject: {strategy: topic}"))
		}
		return settings
	}
	registry, err := service.openRegistry()
	p.addErrors(service.source.Line, err)
	if registry == nil {
		if err == nil {
			m.check(fields[0], errNoRegistry)
		}
		return settings
	}
	p.registries = append(p.registries, registry.Client)
	cfg.Encoder = readSubject(m, "subject", registry.Client, cfg.Encoder)
	cfg.KeyEncoder = readSubject(m, "key_subject", registry.Client, cfg.KeyEncoder)
	if cfg.Encoder != nil && keepsXML(service) {
		p.fail(service.source.Line, "%.100q takes XML, and a schema takes JSON: give it format: json", service.Name)
	}
	for i, s := range registry.Settings {
		if name := replacingSubjects[s.Key]; m.has(name) || s.Key == "use.schema.id" && replacesID(m, service.producer) {
			registry.Settings[i].Ignored, registry.Settings[i].Note = true, "replaced by "+cmp.Or(name, fields[0])
		}
	}
	return registry.Settings
}

// keepsXML reports whether a sender is known to take XML, and doesn't convert it.
func keepsXML(service *Service) bool {
	return slices.ContainsFunc(service.Settings, func(s config.Setting) bool {
		return s.Key == "format" && (strings.EqualFold(s.Value, "xml") || strings.EqualFold(s.Value, "raw") && service.Sender.KeyXPath != "")
	})
}

// replacingSubjects gives the field that wins over a config group's key.
var replacingSubjects = map[string]string{"value.subject.name.strategy": "subject", "key.subject.name.strategy": "key_subject"}

// replacesID reports whether the one serializer that use.schema.id is for has a subject of the service's.
func replacesID(m mapping, group *config.Producer) bool {
	return group.Sender.Encoder != nil && m.has("subject") || group.Sender.KeyEncoder != nil && m.has("key_subject")
}

var schemaFormats = map[string]string{"avro": schemahook.Avro, "protobuf": schemahook.Protobuf, "jsonschema": schemahook.JSONSchema}

// readSubject returns the encoder that a field describes, or without the field that of the config group.
func readSubject(m mapping, name string, registry broker.Registry, ofGroup sender.Encoder) sender.Encoder {
	if !m.has(name) {
		return ofGroup
	}
	inherited := schemahook.Schema.SubjectOf(ofGroup)
	subject := schemahook.Subject{Format: inherited.Format}
	if m.field(name).value.Kind != yaml.MappingNode {
		subject.Name = m.text(name, "")
	} else {
		s := m.child(name, "name", "strategy", "record", "version", "id", "format")
		subject.Name, subject.Record, subject.Version, subject.ID = s.text("name", ""), s.text("record", ""), s.count("version"), s.count("id")
		subject.Strategy = cmp.Or(oneOf(s, "strategy", "", schemahook.TopicName, schemahook.RecordName, schemahook.TopicRecordName), inherited.Strategy)
		subject.Format = cmp.Or(schemaFormats[oneOf(s, "format", "", "avro", "protobuf", "jsonschema")], subject.Format)
		if s.has("strategy") && (s.has("name") || s.has("id")) {
			s.check("strategy", errors.New("it makes a name, so it excludes name and id"))
		}
	}
	encoder, err := schemahook.Schema.Encoder(registry, subject, name == "key_subject")
	m.check(name, err)
	return encoder
}

// readDecoding gives a consumer with a broker URL its registry, and reads key_schemas.
func (p *parser) readDecoding(m mapping, service *ConsumerService) {
	cfg := &service.Consumer
	if m.has("broker") {
		registry, err := p.urlRegistry(m)()
		p.addErrors(service.source.Line, err)
		if err != nil {
			return
		}
		if registry != nil {
			cfg.Registry, service.Settings = registry.Client, append(service.Settings, registry.Settings...)
		}
	} else if service.reading == nil {
		return // its config group has an error
	}
	keys := m.has("key_schemas") && m.flag("key_schemas", false)
	if cfg.Registry == nil {
		if keys {
			m.check("key_schemas", errNoRegistry)
		}
		return
	}
	p.registries = append(p.registries, cfg.Registry)
	if m.has("key_schemas") {
		cfg.Registry = schemahook.Schema.WithKeys(cfg.Registry, keys)
	}
}
