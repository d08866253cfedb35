package connect_test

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
	"github.com/waybill-go/waybill/internal/testbed"
)

func TestACertificateWithOnlyACommonNameIsRefusedWithTheCure(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	testbed.OK(t, err)
	cert := &x509.Certificate{Subject: pkix.Name{CommonName: "localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der := testbed.Must(x509.CreateCertificate(rand.Reader, cert, cert, public, private))(t)
	ca := filepath.Join(t.TempDir(), "ca.pem")
	testbed.OK(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))

	server := httptest.NewUnstartedServer(nil) // no client gets past the handshake
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	address, trust := server.Listener.Addr().String(), "?tls_ca="+url.QueryEscape(ca)
	for _, to := range []string{"kafka://" + address, "kafkago://" + address, "iggy://a:b@" + address + "/s", "iggy+http://a:b@" + address + "/s"} {
		for query, cure := range map[string]string{trust: "subjectAltName=IP:127.0.0.1", trust + "&tls_server_name=localhost": "subjectAltName=DNS:localhost"} {
			_, err := broker.Open(testbed.Context(t), to+query)
			testbed.Is(t, err, broker.ErrAuth)
			testbed.Says(t, err, `only the Common Name "localhost"`)
			testbed.Says(t, err, cure)
		}
	}
}
