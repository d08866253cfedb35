package properties_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/expect"
)

func basic(password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+password))
}

func TestEachLoginReachesTheRegistry(t *testing.T) {
	r := newRegistry(t)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		id, password, _ := request.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s/%s/%s","expires_in":600}`, id, password, request.FormValue("scope"))
	}))
	defer issuer.Close()
	t.Setenv("WAYBILL_REGISTRY_PASSWORD", secret)
	const sasl, target = "security.protocol=SASL_PLAINTEXT partitioner=murmur2 ", " bearer.auth.logical.cluster=lsrc-1"
	for lines, want := range map[string]string{
		"": "",
		"schema.registry.url=" + strings.Replace(r.URL, "//", "//me:s3cr3t@", 1) + ",http://me:s3cr3t@" + r.Listener.Addr().String(): basic(secret),
		"basic.auth.credentials.source=USER_INFO basic.auth.user.info=me:${WAYBILL_REGISTRY_PASSWORD}:x":                             basic(secret + ":x"),
		"schema.registry.basic.auth.user.info=me:s3cr3t bearer.auth.credentials.source=STATIC_TOKEN":                                 basic(secret),
		"basic.auth.credentials.source=URL basic.auth.user.info=me:s3cr3t":                                                           "",
		sasl + "sasl.mechanism=PLAIN sasl.username=me sasl.password=s3cr3t basic.auth.credentials.source=SASL_INHERIT":               basic(secret),
		"request.header.Authorization=s3cr3t":                                   secret,
		"bearer.auth.token=s3cr3t bearer.auth.identity.pool.id=pool-1" + target: "Bearer s3cr3t lsrc-1 pool-1",
		"bearer.auth.credentials.source=OAUTHBEARER bearer.auth.client.id=me bearer.auth.client.secret=s3cr3t bearer.auth.scope=schemas " +
			"bearer.auth.issuer.endpoint.url=" + issuer.URL: "Bearer me/s3cr3t/schemas",
		sasl + "sasl.mechanism=OAUTHBEARER sasl.oauthbearer.client.id=me sasl.oauthbearer.client.secret=s3cr3t sasl.oauthbearer.extensions=identityPoolId=pool-2 " +
			"bearer.auth.credentials.source=SASL_OAUTHBEARER_INHERIT sasl.oauthbearer.token.endpoint.url=" + issuer.URL + target: "Bearer me/s3cr3t/ lsrc-1 pool-2",
	} {
		all := append([]string{r.line(), sendsProto}, strings.Fields(lines)...)
		decode(t, consumerOf(t, all...).Consumer.Registry, broker.Message{Value: encode(t, producer(t, all...).Sender.Encoder, order)})
		for _, h := range r.takeRequests() {
			if got := strings.TrimSpace(h.Get("Authorization") + " " + h.Get("Target-Sr-Cluster") + " " + h.Get("Confluent-Identity-Pool-Id")); got != want {
				t.Errorf("%s: got %q, want %q", lines, got, want)
			}
		}
	}
}

func TestOtherCredentialsGetAnotherClient(t *testing.T) {
	r := newRegistry(t)
	p := load(t, r.line(), sendsProto)
	for _, token := range []string{"first", "second"} {
		encode(t, expect.Must(p.Producer("", config.Override{Key: "bearer.auth.token", Value: token}))(t).Sender.Encoder, order)
		expect.Equal(t, r.takeRequests()[0].Get("Authorization"), "Bearer "+token)
	}
}

func TestTheRegistryHasItsOwnTLS(t *testing.T) {
	files := expect.Must(certs.Write(t.TempDir()))(t)
	r, clients := unstartedRegistry(t), x509.NewCertPool()
	clients.AppendCertsFromPEM(expect.Must(os.ReadFile(files.CA))(t))
	r.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.TLS = &tls.Config{
		Certificates: []tls.Certificate{expect.Must(tls.LoadX509KeyPair(files.Server.Cert, files.Server.Key))(t)},
		ClientCAs:    clients, ClientAuth: tls.RequireAndVerifyClientCert,
	}
	r.StartTLS()
	stores := func(prefix string) []string {
		return []string{
			r.line(), sendsProto, "security.protocol=SSL", "partitioner=murmur2",
			prefix + "ssl.ca.location=" + files.CA, prefix + "ssl.certificate.location=" + files.Client.Cert, prefix + "ssl.key.location=" + files.Client.Key,
		}
	}
	p := producer(t, stores("schema.registry.")...)
	encode(t, p.Sender.Encoder, order)
	expect.Equal(t, []bool{p.Kafka.TLS.RootCAs == nil, p.Kafka.TLS.Certificates == nil}, []bool{true, true})

	_, err := producer(t, stores("")...).Sender.Encoder.Encode(t.Context(), "orders", []byte(order))
	expect.Is(t, err, broker.ErrAuth)

	_, err = load(t, stores("schema.registry.")...).Producer("", config.Override{Key: "schema.registry.url", Value: "https://localhost:1"})
	wantMistake(t, err, "override schema.registry.ssl.key.location too")
}
