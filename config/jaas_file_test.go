package config_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/expect"
)

const plainClass = "org.apache.kafka.common.security.plain.PlainLoginModule"

func kafkaClient(user string) string {
	return "KafkaClient {\n  " + plainClass + " required\n  username=" + user + ` password="s3cr3t";` + "\n};\n"
}

// besideFiles loads properties for PLAIN from a folder that has the files.
func besideFiles(t *testing.T, files map[string]string, lines ...string) *config.Properties {
	dir := t.TempDir()
	for name, text := range files {
		write(t, dir, name, text)
	}
	text := group("producer", append([]string{saslSSL, "sasl.mechanism=PLAIN"}, lines...)...)
	return expect.Must(config.Load(write(t, dir, "client.properties", text)))(t)
}

func TestAJAASFileBesideThePropertiesIsRead(t *testing.T) {
	t.Setenv("USER_NAME", "me")
	const other = `Client { a.Module required password="};" /* } */; }; // KafkaClient {` + "\n"
	for name, text := range map[string]string{
		"jaas.conf":              kafkaClient("me"),
		"kafka_client_jaas.conf": "\ufeff" + strings.ReplaceAll(other+kafkaClient("${USER_NAME}")+other, "\n", "\r\n"),
		"client.jaas":            `"KafkaClient"{a.Module optional;` + plainClass + ` required username="me" password='s3cr3t';}`,
		"Kafka-JAAS.config":      kafkaClient("me"),
	} {
		p := expect.Must(besideFiles(t, map[string]string{
			name: text, "kafka_server_jaas.conf": other, "jaas.conf.bak": kafkaClient("old"), "._jaas.conf": "\x00",
		}).Producer(""))(t)
		expect.Equal(t, []string{p.Kafka.SASL.User, p.Kafka.SASL.Password}, []string{"me", secret})
		expect.Equal(t, filepath.Base(setting(t, p.Settings, "sasl.jaas.config").Source.File), name)
	}
}

func TestWhichJAASFileCounts(t *testing.T) {
	two := map[string]string{"a_jaas.conf": kafkaClient("a"), "b_jaas.conf": kafkaClient("b"), "logins": kafkaClient("c")}
	user := func(p *config.Properties, overrides ...config.Override) string {
		return expect.Must(p.Producer("", overrides...))(t).Kafka.SASL.User
	}
	expect.Equal(t, user(besideFiles(t, two, "java.security.auth.login.config=logins")), "c")
	expect.Equal(t, user(besideFiles(t, two, "java.security.auth.login.config=logins", "sasl.username=d", "sasl.password=x")), "d")
	expect.Equal(t, user(besideFiles(t, two, "security.protocol=SSL")), "")
	_, err := besideFiles(t, two).Producer("")
	wantMistakes(t, err, "0 b_jaas.conf each have a KafkaClient section: name one in java.security.auth.login.config")

	one, elsewhere := besideFiles(t, map[string]string{"jaas.conf": kafkaClient("a")}), config.Override{Key: "bootstrap.servers", Value: "localhost:1"}
	_, err = one.Producer("", elsewhere)
	wantMistakes(t, err, "0 override sasl.jaas.config too")
	_, err = one.Producer("", elsewhere, config.Override{Key: "sasl.jaas.config"})
	wantMistakes(t, err, "2 needs a username")
	own := write(t, t.TempDir(), "own", kafkaClient("e"))
	expect.Equal(t, user(one, elsewhere, config.Override{Key: "java.security.auth.login.config", Value: own}), "e")
}

func TestJAASFileMistakes(t *testing.T) {
	good := kafkaClient("me")
	for text, want := range map[string]string{
		good + good:                                               "5 line 1 has a KafkaClient section too",
		"\n" + strings.TrimSuffix(good, "};\n"):                   "2 want a section",
		strings.Replace(good, "username=", "username ", 1):        "2 after option 0",
		strings.Replace(good, "plain.Plain", "other.Other", 1):    "2 needs " + plainClass,
		strings.Replace(good, "};", plainClass+" required;};", 1): "0 and has 2",
		"":                "0 logins is empty",
		"KafkaClient {};": "0 and has 0",
		"KafkaClient {" + strings.Repeat("a.Module required;", 101) + "}": "1 more than 100",
		"KafkaServer {};": "3 has no KafkaClient section",
	} {
		_, err := besideFiles(t, map[string]string{"logins": text}, "java.security.auth.login.config=logins").Producer("")
		wantMistakes(t, err, want)
	}
}
