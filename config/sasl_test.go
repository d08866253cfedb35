package config_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const (
	jaas        = "sasl.jaas.config=org.apache.kafka.common.security."
	plainModule = jaas + "plain.PlainLoginModule required "
	oauthModule = jaas + "oauthbearer.OAuthBearerLoginModule required "
	saslSSL     = "security.protocol=SASL_SSL"
)

func TestJAASValues(t *testing.T) {
	t.Setenv("PASSWORD", `a"b\n${c}; `)
	t.Setenv("WHOLE", `org.apache.kafka.common.security.plain.PlainLoginModule required username="me" password="${x}";`)
	for line, want := range map[string]string{
		plainModule + `username=me password=bare-1.2;`:                                                 "bare-1.2",
		plainModule + `username = 'me'  password = 'a "b"; c=d' ;`:                                     `a "b"; c=d`,
		plainModule + `username="me" password="a\\"b\\\\c\\t\\101"`:                                    "a\"b\\c\tA",
		plainModule + `username="me" password="$ConnectionString$${";`:                                 "$ConnectionString${",
		plainModule + `username="me" password="${PASSWORD}";`:                                          `a"b\n${c}; `,
		plainModule + `/* desk */ debug=true username="me"password="a//b";`:                            "a//b",
		plainModule + `// one\n username=me / two\r password=p@ss+w!é#; // 3`:                          "p@ss+w!é#",
		jaas + `scram.ScramLoginModule "Sufficient" 'username'=me password=1 password=007;`:            "007",
		plainModule + `username=me password=same;` + "\nkafka.cgrp.global.producer.sasl.password=same": "same",
		"sasl.jaas.config=${WHOLE}":                                                                    "${x}",
	} {
		sasl := producer(t, saslSSL, "sasl.mechanism=PLAIN", line).Kafka.SASL
		expect.Equal(t, []string{sasl.User, sasl.Password}, []string{"me", want})
	}
}

func TestSASLMistakes(t *testing.T) {
	for _, c := range [][3]string{
		{"PLAIN", plainModule + `username="me" password="s3cr3t;`, "3 close the last quote"},
		{"PLAIN", plainModule + `username="me" password=s3cr3t/2;`, "3 / starts a comment"},
		{"PLAIN", plainModule + `username="me" password=s3cr3t==;`, "3 after option 2"},
		{"PLAIN", plainModule + `username="me" password="x"; Other required password="s3cr3t";`, "3 only one login module"},
		{"PLAIN", plainModule + strings.Repeat("a=b ", 1000), "3 up to 1000 words"},
		{"PLAIN", plainModule + `username="me" password=“s3cr3t”;`, "3 straight quotes"},
		{"PLAIN", plainModule + `username="me" pasword="s3cr3t";`, `3 the nearest is "password"`},
		{"PLAIN", plainModule + `username="me" password="encrypted:s3cr3t";`, "3 only Sterling"},
		{"PLAIN", plainModule + `username="me";`, "2 needs a username and a password"},
		{"PLAIN", "sasl.jaas.config=s3cr3t", "3 want <login module>"},
		{"SCRAM-SHA-256", oauthModule + `username="me" password="s3cr3t";`, "3 scram.ScramLoginModule"},
		{"NTLM", "sasl.kerberos.service.name=kafka", "2 want one of AWS_MSK_IAM, GSSAPI, OAUTHBEARER, PLAIN"},
		{"GSSAPI", "sasl.kerberos.service.name=kafka", `2 import _ "github.com/waybill-go/waybill/kafka/kerberos"`},
		{"AWS_MSK_IAM", "client.id=shop", `2 import _ "github.com/waybill-go/waybill/kafka/mskiam"`},
		{"", "sasl.username=me", "2 GSSAPI"},
		{"OAUTHBEARER", oauthModule + ";", "0 sasl.oauthbearer.token.endpoint.url"},
		{"OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=https://localhost/token", "3 needs a clientId"},
	} {
		_, err := load(t, group("producer", saslSSL, "sasl.mechanism="+c[0], c[1])).Producer("")
		wantMistakes(t, err, c[2])
	}
}

// unsignedJWT is what Kafka's default validator takes.
func unsignedJWT() string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	now := time.Now().Unix()
	return encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"sub":"orders","iat":%d,"exp":%d}`, now-3600, now+3600)) + "."
}

// tokenEndpoint returns the line that names an OAuth server, and its count of tokens.
func tokenEndpoint(t *testing.T) (line string, issued *atomic.Int32) {
	issued = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, password, _ := r.BasicAuth(); id != "shop" || password != secret || r.FormValue("scope") != "kafka" {
			http.Error(w, "wrong: "+password, http.StatusUnauthorized)
			return
		}
		issued.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, unsignedJWT())
	}))
	t.Cleanup(server.Close)
	return "sasl.oauthbearer.token.endpoint.url=" + server.URL, issued
}

func TestTokensFromAnOAuthServer(t *testing.T) {
	endpoint, issued := tokenEndpoint(t)
	lines := []string{saslSSL, "sasl.mechanism=OAUTHBEARER", endpoint, "sasl.oauthbearer.method=oidc", "sasl.oauthbearer.client.id=shop",
		"sasl.oauthbearer.client.secret=s3cr3t", "sasl.oauthbearer.scope=kafka", "sasl.oauthbearer.extensions=logicalCluster=lkc-1"}
	p := producer(t, lines...)
	expect.Equal(t, p.Kafka.SASL.Extensions, map[string]string{"logicalCluster": "lkc-1"})
	expect.Equal(t, setting(t, p.Settings, "sasl.oauthbearer.client.secret").Value, "(hidden)")
	for range 2 {
		expect.Must(p.Kafka.SASL.Token(expect.Context(t)))(t)
	}
	expect.Equal(t, issued.Load(), 1)

	_, err := producer(t, append(lines, "sasl.oauthbearer.client.id=other")...).Kafka.SASL.Token(expect.Context(t))
	expect.Is(t, err, broker.ErrAuth)
	expect.Equal(t, err.Error(), broker.ErrAuth.Error()+": the token endpoint answered with status 401")

	_, err = load(t, group("producer", lines...)).Producer("", config.Override{Key: "sasl.oauthbearer.token.endpoint.url", Value: "https://localhost/other"})
	wantMistakes(t, err, "0 override sasl.oauthbearer.client.secret too")
}

func TestEachMechanismLogsInToKafka(t *testing.T) {
	u := expect.Must(broker.ParseURL(expect.Env(t, testbed.KafkaLoginEnv)))(t)
	t.Setenv("PASSWORD", kafkaserver.Password)
	account := `username="` + kafkaserver.User + `" password="${PASSWORD}";`
	endpoint, _ := tokenEndpoint(t)
	for _, lines := range [][]string{
		{"sasl.mechanism=PLAIN", plainModule + account},
		{"sasl.mechanism=SCRAM-SHA-256", jaas + "scram.ScramLoginModule required " + account},
		{"sasl.mechanisms=SCRAM-SHA-512", "sasl.username=" + kafkaserver.User, "sasl.password=${env:PASSWORD}"},
		{"sasl.mechanism=OAUTHBEARER", endpoint, oauthModule + `clientId="shop" clientSecret="s3cr3t" scope="kafka" extension_pool="p1";`},
		{"sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url=file://" + filepath.ToSlash(write(t, t.TempDir(), "token", unsignedJWT()+"\r\n"))},
	} {
		expect.OK(t, sendThrough(t, u.Host, append(lines, saslSSL, "ssl.ca.location="+filepath.ToSlash(u.Query().Get("tls_ca")))...))
	}
}
