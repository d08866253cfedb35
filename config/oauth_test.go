package config_test

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/expect"
)

// echoServer is an OAuth server, not yet started, whose token is the id, the secret and the scope that it got.
func echoServer(t *testing.T) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, password, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": id + " " + password + " " + r.FormValue("scope")})
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func token(t *testing.T, server *httptest.Server, lines ...string) (string, error) {
	lines = append(lines, saslSSL, "sasl.mechanism=OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url="+server.URL)
	p, err := load(t, group("producer", lines...)).Producer("")
	if err != nil {
		return "", err
	}
	return p.Kafka.SASL.Token(expect.Context(t))
}

func TestTheOAuthSecretIsEncodedOnlyOnRequest(t *testing.T) {
	server := echoServer(t)
	server.Start()
	for line, want := range map[string]string{
		"client.id=a": "shop@eu a+b/c= api://k",
		"sasl.oauthbearer.header.urlencode=false":               "shop@eu a+b/c= api://k",
		"sasl.oauthbearer.header.urlencode=true":                "shop%40eu a%2Bb%2Fc%3D api%3A//k",
		"sasl.oauthbearer.client.credentials.client.secret=own": "shop@eu own api://k",
	} {
		got := expect.Must(token(t, server, line, oauthModule+`clientId="shop@eu" clientSecret=" a+b/c=" scope="api%3A//k";`))(t)
		expect.Equal(t, got, want)
	}
}

func TestTheOAuthServerHasItsOwnStores(t *testing.T) {
	files := expect.Must(certs.Write(t.TempDir()))(t)
	ca, both := filepath.ToSlash(files.CA), filepath.ToSlash(files.Client.Both)
	start := func(clients tls.ClientAuthType) *httptest.Server {
		server := echoServer(t)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{expect.Must(tls.LoadX509KeyPair(files.Server.Cert, files.Server.Key))(t)}, ClientAuth: clients}
		server.StartTLS()
		return server
	}
	open, mutual := start(tls.NoClientCert), start(tls.RequireAnyClientCert)
	const login = oauthModule + `clientId=shop clientSecret=s3cr3t `
	trusting := login + `ssl.truststore.type=PEM ssl.truststore.location="` + ca + `" `

	expect.Must(token(t, open, trusting+";"))(t)
	expect.Must(token(t, open, login+";", "https.ca.location="+ca))(t)
	expect.Must(token(t, mutual, trusting+`ssl.keystore.location="`+both+`";`))(t)
	_, err := token(t, open, login+`ssl.endpoint.identification.algorithm="";`, "ssl.truststore.location="+ca, "enable.ssl.certificate.verification=false")
	expect.Says(t, err, "failed to verify certificate")
	_, err = token(t, open, login+`ssl.truststore.location=none.jks ssl.truststore.password=s3cr3t;`)
	wantMistakes(t, err, "1 sasl.jaas.config: ssl.truststore.location: there is no file")
}
