package registryserver

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/waybill-go/waybill/test/expect"
)

// A Front is a proxy before a registry, which a test can break.
type Front struct {
	URL string
	// Requests counts all that have come, and Failed those that met a fault.
	Requests, Failed atomic.Int64

	fault atomic.Pointer[http.HandlerFunc]
}

// NewFront starts a Front that ends with the test.
func NewFront(t testing.TB, registry string) *Front {
	f, target, transport := new(Front), expect.Must(url.Parse(registry))(t), new(http.Transport)
	proxy := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Requests.Add(1)
		if fault := f.fault.Load(); fault != nil {
			f.Failed.Add(1)
			(*fault)(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	f.URL = server.URL
	return f
}

// Break has fault answer every request, until Heal.
func (f *Front) Break(fault http.HandlerFunc) { f.fault.Store(&fault) }

// Heal lets requests through again.
func (f *Front) Heal() { f.fault.Store(nil) }

// Drop is a fault that closes the connection.
func Drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// Hang is a fault that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Answer returns a fault that answers so.
func Answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}
