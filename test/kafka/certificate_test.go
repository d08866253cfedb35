package kafka_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	_ "github.com/waybill-go/waybill/test/backends" // registers every URL scheme
	"github.com/waybill-go/waybill/test/expect"
)

func TestACertificateWithOnlyACommonNameIsRefusedWithAdvice(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	expect.OK(t, err)
	cert := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der := expect.Must(x509.CreateCertificate(rand.Reader, cert, cert, public, private))(t)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	expect.OK(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))

	server := httptest.NewUnstartedServer(nil) // no client gets past the handshake
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	address, trust := server.Listener.Addr().String(), "?tls_ca="+url.QueryEscape(ca)
	for _, to := range []string{"kafka://" + address, "kafkago://" + address, "iggy://a:b@" + address + "/s", "iggy+http://a:b@" + address + "/s"} {
		for query, advice := range map[string]string{trust: "subjectAltName=IP:127.0.0.1", trust + "&tls_server_name=localhost": "subjectAltName=DNS:localhost"} {
			_, err := broker.Open(expect.Context(t), to+query)
			expect.Is(t, err, broker.ErrAuth)
			expect.Says(t, err, `only the Common Name "localhost"`)
			expect.Says(t, err, advice)
		}
	}
}
