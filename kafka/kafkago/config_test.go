package kafkago_test

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/certs"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

func roundTrip(t *testing.T, b broker.Broker) {
	t.Helper()
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"a"})
}

// A setting that package kafka gains must not be ignored here.
func TestEverySettingIsHonouredOrRefused(t *testing.T) {
	const known = " Brokers ClientID TLS SASL Dial DialTimeout RequestTimeout RetryBackoff Acks DisableIdempotence Retries Compression " +
		"Linger MaxMessageBytes DeliveryTimeout Assignor SessionTimeout HeartbeatInterval InstanceID RefreshInterval " +
		"FetchMinBytes FetchMaxBytes FetchPartitionBytes Rack Logger ClientOptions GroupProtocol "
	for field := range reflect.TypeFor[kafka.Config]().Fields() {
		if !strings.Contains(known, " "+field.Name+" ") {
			t.Errorf("honour or refuse kafka.Config.%s, and list it here", field.Name)
		}
	}
	url := kafkagotest.URL(testbed.Embedded(t).URL())
	for _, setting := range []string{"assignor=cooperative-sticky", "assignor=sticky", "linger=5ms", "retries=1", "instance_id=a", "rack=a", "group_protocol=consumer"} {
		_, err := broker.Open(expect.Context(t), url+"?"+setting)
		expect.Is(t, err, errors.ErrUnsupported)
	}
	withOptions := kafkagotest.Config(t, url)
	withOptions.ClientOptions = []kgo.Opt{kgo.AlwaysRetryEOF()}
	_, err := kafkago.Open(expect.Context(t), withOptions)
	expect.Is(t, err, errors.ErrUnsupported)
	roundTrip(t, testbed.Open(t, url+"?retries=0&disable_idempotence=true&retry_backoff=30ms&fetch_max_bytes=1&heartbeat_interval=1s"))
}

type resolver struct{ calls *atomic.Int32 }

func (r resolver) LookupHost(context.Context, string) ([]string, error) {
	r.calls.Add(1)
	return []string{"127.0.0.1"}, nil
}

func (r resolver) LookupBrokerIPAddr(context.Context, segmentio.Broker) ([]net.IPAddr, error) {
	r.calls.Add(1)
	return []net.IPAddr{{IP: net.IPv4(127, 0, 0, 1)}}, nil
}

// secured starts a server that wants a client certificate, and PLAIN with a login that lasts a second.
func secured(t *testing.T) kafkago.Config {
	files := expect.Must(certs.Write(t.TempDir()))(t)
	settings := fmt.Sprintf("?tls_ca=%s&tls_cert=%s", files.CA, files.Client.Both)
	_, url := fake(t, kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "orders", "secret"),
		kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "1000"}),
		kfake.TLS(&tls.Config{
			Certificates: []tls.Certificate{expect.Must(tls.LoadX509KeyPair(files.Server.Cert, files.Server.Key))(t)},
			ClientAuth:   tls.RequireAnyClientCert,
		}))
	return kafkagotest.Config(t, url+settings)
}

func TestAnApplicationsDialerOrTransportIsUsed(t *testing.T) {
	t.Parallel()
	server, account := secured(t), plain.Mechanism{Username: "orders", Password: "secret"}
	var dials, lookups atomic.Int32
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	for _, cfg := range []kafkago.Config{
		{Dialer: &segmentio.Dialer{DialFunc: dial, Resolver: resolver{&lookups}, TLS: server.TLS, SASLMechanism: account}},
		{Transport: &segmentio.Transport{Dial: dial, Resolver: resolver{&lookups}, TLS: server.TLS, SASL: account}},
	} {
		cfg.Brokers = server.Brokers
		roundTrip(t, testbed.Closing(t, expect.Must(kafkago.Open(expect.Context(t), cfg))(t)))
		if dials.Swap(0) == 0 || lookups.Swap(0) == 0 {
			t.Fatal("the dial function or the resolver wasn't called")
		}
	}
}

func TestSendsOutlastALogin(t *testing.T) {
	t.Parallel()
	cfg := secured(t)
	cfg.SASL = kafka.SASL{Mechanism: kafka.Plain, User: "orders", Password: "secret"}
	b := testbed.Closing(t, expect.Must(kafkago.Open(expect.Context(t), cfg))(t))
	topic := testbed.Topic(t, b, 1)
	time.Sleep(1100 * time.Millisecond) // until the server has ended the first login
	testbed.PutValues(t, b, topic, 0, "a")
}

func TestContradictoryAndUnsafeSettingsAreRefused(t *testing.T) {
	noDial := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("dialled") }
	for want, cfg := range map[string]kafkago.Config{
		"not both":        {Dialer: &segmentio.Dialer{DialFunc: noDial}, Transport: &segmentio.Transport{}},
		"TransactionalID": {Dialer: &segmentio.Dialer{DialFunc: noDial, TransactionalID: "a"}},
		"TLS is set both": {Config: kafka.Config{TLS: new(tls.Config)}, Transport: &segmentio.Transport{Dial: noDial, TLS: new(tls.Config)}},
		"unencrypted":     {Transport: &segmentio.Transport{Dial: noDial, SASL: plain.Mechanism{Username: "a", Password: "hunter2"}}},
	} {
		cfg.Brokers = []string{"kafka.invalid"}
		_, err := kafkago.Open(expect.Context(t), cfg)
		expect.Says(t, err, want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Fatal("the error shows the password:", err)
		}
	}
}

// bearerURL logs in with an unsigned JWT, which Kafka's default validator takes.
func bearerURL(t *testing.T, expires time.Time) string {
	claims := fmt.Appendf(nil, `{"sub":"orders","iat":1,"exp":%d}`, expires.Unix())
	return loginURL(t, "oauthbearer", "") + "&token=eyJhbGciOiJub25lIn0." + base64.RawURLEncoding.EncodeToString(claims) + "."
}

func TestEachMechanismLogsIn(t *testing.T) {
	t.Parallel()
	roundTrip(t, open(t, loginURL(t, "plain", goodAccount)))
	roundTrip(t, open(t, loginURL(t, "scram-sha-256", goodAccount)))
	cfg := kafkagotest.Config(t, bearerURL(t, time.Now().Add(time.Hour)))
	cfg.SASL.Extensions = map[string]string{"logicalCluster": "east"}
	roundTrip(t, testbed.Closing(t, expect.Must(kafkago.Open(expect.Context(t), cfg))(t)))
}

func TestBadCredentialsFailAtOpen(t *testing.T) {
	t.Parallel()
	for _, url := range []string{
		loginURL(t, "plain", "orders:hunter2@"),
		loginURL(t, "scram-sha-512", "orders:hunter2@"),
		bearerURL(t, time.Now().Add(-time.Minute)),
		expect.Env(t, testbed.KafkaMutualEnv) + "&tls_server_name=other.invalid",
	} {
		_, err := broker.Open(expect.Context(t), kafkagotest.URL(url))
		expect.Is(t, err, broker.ErrAuth)
		if strings.Contains(err.Error(), "hunter2") {
			t.Fatal("the error shows the password:", err)
		}
	}
	withoutTLS, _, _ := strings.Cut(expect.Env(t, testbed.KafkaMutualEnv), "?")
	_, err := broker.Open(expect.Context(t), kafkagotest.URL(withoutTLS))
	expect.Says(t, err, "needs TLS")
}

func TestAMissingRightIsAnErrorNotAnEmptyTopic(t *testing.T) {
	t.Parallel()
	ctx, url := expect.Context(t), expect.Env(t, testbed.KafkaEnv)
	root, user := open(t, url), open(t, loginURL(t, "plain", goodAccount))
	locked, free, group := testbed.Topic(t, root, 1), testbed.Topic(t, root, 1), testbed.Name()
	// The user may only describe these: a resource with any rule denies what no rule allows.
	rules := kadm.NewACLs().Topics(locked).Groups(group).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:orders").Operations(kadm.OpDescribe)
	expect.Must(admin(t, url).CreateACLs(ctx, rules))(t)
	expect.Eventually(t, "the rules apply", func() bool {
		return send(t, user, &broker.Message{Topic: locked}) != nil && user.Commit(ctx, group, broker.Offsets{{Topic: free}: 0}) != nil
	})
	for _, w := range append(both(t, user, locked), watch(t, user, broker.Subscription{Topics: []string{free}, Group: group})) {
		expect.Is(t, w.failure(), broker.ErrAuth)
	}
	err := send(t, user, &broker.Message{Topic: locked})
	expect.Is(t, err, broker.ErrAuth)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
}
