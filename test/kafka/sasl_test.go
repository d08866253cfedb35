package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

// An ownMechanism is SCRAM in the shape of Kerberos: it is told the server's address, its
// session ends with a last message, and it has a Close method.
type ownMechanism struct {
	Password string
	host     atomic.Value
	closed   atomic.Bool
}

func (*ownMechanism) Name() string { return "SCRAM-SHA-256" }
func (m *ownMechanism) Close()     { m.closed.Store(true) }

// LogValue is as careless as an application's own type may be.
func (m *ownMechanism) LogValue() slog.Value { return slog.StringValue(m.Password) }

func (m *ownMechanism) Authenticate(ctx context.Context, host string) (sasl.Session, []byte, error) {
	m.host.Store(host)
	session, first, err := scram.Auth{User: kafkaserver.User, Pass: m.Password}.AsSha256Mechanism().Authenticate(ctx, host)
	return earlyEnd{session}, first, err
}

// An earlyEnd is done with its proof, which the server must still get.
type earlyEnd struct{ session sasl.Session }

func (s earlyEnd) Challenge(challenge []byte) (bool, []byte, error) {
	_, proof, err := s.session.Challenge(challenge)
	return true, proof, err
}

func TestACustomMechanismLogsIn(t *testing.T) {
	for name, server := range map[string]func(*testing.T) string{
		"Kafka": func(t *testing.T) string { return expect.Env(t, testbed.KafkaLoginEnv) },
		"kfake": func(t *testing.T) string {
			_, url := fake(t, kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", kafkaserver.User, kafkaserver.Password))
			return url
		},
	} {
		t.Run(name, func(t *testing.T) {
			kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
				url, mechanism := onBackend(server(t)), &ownMechanism{Password: kafkaserver.Password}
				cfg := kafkagotest.Config(t, url).Config
				cfg.SASL.Custom = mechanism
				b := expect.Must(kafkagotest.OpenEither(t, url, cfg))(t)
				expect.Equal(t, mechanism.host.Load(), any(cfg.Brokers[0]))
				topic := testbed.Topic(t, b, 1)
				testbed.PutValues(t, b, topic, 0, "a")
				expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"a"})
				expect.OK(t, b.Close(expect.Context(t)))
				expect.Equal(t, mechanism.closed.Load(), false)
			})
		})
	}
}

func TestACustomMechanismWithAWrongPasswordFailsAtOpen(t *testing.T) {
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		url := onBackend(expect.Env(t, testbed.KafkaLoginEnv))
		cfg := kafkagotest.Config(t, url).Config
		cfg.SASL.Custom = &ownMechanism{Password: "hunter2"}
		_, err := kafkagotest.OpenEither(t, url, cfg)
		expect.Is(t, err, broker.ErrAuth)
	})
}

func TestACustomMechanismIsCheckedAsTheBuiltInOnesAre(t *testing.T) {
	errDialed := errors.New("the settings passed")
	custom := plain.Auth{User: "orders", Pass: "hunter2"}.AsMechanism()
	for want, login := range map[string]kafka.SASL{
		"its own credentials": {Custom: custom, User: "orders"},
		"unencrypted":         {Custom: custom},
		errDialed.Error():     {Custom: custom, AllowCleartext: true},
	} {
		for _, scheme := range []string{"kafka:", "kafkago:"} {
			_, err := kafkagotest.OpenEither(t, scheme, kafka.Config{
				Brokers: []string{"kafka.invalid"}, SASL: login,
				Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errDialed },
			})
			expect.Says(t, err, want)
		}
	}
}

func TestAPrintedConfigHidesItsMechanismAndOptions(t *testing.T) {
	cfg := kafka.Config{SASL: kafka.SASL{Custom: &ownMechanism{Password: "hunter2"}}, ClientOptions: []kgo.Opt{kgo.AlwaysRetryEOF()}}
	for _, value := range []any{cfg, &cfg, kafkago.Config{Config: cfg}} {
		var out strings.Builder
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", value)
		for _, text := range []string{out.String(), fmt.Sprintf("%#v", value), fmt.Sprintf("%+v", value)} {
			if strings.Contains(text, "hunter2") || strings.Count(text, "(hidden)") != 2 {
				t.Errorf("printed as %s", text)
			}
		}
	}
}
