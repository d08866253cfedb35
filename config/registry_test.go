package config_test

import (
	"strings"
	"testing"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/expect"
)

// These tests are of a program that doesn't import package schema. Those that do are in test/properties.

func TestASerializerNamesTheImportThatItNeeds(t *testing.T) {
	p := load(t, `bootstrap.servers=localhost:9092
schema.registry.url=http://localhost:8081
value.serializer=io.confluent.kafka.serializers.KafkaAvroSerializer
key.deserializer=io.confluent.kafka.serializers.KafkaAvroDeserializer`)
	const advice = ` the program must import _ "github.com/waybill-go/waybill/schema"`
	_, err := p.Producer("")
	wantMistakes(t, err, "3"+advice)
	_, err = p.Consumer("")
	wantMistakes(t, err, "4"+advice)
	_, err = p.Registry(config.Override{Key: "schema.registry.url", Value: "http://localhost:8081"})
	wantMistakes(t, err, "0"+advice)
}

func TestRegistryKeysWithoutAClassStopNoProgram(t *testing.T) {
	p := load(t, `bootstrap.servers=localhost:9092
schema.registry.url=https://me:s3cr3t@{{ ENDPOINT }}
basic.auth.credentials.source=USER_INFO
basic.auth.user.info=me:s3cr3t
schema.registry.basic.auth.userinfo=me:s3cr3t
schema.registry.proxy.pass=s3cr3t
schema.registry.ssl.truststore.location=${WAYBILL_NOT_SET}
bearer.auth.token=s3cr3t
request.header.X-Login=s3cr3t
rule.executors.kms.param.token.id=s3cr3t
proxy.host=another.products.proxy`)
	sends, reads := expect.Must(p.Producer(""))(t), expect.Must(p.Consumer(""))(t)
	expect.Equal(t, []any{sends.Sender.Encoder, reads.Consumer.Registry}, []any{nil, nil})
	expect.Equal(t, setting(t, sends.Settings, "schema.registry.url").Ignored, true)
	expect.Equal(t, strings.HasPrefix(setting(t, reads.Settings, "schema.registry.url").Note, "to decode values, the program must import"), true)
}
