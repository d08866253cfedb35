package properties_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/schema"
	"github.com/waybill-go/waybill/test/expect"
)

func idOf(stored []byte) int { return int(binary.BigEndian.Uint32(stored[1:])) }

func TestAClientsFileWritesAndReadsWithOneCache(t *testing.T) {
	r := newRegistry(t)
	p := load(t, r.line(), sendsProto, readsProto, "key.serializer="+jsonClass+"Serializer", "key.deserializer="+jsonClass+"Deserializer",
		"auto.register.schemas=true", "use.latest.version=true", "specific.protobuf.value.type=shop.Order", "normalize.schemas=true")
	sends, reads := expect.Must(p.Producer(""))(t), expect.Must(p.Consumer(""))(t)
	expect.Equal(t, len(r.takeRequests()), 0)
	m := broker.Message{Key: encode(t, sends.Sender.KeyEncoder, "A-1"), Value: encode(t, sends.Sender.Encoder, order)}
	r.takeRequests()
	expect.Equal(t, decode(t, reads.Consumer.Registry, m), []string{"A-1", order})
	expect.Equal(t, len(r.takeRequests()), 0)
	expect.Equal(t, strings.HasPrefix(setting(t, sends.Settings, "auto.register.schemas").Note, "nothing is registered"), true)
	expect.Equal(t, setting(t, sends.Settings, "normalize.schemas").Ignored, true)
}

func TestWhatEachRoleMakesOfAFile(t *testing.T) {
	r := newRegistry(t)
	const plain, keys = "org.apache.kafka.common.serialization.String", "key.serializer=" + jsonClass + "Serializer"
	framed := broker.Message{Key: encode(t, r.admin.KeyEncoder(schema.Subject{}), "A-1")}
	for lines, want := range map[string]string{
		"":         "reads",
		sendsProto: "sends reads",
		readsProto: "reads",
		keys:       "reads keys",
		keys + " key.deserializer=" + plain + "Deserializer": "reads",
		"value.serializer=" + plain + "Serializer":           "reads",
		"value.deserializer=" + plain + "Deserializer":       "",
	} {
		all := append(strings.Fields(lines), r.line())
		var got []string
		if producer(t, all...).Sender.Encoder != nil {
			got = append(got, "sends")
		}
		if registry := consumerOf(t, all...).Consumer.Registry; registry != nil {
			got = append(got, "reads")
			if decode(t, registry, framed)[0] == "A-1" {
				got = append(got, "keys")
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", lines, got, want)
		}
	}
}

func TestAProgramGetsTheRegistryOfAFileWithoutSerializers(t *testing.T) {
	r := newRegistry(t)
	found := expect.Must(producer(t, r.line(), "basic.auth.user.info=me:"+secret).Registry())(t)
	encode(t, found.Client.(*schema.Registry).Encoder(schema.Subject{}), order)
	expect.Equal(t, r.takeRequests()[0].Get("Authorization"), basic(secret))
	expect.Equal(t, setting(t, found.Settings, "basic.auth.user.info").Ignored, false)
	wantNoSecret(t, found)

	expect.Equal(t, expect.Must(producer(t).Registry())(t), nil)
	_, err := producer(t, "schema.registry.url=mock://test").Registry()
	wantMistake(t, err, ":1: schema.registry.url: schema registry: the URL must be")
}

func TestTheSubjectFollowsTheKeys(t *testing.T) {
	r := newRegistry(t)
	variant := func(subject string, n int) int {
		return r.register(t, subject, schema.Source{Format: schema.Protobuf, Text: fmt.Sprintf("%s message Other%d {}", orderSchema.Text, n)})
	}
	const strategy = "value.subject.name.strategy=io.confluent.kafka.serializers.subject."
	first, latest := r.register(t, "orders-value", orderSchema), variant("orders-value", 1)
	byRecord, byBoth := variant("shop.Order", 2), variant("orders-shop.Order", 3)
	for line, want := range map[string]int{
		"use.latest.version=false": latest, "use.schema.id=-1": latest, fmt.Sprint("use.schema.id=", first): first,
		strategy + "TopicNameStrategy": latest, strategy + "RecordNameStrategy": byRecord, strategy + "TopicRecordNameStrategy": byBoth,
		"subject.name.strategy.type=topic_record": byBoth,
	} {
		if got := idOf(encode(t, producer(t, r.line(), sendsProto, line).Sender.Encoder, `{"@type":"shop.Order","no":"A-1"}`)); got != want {
			t.Errorf("%s: got schema %d, want %d", line, got, want)
		}
	}
}

func TestASerializerRefusesASubjectOfAnotherFormat(t *testing.T) {
	_, err := producer(t, newRegistry(t).line(), "value.serializer="+jsonClass+"Serializer").Sender.Encoder.Encode(t.Context(), "orders", []byte(order))
	expect.Is(t, err, errors.ErrUnsupported)
	expect.Says(t, err, "has the format PROTOBUF, and the sender is set to JSON")
}

func TestRegistryMistakes(t *testing.T) {
	const address = "schema.registry.url=https://localhost:8081"
	for lines, want := range map[string]string{
		"schema.registry.url=":                                              "value.serializer: it needs schema.registry.url",
		"schema.registry.url=http://me:s3cr3t/x@localhost":                  "percent-encoded",
		"value.serializer=" + protoClass + "Deserializer":                   "not supported",
		"key.serializer=io.confluent.kafka.serializers.KafkaAvroSerializer": `import _ "github.com/waybill-go/waybill/schema/avro"`,
		"value.subject.name.strategy=com.shop.ByRegion":                     "want one of",
		"value.subject.name.stratgy=x":                                      `the nearest is "value.subject.name.strategy"`,
		"schema.registry.ssl.truststore.locaton=x":                          `the nearest is "schema.registry.ssl.truststore.location"`,
		"schema.registry.ssl.truststore.location=missing":                   "schema.registry.ssl.truststore.location: there is no file",
		"schema.registry.ssl.crl.location=x":                                "no revocation list",
		"use.schema.id=0":                                                   "want a schema's id",
		"use.schema.id=4294967297":                                          "want a schema's id",
		"use.schema.id=7 key.serializer=" + jsonClass + "Serializer":        "the same schema",
		"use.latest.with.metadata=major=1":                                  "not supported",
		"rule.executors.kms.param.token.id=s3cr3t":                          "aren't run",
		"context.name.strategy=com.shop.Contexts":                           "not supported",
		"value.schema.id.serializer=x.HeaderSchemaIdSerializer":             "before the data",
		"schema.registry.proxy.host=proxy":                                  "$HTTPS_PROXY",
		"basic.auth.user.info=s3cr3t":                                       "want user:password",
		"basic.auth.credentials.source=USER_INFO":                           "it needs basic.auth.user.info",
		"basic.auth.credentials.source=SASL_INHERIT":                        "it needs a SASL login",
		"basic.auth.user.info=me:s3cr3t bearer.auth.token=s3cr3t":           "exclude each other",
		"bearer.auth.credentials.source=CUSTOM":                             "want one of",
		"bearer.auth.credentials.source=OAUTHBEARER":                        "it needs bearer.auth.issuer.endpoint.url",
		"bearer.auth.issuer.endpoint.url=https://localhost/?key=s3cr3t":     "it needs bearer.auth.client.id and bearer.auth.client.secret",
		`bearer.auth.token=s3cr3t\nmore`:                                    "a line break",
		"http.read.timeout.ms=soon":                                         "want milliseconds",
	} {
		_, err := load(t, append([]string{address, sendsProto}, strings.Fields(lines)...)...).Producer("")
		wantMistake(t, err, want)
	}
	for lines, want := range map[string]string{
		readsProto + " use.latest.version=true":                                          "the schema that it was written with",
		"value.deserializer=" + jsonClass + "Deserializer json.fail.invalid.schema=true": "never when it is read",
	} {
		_, err := load(t, append(strings.Fields(lines), address)...).Consumer("")
		wantMistake(t, err, want)
	}
}

func TestAnOverrideTakesNoCredentialsToAnotherRegistry(t *testing.T) {
	const sasl = "security.protocol=SASL_PLAINTEXT sasl.mechanism=PLAIN sasl.username=me sasl.password=s3cr3t partitioner=murmur2 "
	const oauth = "bearer.auth.issuer.endpoint.url=http://localhost:1 bearer.auth.client.id=me bearer.auth.client.secret=s3cr3t"
	moved := config.Override{Key: "schema.registry.url", Value: "http://localhost:8082"}
	file := func(lines string) *config.Properties {
		return load(t, append(strings.Fields(lines), "schema.registry.url=http://localhost:8081", sendsProto)...)
	}
	for lines, key := range map[string]string{
		"schema.registry.basic.auth.user.info=me:s3cr3t": "schema.registry.basic.auth.user.info", "bearer.auth.token=s3cr3t": "bearer.auth.token",
		"request.header.Authorization=s3cr3t": "request.header.Authorization", oauth: "bearer.auth.client.secret",
		sasl + "basic.auth.credentials.source=SASL_INHERIT": "sasl.password",
	} {
		_, err := file(lines).Producer("", moved)
		wantMistake(t, err, "elsewhere: override "+key+" too")
		expect.Must(file(lines).Producer("", moved, config.Override{Key: key, Value: "other:login"}))(t)
	}
	_, err := file(oauth).Producer("", config.Override{Key: "bearer.auth.issuer.endpoint.url", Value: "http://localhost:2"})
	wantMistake(t, err, "override bearer.auth.client.secret too")
}
