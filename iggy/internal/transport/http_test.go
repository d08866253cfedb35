package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/internal/wait"
)

// A proxiedServer server keeps its connections through a restart, which only voids the tokens.
type proxiedServer struct {
	restarts, served atomic.Int32
	nextError        atomic.Int32 // an error code for the next request
}

func (p *proxiedServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	token := fmt.Sprint("token-", p.restarts.Load())
	switch {
	case strings.HasSuffix(r.URL.Path, "/login"):
		fmt.Fprintf(w, `{"access_token":{"token":%q}}`, token)
	case r.Header.Get("Authorization") != "Bearer "+token:
		w.WriteHeader(http.StatusUnauthorized)
	case p.nextError.Load() != 0:
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, `{"id":%d}`, p.nextError.Swap(0))
	default:
		p.served.Add(1)
		w.WriteHeader(http.StatusCreated)
	}
}

func dialProxied(ctx context.Context, t *testing.T) (*proxiedServer, *httpConn) {
	t.Helper()
	p := new(proxiedServer)
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	c, err := dialHTTP(ctx, &Server{
		Address: server.Listener.Addr().String(), Stream: "shop", Token: "secret",
		Dial: new(net.Dialer).DialContext, Timeout: time.Minute,
	}, &sharedLogin{mu: wait.NewMutex()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.abort)
	return p, c
}

func TestAFlushFailsAfterARestartBehindAProxy(t *testing.T) {
	ctx, orders := t.Context(), broker.Partition{Topic: "orders"}
	server, c := dialProxied(ctx, t)
	send := func() {
		t.Helper()
		if _, err := c.Send(ctx, orders, []*broker.Message{{Value: []byte("a")}}); err != nil {
			t.Fatal(err)
		}
	}
	send()
	server.restarts.Add(1)
	if err := c.Flush(ctx, orders, false); !errors.Is(err, broker.ErrUnavailable) {
		t.Fatalf("the flush of a lost message returned %v", err)
	}
	if err := c.logIn(ctx); err != nil {
		t.Fatal(err)
	}
	send()
	if err := c.Flush(ctx, orders, false); err != nil {
		t.Fatal(err)
	}
}

func TestANameCannotClimbOutOfItsPath(t *testing.T) {
	ctx := t.Context()
	server, c := dialProxied(ctx, t)
	for _, name := range []string{".", "..", "../other", "a/../.."} {
		_, err := c.Topic(ctx, name)
		for _, err := range []error{err, c.DeleteOffset(ctx, Consumer{Name: name}, broker.Partition{Topic: "orders"})} {
			if !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%q: got %v, want a refusal", name, err)
			}
		}
	}
	if n := server.served.Load(); n != 0 {
		t.Errorf("%d requests reached the server", n)
	}
	if err := c.DeleteOffset(ctx, Consumer{Name: "a..b/.c"}, broker.Partition{Topic: "v1..."}); err != nil {
		t.Error(err)
	}
}

func TestOnlyASendThatWasNotAcceptedIsRepeated(t *testing.T) {
	const notCommitted = 57 // which may yet be
	for code, want := range map[int32]broker.Outcome{codeNotAccepted: broker.Stored, notCommitted: broker.Unknown} {
		server, c := dialProxied(t.Context(), t)
		server.nextError.Store(code)
		_, err := c.Send(t.Context(), broker.Partition{Topic: "orders"}, []*broker.Message{{Value: []byte("a")}})
		if got := broker.OutcomeOf(err); got != want {
			t.Errorf("after error %d the message is %v: %v", code, got, err)
		}
	}
}
