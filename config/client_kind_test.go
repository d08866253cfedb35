package config_test

import (
	"crypto/tls"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/test/expect"
)

const plainLogin = "bootstrap.servers=a\nsecurity.protocol=SASL_SSL\nsasl.mechanism=PLAIN\n"

// client loads a file without groups for both roles.
func client(t *testing.T, text string) (*config.Producer, *config.Consumer) {
	t.Helper()
	p := load(t, text)
	return expect.Must(p.Producer(""))(t), expect.Must(p.Consumer(""))(t)
}

func TestAFileWithoutABrokerTakesOneFromAnOverride(t *testing.T) {
	address := config.Override{Key: "bootstrap.servers", Value: "a:1,b:2"}
	login := strings.TrimPrefix(plainLogin, "bootstrap.servers=a\n") + plainModule + `username=me password=s3cr3t;`
	for text, user := range map[string]string{login: "me", login + "\nbootstrap.servers=": "me", "client.id=desk": "", "# empty": ""} {
		p := load(t, text)
		k := expect.Must(p.Consumer("", address))(t).Kafka
		expect.Equal(t, []any{p.NeedsBroker(), k.Brokers, k.SASL.User, k.TLS != nil}, []any{true, []string{"a:1", "b:2"}, user, user != ""})
		_, err := p.Producer("")
		expect.Says(t, err, "it must name a broker")
	}
	for _, text := range []string{plainLogin, "kafka.cgrp.global.producer.acks=all", "debug=true\nspring.kafka.security.protocol=SSL"} {
		expect.Equal(t, load(t, text).NeedsBroker(), false)
	}
	_, err := load(t, "bootstrap.servers=home\n"+login).Producer("", address)
	wantMistakes(t, err, "0 override sasl.jaas.config too")
}

func TestOnlyClassesThatLeaveTheBytesAloneAreIgnored(t *testing.T) {
	const own = "org.apache.kafka.common.serialization."
	const monitor = "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor"
	for line, refusedFor := range map[string]string{
		"value.serializer=" + own + "StringSerializer":                "",
		"key.serializer=kafkashaded." + own + "ByteArraySerializer":   "",
		"value.deserializer=" + own + "BytesDeserializer":             "",
		"interceptor.classes=" + monitor:                              "",
		"plugin.library.paths=monitoring-interceptor":                 "",
		"value.serializer=org.example.EncryptingSerializer":           "sending",
		"value.serializer=org.example.StringSerializer":               "sending",
		"key.serializer=" + own + "BooleanSerializer":                 "sending",
		"key.serializer=" + own + "ListSerializer":                    "sending",
		"serializer.class=org.example.Encoder":                        "sending",
		"value.serializer.encoding=UTF-16":                            "sending",
		"value.deserializer=org.example.DecryptingDeserializer":       "reading",
		"isolation.level=read_uncommitted":                            "reading",
		"interceptor.classes=" + monitor + ", org.example.Encrypting": "sending reading",
	} {
		p := load(t, "bootstrap.servers=a\npartitioner=murmur2\n"+line)
		_, sending := p.Producer("")
		_, reading := p.Consumer("")
		for role, err := range map[string]error{"sending": sending, "reading": reading} {
			if strings.Contains(refusedFor, role) {
				wantMistakes(t, err, "3 not supported")
			} else {
				expect.OK(t, err)
			}
		}
	}
}

func TestValuesThatTheOtherClientsTakeLoad(t *testing.T) {
	p, c := client(t, `bootstrap.servers=a
fetch.max.wait.ms=0
auto.commit.interval.ms=0
metadata.max.age.ms=9223372036854775807
linger.ms=900000
allow.auto.create.topics=true
group.protocol=consumer
ssl.client.auth=required`)
	expect.Equal(t, []time.Duration{c.Consumer.PollTimeout, c.Consumer.CommitInterval, c.Kafka.RefreshInterval, p.Kafka.Linger},
		[]time.Duration{time.Millisecond, time.Millisecond, time.Hour, time.Minute})
	expect.Equal(t, setting(t, p.Settings, "linger.ms").Note, "lowered to 60000, the most that Waybill works with")

	p, c = client(t, `bootstrap.servers=a
message.max.bytes=1000000000
auto.commit.interval.ms=0
topic.metadata.refresh.interval.ms=-1
queue.buffering.max.messages=0
topic.auto.offset.reset=end
topic.partitioner=fnv1a
enable.auto.commit=f
broker.address.family=v4
security.protocol=ssl
ssl.cipher.suites=ECDHE-RSA-CHACHA20-POLY1305:DHE-RSA-AES128-SHA`)
	expect.Equal(t, []any{p.Kafka.MaxMessageBytes, p.Kafka.RefreshInterval, p.Sender.MaxQueuedMessages, p.Sender.Hash},
		[]any{1 << 29, time.Hour, math.MaxInt32, broker.FNV1a})
	expect.Equal(t, []any{p.Kafka.TLS.CipherSuites, p.Kafka.TLS.MaxVersion}, []any{[]uint16{tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256}, uint16(0)})
	expect.Equal(t, c.Consumer, consumer.Config{
		Reset: consumer.Latest, AcceptGap: true, Commit: consumer.Manual, CommitInterval: math.MaxInt32 * time.Millisecond,
	})
}

var backslashes = map[string]string{`a\b\n`: `a\b\n`, `a\\b`: `a\\b`, `C:\users`: `C:\users`, `end\`: `end\`, `a\=b\:c`: `a=b:c`}

func TestABackslashIsACharacterInLibrdkafkasFiles(t *testing.T) {
	for written, want := range backslashes {
		p, _ := client(t, plainLogin+"sasl.password="+written+"\nsasl.username=CORP\\me\nclient.id="+written)
		expect.Equal(t, []string{p.Kafka.SASL.User, p.Kafka.SASL.Password, p.Kafka.ClientID}, []string{`CORP\me`, want, want})
	}
	mixed, _ := client(t, plainLogin+`sasl.username=a\b`+"\nsasl.password=x\nmax.block.ms=1\npartitioner=murmur2\n"+`client.id=a\\b`)
	expect.Equal(t, []string{mixed.Kafka.SASL.User, mixed.Kafka.ClientID}, []string{`a\b`, `a\b`})
	expect.Equal(t, producer(t, saslSSL, "sasl.mechanism=PLAIN", `sasl.username=a\\b`, "sasl.password=x").Kafka.SASL.User, `a\b`)
}

func TestBackslashesAgreeWithKcat(t *testing.T) {
	expect.Program(t, "kcat")
	for written, want := range backslashes {
		dump := expect.Must(exec.CommandContext(t.Context(), "kcat", "-F", write(t, t.TempDir(), "p", "client.id="+written+"\n"), "-X", "dump").Output())(t)
		if !strings.Contains(string(dump), "client.id = "+want+"\n") {
			t.Errorf("kcat reads %s otherwise:\n%s", written, dump)
		}
	}
}

func TestTheAssignorIsTheFilesOwnClients(t *testing.T) {
	for text, want := range map[string]kafka.Assignor{
		"bootstrap.servers=a":    "",
		"metadata.broker.list=a": kafka.Range,
		"metadata.broker.list=a\npartition.assignment.strategy=cooperative-sticky": kafka.CooperativeSticky,
	} {
		_, c := client(t, text)
		expect.Equal(t, c.Kafka.Assignor, want)
	}
}
