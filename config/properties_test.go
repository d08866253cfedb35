package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/test/expect"
)

const sterling = `yfs.kafka.cgrp.global.producer.bootstrap.servers = home-1:9093, home-2:9093
yfs.kafka.cgrp.global.producer.security.protocol=SASL_SSL
yfs.kafka.cgrp.global.producer.sasl.mechanism=PLAIN
# A comment doesn't continue \
yfs.kafka.cgrp.global.producer.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
    username="token" \
    password="s3cr3t";
yfs.kafka.cgrp.global.producer.linger.ms:5
yfs.kafka.cgrp.global.producer.value.serializer=org.apache.kafka.common.serialization.StringSerializer
jdbcService.oraclePool.url=${db.url} in C:\users
yfs.xmljson.usejson.out.forflows=OrderCreated , Order Shipped,,A

kafka.cgrp.partner.eu.producer.bootstrap.servers=partner:9092
kafka.cgrp.unused.producer.sasl.password=${WAYBILL_NOT_SET}
`

func TestANamedGroupInheritsNothing(t *testing.T) {
	t.Setenv("WAYBILL_PASSWORD", secret)
	p := load(t, sterling)
	expect.Equal(t, p.Groups(), []string{"global", "partner.eu", "unused"})
	global, partner := expect.Must(p.Producer(""))(t).Kafka, expect.Must(p.Producer("partner.eu"))(t).Kafka
	expect.Equal(t, global.Brokers, []string{"home-1:9093", "home-2:9093"})
	expect.Equal(t, global.SASL, kafka.SASL{Mechanism: kafka.Plain, User: "token", Password: secret})
	expect.Equal(t, partner, kafka.Config{Brokers: []string{"partner:9092"}, Acks: kafka.AllReplicas, Compression: kafka.NoCompression})

	_, err := p.Producer("Partner")
	wantMistakes(t, err, `0 unknown config group "Partner"; the nearest is "partner.eu"`)
	_, err = p.Consumer("")
	wantMistakes(t, err, `0 config group "global" has no consumer key bootstrap.servers`)
}

func TestAnOverrideTakesNoCredentialsElsewhere(t *testing.T) {
	p := load(t, sterling)
	elsewhere := config.Override{Key: "metadata.broker.list", Value: "home-1:9093,other:9093"}
	_, err := p.Producer("", elsewhere)
	wantMistakes(t, err, "0 override sasl.jaas.config too")
	_, err = p.Producer("", elsewhere, config.Override{Key: "sasl.username", Value: "me"})
	wantMistakes(t, err, "0 override sasl.jaas.config too")

	for _, overrides := range [][]config.Override{
		{{Key: "bootstrap.servers", Value: "home-2:9093"}},
		{elsewhere, {Key: "security.protocol", Value: "PLAINTEXT"}},
		{elsewhere, {Key: "sasl.jaas.config"}, {Key: "sasl.username", Value: "me"}, {Key: "sasl.password", Value: "mine"}},
	} {
		k := expect.Must(p.Producer("", overrides...))(t).Kafka
		expect.Equal(t, k.SASL.Password == secret, len(overrides) == 1)
	}
	expect.Equal(t, expect.Must((*config.Properties)(nil).Producer("", elsewhere))(t).Kafka.Brokers[1], "other:9093")
}

func TestSettingsSayWhereEachCameFrom(t *testing.T) {
	t.Setenv("APP", "shop")
	settings := expect.Must(load(t, sterling).Producer("",
		config.Override{Key: "queue.buffering.max.ms", Value: "9"},
		config.Override{Key: "client.id", Value: "${env:APP}-$${x}\x1b", File: "services.yaml", Line: 7}))(t).Settings
	for key, want := range map[string]string{
		"sasl.jaas.config":       "(hidden) test.properties:5",
		"linger.ms":              "5 test.properties:8 ignored replaced by override",
		"queue.buffering.max.ms": "9 override",
		"client.id":              `"shop-${x}\x1b" services.yaml:7, override, $APP`,
		"acks":                   "all default",
	} {
		s := setting(t, settings, key)
		got := s.Value + " " + filepath.Base(s.Source.String())
		if s.Ignored {
			got += " ignored " + s.Note
		}
		expect.Equal(t, got, want)
	}
	expect.Equal(t, setting(t, settings, "value.serializer").Ignored, true)
}

func TestJSONFlowsWithAndWithoutThePrefix(t *testing.T) {
	for _, text := range []string{sterling, strings.ReplaceAll(sterling, "yfs.", ""), strings.ReplaceAll(sterling, "yfs.", "yfs.yfs.")} {
		flows, source := load(t, text).JSONFlows()
		expect.Equal(t, []any{source.Line, flows}, []any{11, []string{"OrderCreated", "Order Shipped", "A"}})
	}
}

func TestMisspeltPrefixesAreNotPassedOver(t *testing.T) {
	_, err := config.Load(write(t, t.TempDir(), "p", `kafka.cgrp.global.prodcer.acks=all
kafka.crgp.global.producer.security.protocol=SSL
Kafka.cgrp.global.producer.acks=all
kafka.cgrp.producer.acks=all
xmljson.usejson.out.forflow=A
spring.kafka.producer.acks=1
kafka.erp.main.producer.acks=1
=`+secret))
	wantMistakes(t, err, "1 want kafka.cgrp.<group>", "2 want", "3 want", "4 want", `5 nearest is "xmljson.usejson.out.forflows"`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	// The first accent comes late, and is the last character.
	text := sterling + "#" + strings.Repeat("-", 2000) + "\nkafka.cgrp.global.producer.client.id=\\ud83d\\ude00 caf\\u00e9 é"
	for _, e := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, charmap.ISO8859_1,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for _, lineBreak := range []string{"\n", "\r\n", "\r"} {
			got := expect.Must(load(t, expect.Must(e.NewEncoder().String(strings.ReplaceAll(text, "\n", lineBreak)))(t)).Producer(""))(t)
			expect.Equal(t, []string{got.Kafka.Brokers[0], got.Kafka.SASL.Password, got.Kafka.ClientID}, []string{"home-1:9093", secret, "😀 café é"})
			expect.Equal(t, setting(t, got.Settings, "client.id").Source.Line, 16)
		}
	}
	_, err := config.Load(write(t, t.TempDir(), "p", strings.Repeat("#", 4<<20+1)))
	expect.Says(t, err, "larger than 4 MiB")
	_, err = config.Load(write(t, t.TempDir(), "p", "k\x00=\x00"))
	expect.Says(t, err, "byte order mark")
}

func TestAPlainClientFileIsTheGlobalGroup(t *testing.T) {
	const text = `metadata.broker.list=SASL_SSL://a:9092
security.protocol=sasl_ssl
sasl.mechanisms=SCRAM-SHA-512
sasl.username=me
sasl.password=s3cr3t
group.id=billing
compression.codec=lz4
basic.auth.user.info=registry:s3cr3t
`
	p, c := expect.Must(load(t, text).Producer(""))(t), expect.Must(load(t, text).Consumer(""))(t)
	expect.Equal(t, []any{p.Kafka.Brokers[0], p.Kafka.Compression, c.Kafka.SASL.Password, c.Consumer.Group}, []any{"a:9092", kafka.LZ4, secret, "billing"})
	expect.Equal(t, setting(t, p.Settings, "group.id").Ignored, true)
	_, err := load(t, text+"lingr.ms=1\nssl.pin=x").Producer("")
	wantMistakes(t, err, `9 the nearest is "linger.ms"`, `10 unknown key "ssl.pin"`)
}

func TestKeysStayWhereTheFilesOwnClientPutThem(t *testing.T) {
	const either, librdkafka, java = "bootstrap.servers=a\nacks=all\ndebug=true\n", "socket.keepalive.enable=true\n", "max.block.ms=1\n"
	for text, want := range map[string]broker.KeyHash{
		either:                   broker.Murmur2,
		either + java:            broker.Murmur2,
		either + librdkafka:      broker.CRC32,
		"metadata.broker.list=a": broker.CRC32,
		either + librdkafka + "partitioner=murmur2_random":  broker.Murmur2,
		either + librdkafka + java + "partitioner=fnv1a":    broker.FNV1a,
		"kafka.cgrp.global.producer.metadata.broker.list=a": broker.Murmur2,
	} {
		// One sender's tuning must not move its keys away from the others'.
		for _, overrides := range [][]config.Override{nil, {{Key: "queue.buffering.max.ms", Value: "1"}}, {{Key: "buffer.memory", Value: "9"}}} {
			if got := expect.Must(load(t, text).Producer("", overrides...))(t).Sender.Hash; got != want {
				t.Errorf("%q under %v: got %s, want %s", text, overrides, got, want)
			}
		}
	}
	shown := setting(t, expect.Must(load(t, either+librdkafka).Producer(""))(t).Settings, "partitioner")
	expect.Equal(t, []string{shown.Value, shown.Note}, []string{"consistent_random", `librdkafka's, since line 4 has its key "socket.keepalive.enable"`})

	mixed := load(t, either+librdkafka+java)
	_, err := mixed.Producer("")
	wantMistakes(t, err, "4 add partitioner=")
	expect.Must(mixed.Consumer(""))(t)
}
