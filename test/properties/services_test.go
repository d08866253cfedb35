package properties_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

// loadServices reads the text beside a file named p with the properties.
func loadServices(t *testing.T, text string, properties ...string) (*services.File, error) {
	dir := t.TempDir()
	write(t, dir, "p", strings.Join(properties, "\n"))
	return services.Load(write(t, dir, "s", text), nil)
}

func TestServicesSendXMLWithASchemaAndReadIt(t *testing.T) {
	r, url := newRegistry(t), testbed.KafkaURL(t)
	topic := testbed.Topic(t, testbed.Open(t, url), 1)
	t.Setenv("WAYBILL_REGISTRY_PASSWORD", secret)
	file := expect.Must(loadServices(t, fmt.Sprintf(`
registry:
  url: %s
  basic.auth.user.info: me:${WAYBILL_REGISTRY_PASSWORD}
senders:
  Orders:
    broker: %s
    topic: %s
    key_xpath: /Order/@no
    format: json
    subject: orders-value
    key_subject: {name: orders-key, version: 1, format: jsonschema}
consumers:
  Shipping:
    overrides: {bootstrap.servers: %s}
    topics: %[3]s
    group: %[3]s
    key_schemas: true
`, r.URL, url, topic, strings.TrimPrefix(url, "kafka://"))))(t)
	ctx, declared := expect.Context(t), expect.Must(file.Service("Orders"))(t)
	wantNoSecret(t, declared, expect.Must(file.Consumer("Shipping"))(t), string(expect.Must(json.Marshal(declared))(t)))

	clients := testbed.Closing(t, expect.Must(file.Open(ctx))(t))
	expect.Must(expect.Must(clients.Sender("Orders"))(t).Send(ctx, sender.Message{Value: []byte(`<Order no="A-1"/>`)}))(t)
	expect.Equal(t, r.takeRequests()[0].Get("Authorization"), basic(secret))

	c := testbed.Closing(t, expect.Must(expect.Must(clients.Consumer("Shipping"))(t).Open(ctx))(t))
	var got []string
	for got == nil {
		for _, m := range expect.Must(c.Poll(ctx))(t).Messages {
			got = append(got, string(expect.Must(m.KeyText())(t)), string(expect.Must(m.JSON())(t)), m.Schema().Name())
		}
	}
	expect.Equal(t, got, []string{"A-1", order, "shop.Order"})
	expect.Equal(t, len(r.takeRequests()), 0) // the sender has filled the cache
}

func TestAServiceTakesTheNearestRegistry(t *testing.T) {
	registries := map[string]*registry{"file": newRegistry(t), "group": newRegistry(t), "own": newRegistry(t)}
	var properties []string
	for _, role := range []string{"producer", "consumer"} {
		properties = append(properties, "kafka.cgrp.global."+role+".bootstrap.servers=localhost:1", "kafka.cgrp.partner."+role+".bootstrap.servers=localhost:2",
			"kafka.cgrp.partner."+role+"."+registries["group"].line(), "kafka.cgrp.global."+role+".value.deserializer=org.apache.kafka.common.serialization.StringDeserializer")
	}
	own := "registry: " + registries["own"].URL
	for fields, want := range map[string]string{
		"": "file", "broker: 'kafka://localhost:1'": "file", "registry: {timeout: 5}": "file", "config_group: partner": "group",
		own: "own", "config_group: partner, " + own: "own", "broker: 'kafka://localhost:1', " + own: "own",
	} {
		top := fmt.Sprintf("properties: p\nregistry: %s\n", registries["file"].URL)
		sends := expect.Must(loadServices(t, top+"senders: {S: {topic: orders, subject: {strategy: topic}, "+fields+"}}", properties...))(t)
		reads := expect.Must(loadServices(t, top+"consumers: {C: {topics: orders, group: g, "+fields+"}}", properties...))(t)
		stored := encode(t, expect.Must(sends.Service("S"))(t).Sender.Encoder, order)
		decode(t, expect.Must(reads.Consumer("C"))(t).Consumer.Registry, broker.Message{Value: stored})
		for name, r := range registries {
			if asked := len(r.takeRequests()) > 0; asked != (name == want) {
				t.Errorf("%s: want the registry of %s, and that of %s was asked: %v", fields, want, name, asked)
			}
		}
	}
}

func TestTheFilesRegistryIsNotForAClusterThatHasItsOwn(t *testing.T) {
	file := expect.Must(loadServices(t, "properties: p\nregistry: http://localhost:1\nconsumers: {C: {topics: orders, group: g}}",
		"kafka.cgrp.global.consumer.bootstrap.servers=localhost:2", "kafka.cgrp.global.producer.schema.registry.url=http://localhost:3"))(t)
	expect.Equal(t, expect.Must(file.Consumer("C"))(t).Consumer.Registry, nil)
}

func TestASenderEncodesOnlyWhenItIsTold(t *testing.T) {
	r := newRegistry(t)
	file := expect.Must(loadServices(t, "registry: "+r.URL+`
senders:
  Raw: {broker: "kafka://localhost:1", topic: orders}
  None: {broker: "kafka://localhost:1", topic: orders, registry: none}
consumers:
  Bytes: {broker: "kafka://localhost:1", topics: orders, group: g, registry: none}`))(t)
	raw := expect.Must(file.Service("Raw"))(t)
	expect.Equal(t, []any{raw.Sender.Encoder, expect.Must(file.Consumer("Bytes"))(t).Consumer.Registry}, []any{nil, nil})
	encode(t, expect.Must(raw.Registry())(t).(*schema.Registry).Encoder(schema.Subject{}), order)
	expect.Equal(t, expect.Must(expect.Must(file.Service("None"))(t).Registry())(t), nil)
}

func TestASubjectWinsOverTheGroupAndKeepsItsFormat(t *testing.T) {
	r := newRegistry(t)
	first := r.register(t, "orders-value", orderSchema)
	latest := r.register(t, "orders-value", schema.Source{Format: schema.Protobuf, Text: orderSchema.Text + " message Other {}"})
	file := expect.Must(loadServices(t, "properties: p\nregistry: "+r.URL+`
senders:
  Group: {topic: orders}
  Latest: {topic: orders, subject: orders-value}
  First: {topic: orders, subject: {version: 1}}
  Wrong: {topic: orders, subject: orders-key}`, "bootstrap.servers=localhost:1", sendsProto, fmt.Sprint("use.schema.id=", first)))(t)
	for name, want := range map[string]int{"Group": first, "Latest": latest, "First": first} {
		service := expect.Must(file.Service(name))(t)
		expect.Equal(t, idOf(encode(t, service.Sender.Encoder, order)), want)
		expect.Equal(t, setting(t, service.Settings, "use.schema.id").Ignored, name != "Group")
	}
	_, err := expect.Must(file.Service("Wrong"))(t).Sender.Encoder.Encode(t.Context(), "orders", []byte(`"text"`))
	expect.Says(t, err, "the sender is set to PROTOBUF")
}

func TestMistakesInAServicesRegistry(t *testing.T) {
	const url, registry = "broker: 'kafka://localhost:1', ", "registry: 'http://localhost:2', "
	for fields, want := range map[string]string{
		url + "subject: s": "subject: it needs a schema registry",
		url + registry:     "nothing would be encoded",
		url + "subject: s, registry: {timeout: 1}":                                  "has no URL",
		url + "subject: s, registry: 'me:s3cr3t@localhost'":                         "the URL must be",
		url + "subject: s, registry: {url: 'http://localhost:2', password: s3cr3t}": "unknown key",
		url + registry + "subject: {name: s, id: 7}":                                "excludes a subject",
		url + registry + "subject: {name: s, strategy: record}":                     "excludes name and id",
		url + registry + "key_subject: {strategy: region}":                          "key_subject.strategy: want one of",
		url + registry + "subject: {vesrion: 1}":                                    `the nearest is "version"`,
		url + registry + "subject: {format: avro}":                                  "waybill/schema/avro",
		url + registry + "subject: s, key_xpath: /a":                                "give it format: json",
		registry + "subject: s":                                                     "override basic.auth.user.info too",
	} {
		_, err := loadServices(t, "properties: p\nsenders: {S: {topic: orders, "+fields+"}}",
			"bootstrap.servers=localhost:1", "schema.registry.url=http://localhost:3", "basic.auth.user.info=me:s3cr3t")
		wantMistake(t, err, want)
		wantMistake(t, err, "s:2: ")
	}
	_, err := loadServices(t, "consumers: {C: {"+url+"topics: orders, group: g, key_schemas: true}}")
	wantMistake(t, err, "key_schemas: it needs a schema registry")
}
