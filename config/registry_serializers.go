package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/internal/configfile"
	"github.com/waybill-go/waybill/config/internal/keynames"
	"github.com/waybill-go/waybill/internal/schemahook"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
)

// confluentClass matches Confluent's classes, or a shaded copy, with the format and the direction.
var confluentClass = regexp.MustCompile(`^(?:\w+\.)*io\.confluent\.kafka\.` +
	`(?:serializers\.(?:protobuf\.|json\.)?Kafka|streams\.serdes\.avro\.(?:Generic|Specific|Reflection))(Avro|Protobuf|JsonSchema)(Serializer|Deserializer)$`)

var classFormats = map[string]string{"Avro": schemahook.Avro, "Protobuf": schemahook.Protobuf, "JsonSchema": schemahook.JSONSchema}

// formatOf returns the format of a key such as value.serializer, or "" unless it names one of Confluent's classes.
// The key stays unread, so that the rules for other classes apply.
func (r *keyReader) formatOf(key string) string {
	if !r.has(key) {
		return ""
	}
	class, _, _ := new(configfile.Expander).Expand(r.entries[key].value) // the rules refuse what can't be expanded
	parts := confluentClass.FindStringSubmatch(strings.TrimSpace(class))
	if parts == nil || !strings.HasSuffix(key, "."+strings.ToLower(parts[2])) {
		return ""
	}
	return classFormats[parts[1]]
}

// confluentKeys reads those of the keys that name one of Confluent's classes, and returns them.
func (r *keyReader) confluentKeys(keys ...string) []string {
	keys = slices.DeleteFunc(keys, func(key string) bool { return r.formatOf(key) == "" })
	for _, key := range keys {
		r.text(key, nil)
		r.registry.format = append(r.registry.format, r.formatOf(key))
		if schemahook.Schema == nil {
			continue // openRegistry says so
		}
		if err := schemahook.Schema.CheckFormat(r.formatOf(key)); err != nil {
			r.fail(key, "%v", err)
		}
	}
	return keys
}

// encoders reads the serializers. Only they make a producer encode: a URL or a deserializer never changes what is sent.
func (r *keyReader) encoders(sasl kafka.SASL) (value, key sender.Encoder) {
	serializers := r.confluentKeys("value.serializer", "key.serializer")
	if len(serializers) == 0 {
		r.registry.unused = "no serializer is Confluent's, so keys and values are sent as they are"
		return nil, nil
	}
	registry, id := r.openRegistry(serializers[0], sasl), r.schemaID(len(serializers))
	r.flag(autoRegisterKey, false)
	r.note(autoRegisterKey, "nothing is registered: the subject must have a schema already")
	if !r.flag(useLatestKey, id == 0) && id == 0 {
		r.note(useLatestKey, "the latest version is used all the same, as a value brings no schema of its own; "+schemaIDKey+" fixes another")
	} else if id != 0 {
		r.note(useLatestKey, schemaIDKey+" wins")
	}
	encoders := map[string]sender.Encoder{}
	for _, serializer := range serializers {
		part, _, _ := strings.Cut(serializer, ".")
		subject := schemahook.Subject{Strategy: r.strategy(part), Format: r.formatOf(serializer), ID: id}
		if registry == nil {
			continue
		}
		var err error
		if encoders[part], err = schemahook.Schema.Encoder(registry, subject, part == "key"); err != nil {
			r.fail(serializer, "%v", err)
		}
	}
	return encoders["value"], encoders["key"]
}

// schemaID reads use.schema.id, which is 0 if it fixes none.
func (r *keyReader) schemaID(serializers int) int {
	if !r.has(schemaIDKey) || r.is(schemaIDKey, "-1") {
		return 0
	}
	id := r.number(schemaIDKey, nil, 0, math.MaxInt) // an id that is out of range must not be clamped to another
	if id < 1 || id > math.MaxInt32 {
		r.fail(schemaIDKey, "want a schema's id from 1 to %d, or -1", math.MaxInt32)
		return 0
	}
	if serializers > 1 {
		r.fail(schemaIDKey, "it would give keys and values the same schema: fix each in a services file")
	}
	return id
}

const strategyPackage = "io.confluent.kafka.serializers.subject."

var (
	strategyTypes   = map[string]string{"TOPIC": schemahook.TopicName, "RECORD": schemahook.RecordName, "TOPIC_RECORD": schemahook.TopicRecordName}
	strategyClasses = map[string]string{
		strategyPackage + "TopicNameStrategy": schemahook.TopicName, strategyPackage + "RecordNameStrategy": schemahook.RecordName,
		strategyPackage + "TopicRecordNameStrategy": schemahook.TopicRecordName,
	}
)

// strategy reads how the subject of a key or a value is named: by Java's class, or else by Python's word.
func (r *keyReader) strategy(part string) string {
	key, meanings := part+".subject.name.strategy", strategyClasses
	if !r.has(key) && r.has(strategyTypeKey) {
		key, meanings = strategyTypeKey, strategyTypes
	}
	strategy := cmp.Or(choice(r, key, strategyPackage+"TopicNameStrategy", meanings), schemahook.TopicName)
	if strategy != schemahook.TopicName {
		r.note(key, `each value names its record: JSON with the member "@type", and Go by its type`)
	}
	return strategy
}

// decoder reads the deserializers. Decoding leaves a message's bytes as they are, so a URL is enough for it.
func (r *keyReader) decoder(sasl kafka.SASL) broker.Registry {
	wantedBy := r.confluentKeys("value.deserializer", "key.deserializer")
	switch url := r.entries[keynames.RegistryURL]; {
	case len(wantedBy) > 0:
	case !r.has(keynames.RegistryURL):
		r.registry.unused = "there is no " + keynames.RegistryURL
		return nil
	case url.source.Override: // it was given for this very reader
	case r.has("value.deserializer"):
		r.registry.unused = "no deserializer is Confluent's, so keys and values are read as they are"
		return nil
	case schemahook.Schema == nil: // no error, since the program may have always read the bytes
		r.registry.unused = "to decode values, " + schemahook.ErrNotLinked.Error()
		return nil
	}
	// In a file for both roles, the key is meant for the serializer.
	if len(wantedBy) > 0 && r.has(useLatestKey) && r.formatOf("value.serializer")+r.formatOf("key.serializer") == "" && r.flag(useLatestKey, false) {
		r.fail(useLatestKey, "not supported: %s", readAsWritten)
	}
	registry := r.openRegistry(append(wantedBy, keynames.RegistryURL)[0], sasl)
	if registry != nil && (r.formatOf("key.deserializer") != "" || !r.has("key.deserializer") && r.formatOf("key.serializer") != "") {
		return schemahook.Schema.WithKeys(registry, true)
	}
	return registry
}
