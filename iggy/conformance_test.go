package iggy_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/broker/brokertest"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onEachServer runs test for each server and transport, with the variable that holds its URL.
func onEachServer(t *testing.T, test func(t *testing.T, env string)) {
	t.Parallel()
	for name, env := range map[string]string{"TCP": iggyserver.Env, "HTTP": iggyserver.HTTPEnv, "Next": iggyserver.NextEnv} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, env)
		})
	}
}

// editURL returns a URL with another login, if it has one, and with further settings as names and values.
func editURL(t *testing.T, raw string, login *url.Userinfo, settings ...string) string {
	u := expect.Must(broker.ParseURL(raw))(t)
	query := u.Query()
	for ; len(settings) > 0; settings = settings[2:] {
		query.Set(settings[0], settings[1])
	}
	u.RawQuery = query.Encode()
	if login != nil || query.Has("token") {
		u.User = login
	}
	return u.String()
}

// harness reaches the broker at url, whose server the admin has.
func harness(url string, admin *admin) brokertest.Harness {
	return brokertest.Harness{
		DeleteTopic: func(t *testing.T, topic string) { admin.in(t).do("DELETE", admin.topic(topic), nil, nil) },
		Open:        func(t *testing.T) broker.Broker { return testbed.Open(t, url) },
		OpenLossy: func(t *testing.T) (broker.Broker, func([]byte)) {
			if iggyserver.ConfigOf(t, url).TLS != nil {
				t.Skip("SKIPPED: a reply can't be picked out inside TLS; the run without TLS loses one")
			}
			b, network := iggyserver.Faulty(t, url)
			return b, func(value []byte) {
				network.LoseReplyTo(onTheWire(t, url, value))
				t.Cleanup(func() { expect.Equal(t, network.Lost(), 1) })
			}
		},
	}
}

// A commitRecorder broker knows what it has committed from outside.
type commitRecorder struct {
	*iggy.Broker
	commits *sync.Map // of groups to offsets
}

func (b commitRecorder) Commit(ctx context.Context, group string, offsets broker.Offsets) error {
	b.commits.Store(group, offsets)
	return b.Broker.Commit(ctx, group, offsets)
}

// withSmallSegments adds the hook that deletes messages. Iggy keeps what lies
// past a stored offset, so that sets the groups to 0, and afterwards puts them back.
func withSmallSegments(t *testing.T, url string, admin *admin) brokertest.Harness {
	h, commits := harness(url, admin), new(sync.Map)
	testbed.Topic(t, testbed.Open(t, url), 1) // for the stream
	h.Open = func(t *testing.T) broker.Broker { return commitRecorder{openIggy(t, url), commits} }
	h.CreateTopic = func(t *testing.T, topic broker.Topic) { admin.in(t).createSegmented(topic) }
	h.DeleteMessages = func(t *testing.T, p broker.Partition) {
		b, ctx := testbed.Open(t, url), expect.Context(t)
		for group, offsets := range commits.Range {
			if next, ok := offsets.(broker.Offsets)[p]; ok {
				expect.OK(t, b.Commit(ctx, group.(string), broker.Offsets{p: 0}))
				defer func() { expect.OK(t, b.Commit(ctx, group.(string), broker.Offsets{p: next})) }()
			}
		}
		for range 2 { // to close the segment
			testbed.PutValues(t, b, p.Topic, p.ID, large(0)+large(0))
		}
		admin.in(t).deleteSegments(b, p, expect.Must(b.Bounds(ctx, p.Topic))(t)[p].End)
	}
	return h
}

func TestConformance(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) { brokertest.Run(t, harness(expect.Env(t, env), adminFor(t, env))) })
}

func TestConformanceWithConsumerIDsOverTCP(t *testing.T) {
	t.Parallel()
	url := editURL(t, expect.Env(t, iggyserver.Env), nil, "groups", "single", "durability", "fsync")
	brokertest.Run(t, harness(url, adminFor(t, iggyserver.Env)))
}

// behindTLSProxy is the only way to HTTPS on Iggy 0.8.0. Like nginx, the proxy ends a connection now and then.
func behindTLSProxy(t *testing.T, server *iggyserver.Server) string {
	var requests atomic.Int64
	proxy, upstream := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.HTTP}), new(http.Transport)
	proxy.Transport, proxy.ErrorLog = upstream, log.New(io.Discard, "", 0)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%23 == 0 {
			w.Header().Set("Connection", "close")
		}
		proxy.ServeHTTP(w, r)
	}))
	pair := expect.Must(tls.LoadX509KeyPair(server.Certs.Server.Cert, server.Certs.Server.Key))(t)
	front.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	front.StartTLS()
	t.Cleanup(upstream.CloseIdleConnections)
	t.Cleanup(front.Close)
	return editURL(t, strings.Replace(server.HTTPURL(), server.HTTP, front.Listener.Addr().String(), 1), nil, "tls_ca", server.Certs.CA)
}

// These servers are the test's own, so they also have the small segments that deleting messages takes.
func TestConformanceWithATokenOverTLS(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		server, url := iggyserver.Own(t, env, iggyserver.Options{
			SecureTCP: env == iggyserver.Env, SecureHTTP: env == iggyserver.NextEnv, Env: smallSegments(env),
		})
		if env == iggyserver.HTTPEnv {
			url = behindTLSProxy(t, server)
		}
		var made struct{ Token string }
		admin := adminOf(t, server.HTTPURL())
		admin.do("POST", "/personal-access-tokens", object{"name": "suite", "expiry": 0}, &made)
		brokertest.Run(t, withSmallSegments(t, editURL(t, url, nil, "token", made.Token), admin))
	})
}

func TestConformanceOnSeveralShards(t *testing.T) {
	t.Parallel()
	server, url := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{Env: []string{"IGGY_SYSTEM_SHARDING_CPU_ALLOCATION=all"}})
	brokertest.Run(t, harness(url, adminOf(t, server.HTTPURL())))
}
