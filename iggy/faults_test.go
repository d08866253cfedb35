package iggy_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const deadline = 200 * time.Millisecond

func TestASilentServerCostsOneDeadline(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, network := iggyserver.Faulty(t, expect.Env(t, env))
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, "a")
		member := subscribe(t, b, inGroup(topic))
		member.expect("a")

		network.Withhold()
		sent := make(chan error, 1)
		b.Produce(&broker.Message{Topic: topic, Value: []byte("b")}, broker.Route{}, func(err error) { sent <- err })
		for name, call := range map[string]func(context.Context) error{
			"Bounds":    func(ctx context.Context) error { _, err := b.Bounds(ctx, topic); return err },
			"Committed": func(ctx context.Context) error { _, err := b.Committed(ctx, "g", topic); return err },
			"Commit":    func(ctx context.Context) error { return b.Commit(ctx, "g", broker.Offsets{{Topic: topic}: 1}) },
			"Subscribe": func(ctx context.Context) error { _, err := b.Subscribe(ctx, inGroup(topic)); return err },
			"Fetch":     func(ctx context.Context) error { _, err := member.Fetch(ctx, time.Minute); return err },
			"Reader.Commit": func(ctx context.Context) error {
				return member.Commit(ctx, map[*broker.Lease]int64{member.leases[0]: 1})
			},
		} {
			t.Log(name)
			expect.KeepsDeadline(t, deadline, func(ctx context.Context) { expect.Is(t, call(ctx), context.DeadlineExceeded) })
		}
		expect.Equal(t, len(member.live()), 1) // a caller's deadline costs no place in the group
		// Leaving the group and logging out each get a quarter of a second more. The request timeout is 30 s.
		expect.Sooner(t, deadline+time.Second, func() { expect.Says(t, b.Close(expect.Within(t, deadline)), "1 messages unconfirmed") })
		expect.Is(t, expect.Receive(t, sent), broker.ErrClosed)
	})
}

func TestASilentConnectionIsGivenUp(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		url := expect.Env(t, env)
		if env == iggyserver.NextEnv {
			t.Skip("SKIPPED: HTTP is covered on 0.8, whose login is quick enough for a short time-out")
		}
		steady := testbed.Open(t, url)
		topic := testbed.Topic(t, steady, 1)
		b, network := iggyserver.Faulty(t, editURL(t, url, nil, "request_timeout", "3s"))
		member := subscribe(t, b, inGroup(topic))
		network.Withhold()
		expect.Eventually(t, "an outage", func() bool {
			_, err := member.Fetch(t.Context(), deadline)
			return errors.Is(err, broker.ErrUnavailable)
		})
		_, err := member.Fetch(t.Context(), 0)
		expect.Is(t, err, broker.ErrUnavailable) // not an empty result, while the next try hangs
		network.Heal()
		testbed.PutValues(t, steady, topic, 0, "a")
		member.expect("a")
	})
}

// flushMarkers are what only a flush request contains.
var flushMarkers = map[string]string{iggyserver.Env: "\x00\x00\x00\x66\x00\x00\x00\x02", iggyserver.HTTPEnv: "/messages/flush/"}

func TestALostFlushIsUnknown(t *testing.T) {
	t.Parallel()
	for env, flush := range flushMarkers {
		b, network := iggyserver.Faulty(t, expect.Env(t, env))
		m := &broker.Message{Topic: testbed.Topic(t, b, 1), Value: []byte("a")}
		network.LoseReplyTo([]byte(flush))
		err := send(t, b, m)
		expect.Is(t, err, broker.ErrOutcomeUnknown)
		expect.Says(t, err, "not flushed")
	}
}

func TestSendsWaitOutAnOutage(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		var failedDials, healAt atomic.Int64
		cfg, network := iggyserver.ConfigOf(t, expect.Env(t, env)), testbed.Network(t)
		cfg.Dial = func(ctx context.Context, kind, address string) (net.Conn, error) {
			conn, err := network.Dial(ctx, kind, address)
			if err != nil && failedDials.Add(1) == healAt.Load() {
				network.Heal()
			}
			return conn, err
		}
		b := testbed.Closing(t, expect.Must(iggy.Open(expect.Context(t), cfg))(t))
		topic := testbed.Topic(t, b, 1)
		testbed.PutValues(t, b, topic, 0, "a")
		network.Down()
		expect.Eventually(t, "the pool runs out of dead connections", func() bool {
			_, err := b.Bounds(expect.Context(t), topic)
			expect.Is(t, err, broker.ErrUnavailable)
			return failedDials.Load() > 0
		})
		healAt.Store(failedDials.Load() + 2) // so the send fails twice first
		testbed.PutValues(t, b, topic, 0, "b", "c")
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"a", "b", "c"})
	})
}

func TestWrongCredentialsAndMissingRights(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		root, ctx := expect.Env(t, env), expect.Context(t)
		for _, wrong := range []string{editURL(t, root, url.UserPassword(iggyserver.User, "wrong-secret")), editURL(t, root, nil, "token", "wrong-secret")} {
			_, err := broker.Open(ctx, wrong)
			expect.Is(t, err, broker.ErrAuth)
			if strings.Contains(err.Error(), "wrong-secret") {
				t.Fatal("the secret is in", err)
			}
		}

		topic, user := testbed.Topic(t, testbed.Open(t, root), 1), testbed.Name()
		adminFor(t, env).do("POST", "/users", object{"username": user, "password": "no-rights", "status": "active"}, nil)
		b := testbed.Open(t, editURL(t, root, url.UserPassword(user, "no-rights")))
		err := send(t, b, &broker.Message{Topic: topic, Value: []byte("a")})
		expect.Is(t, err, broker.ErrAuth)
		expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
		_, err = b.Bounds(ctx, topic)
		expect.Is(t, err, broker.ErrAuth)
		for _, sub := range []broker.Subscription{withoutGroup(topic), inGroup(topic)} {
			_, err = b.Subscribe(ctx, sub)
			expect.Is(t, err, broker.ErrAuth)
		}
	})
}

func TestAnUntrustedCertificateIsRefused(t *testing.T) {
	t.Parallel()
	server, _ := iggyserver.Own(t, iggyserver.Env, iggyserver.Options{SecureTCP: true})
	for _, url := range []string{server.URL(), behindTLSProxy(t, server)} {
		cfg := iggyserver.ConfigOf(t, url)
		cfg.TLS.RootCAs = nil
		_, err := iggy.Open(expect.Context(t), cfg)
		expect.Is(t, err, broker.ErrAuth)
	}
}

func TestAnExpiredTokenIsRenewed(t *testing.T) {
	t.Parallel()
	_, url := iggyserver.Own(t, iggyserver.HTTPEnv, iggyserver.Options{
		Env: []string{"IGGY_HTTP_JWT_ACCESS_TOKEN_EXPIRY=2 s", "IGGY_HTTP_JWT_CLOCK_SKEW=0 s"},
	})
	b := testbed.Open(t, url)
	topic := testbed.Topic(t, b, 1)
	admin := adminOf(t, url) // its token is newer than the Broker's
	expect.Eventually(t, "the tokens expire", func() bool {
		status, _ := admin.request("GET", admin.topic(topic), nil)
		return status == http.StatusUnauthorized
	})
	testbed.PutValues(t, b, topic, 0, "a")
	expect.Equal(t, len(testbed.ReadAll(t, b, topic)), 1)
}

func TestALoginWithoutAnAnswerNamesTheLikelyCause(t *testing.T) {
	t.Parallel()
	silent := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	expect.KeepsDeadline(t, time.Second, func(ctx context.Context) {
		_, err := broker.Open(ctx, "iggy://u:p@"+silent.Addr().String()+"/s")
		expect.Is(t, err, context.DeadlineExceeded)
		expect.Says(t, err, "iggy+http://")
	})
}

func TestTCPOnTheNextLineNamesHTTP(t *testing.T) {
	t.Parallel()
	server, _ := iggyserver.Own(t, iggyserver.NextEnv, iggyserver.Options{})
	_, err := broker.Open(expect.Context(t), editURL(t, server.URL(), nil, "request_timeout", "2s"))
	expect.Says(t, err, "iggy+http://")
}

// On Iggy 0.8, a send by key to such a topic would stop the server.
func TestATopicWithoutPartitionsIsRefused(t *testing.T) {
	t.Parallel()
	b, admin, topic := testbed.Open(t, expect.Env(t, iggyserver.Env)), adminFor(t, iggyserver.Env), testbed.Name()
	testbed.Topic(t, b, 1) // for the stream
	admin.do("POST", admin.stream+"/topics", object{
		"name": topic, "partitions_count": 0, "compression_algorithm": "none", "message_expiry": 0, "max_topic_size": 0,
	}, nil)
	expect.Is(t, send(t, b, &broker.Message{Topic: topic, Key: []byte("k"), Value: []byte("v")}), broker.ErrUnknownPartition)
}

func TestTheLargestMessagePassesAndALargerOneIsRefused(t *testing.T) {
	onEachServer(t, func(t *testing.T, env string) {
		b, largest := testbed.Open(t, expect.Env(t, env)), 1_499_800
		if env == iggyserver.Env {
			largest = 63_999_800
		}
		topic := testbed.Topic(t, b, 1)
		expect.Is(t, send(t, b, &broker.Message{Topic: topic, Value: make([]byte, largest+200)}), broker.ErrTooLarge)
		expect.OK(t, send(t, b, &broker.Message{Topic: topic, Value: make([]byte, largest)}))
		expect.Equal(t, len(testbed.ReadAll(t, b, topic)[0].Value), largest)
	})
}
