package kafka_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/testbed"
)

const goodAccount = kafkaserver.User + ":" + kafkaserver.Password + "@"

func loginURL(t *testing.T, mechanism, account string) string {
	return strings.Replace(expect.Env(t, testbed.KafkaLoginEnv), "://", "://"+account, 1) + "&sasl=" + mechanism
}

// token makes the unsigned JWT that Kafka's default validator takes.
func token(validFor time.Duration) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	now := time.Now()
	return encode(`{"alg":"none"}`) + "." +
		encode(fmt.Sprintf(`{"sub":"orders","iat":%d,"exp":%d}`, now.Add(-time.Hour).Unix(), now.Add(validFor).Unix())) + "."
}

func roundTrip(t *testing.T, url string) {
	b := testbed.Open(t, url)
	topic, values := testbed.Topic(t, b, 1), []string{strings.Repeat("order ", 500), "b"}
	testbed.PutValues(t, b, topic, 0, values...)
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), values)
}

func TestEachMechanismLogsIn(t *testing.T) {
	for _, mechanism := range []string{"plain", "scram-sha-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) { roundTrip(t, loginURL(t, mechanism, goodAccount)) })
	}
	t.Run("account from the environment", func(t *testing.T) {
		t.Setenv("WAYBILL_USER", kafkaserver.User)
		t.Setenv("WAYBILL_PASSWORD", kafkaserver.Password)
		roundTrip(t, loginURL(t, "plain", ""))
	})
	t.Run("token from the environment", func(t *testing.T) {
		t.Setenv("WAYBILL_TOKEN", token(time.Hour))
		roundTrip(t, loginURL(t, "oauthbearer", ""))
	})
	t.Run("token from a file", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "token")
		expect.OK(t, os.WriteFile(file, []byte("\ufeff"+token(time.Hour)+"\r\n"), 0o600))
		roundTrip(t, loginURL(t, "oauthbearer", "")+"&token_file="+file)
	})
}

func TestBadCredentialsFailAtOpen(t *testing.T) {
	t.Parallel()
	mutual := expect.Env(t, testbed.KafkaMutualEnv)
	without := func(settings string) string {
		return regexp.MustCompile(`(`+settings+`)=[^&]*`).ReplaceAllString(mutual, "")
	}
	for name, url := range map[string]string{
		"plain":                 loginURL(t, "plain", "orders:wrong-secret@"),
		"scram":                 loginURL(t, "scram-sha-256", "orders:wrong-secret@"),
		"expired token":         loginURL(t, "oauthbearer", "") + "&token=" + token(-time.Minute),
		"unknown authority":     without("tls_ca"),
		"wrong server name":     mutual + "&tls_server_name=other.invalid",
		"no client certificate": without("tls_cert|tls_key"),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := broker.Open(expect.Context(t), url)
			if name == "no client certificate" {
				// TLS 1.3 refuses after the handshake, and the reset can overtake the alert.
				expect.Says(t, err, "connect to")
			} else {
				expect.Is(t, err, broker.ErrAuth)
			}
			if strings.Contains(err.Error(), "wrong-secret") {
				t.Fatal("the error shows the password:", err)
			}
		})
	}
}

func TestAMissingRightIsAnErrorNotAnEmptyTopic(t *testing.T) {
	t.Parallel()
	ctx, open := expect.Context(t), expect.Env(t, testbed.KafkaEnv)
	root, user := testbed.Open(t, open), testbed.Open(t, loginURL(t, "plain", goodAccount))
	admin := kadm.NewClient(testbed.KafkaClient(t, open))
	// Once a resource has any rule, whatever no rule allows is denied.
	allowOnly := func(rule *kadm.ACLBuilder, who string) {
		rule.ResourcePatternType(kadm.ACLPatternLiteral).Allow(who).Operations(kadm.OpDescribe)
		expect.OK(t, expect.Must(admin.CreateACLs(ctx, rule))(t)[0].Err)
	}
	hidden, unreadable, free, group := testbed.Topic(t, root, 1), testbed.Topic(t, root, 1), testbed.Topic(t, root, 1), testbed.Name()
	testbed.PutValues(t, root, unreadable, 0, "a")
	allowOnly(kadm.NewACLs().Groups(group), "User:orders")
	allowOnly(kadm.NewACLs().Topics(unreadable), "User:orders")
	allowOnly(kadm.NewACLs().Topics(hidden), "User:other")
	expect.Eventually(t, "the rules apply", func() bool { _, err := user.Bounds(ctx, hidden); return err != nil })

	for _, cfg := range []consumer.Config{
		{Topics: []string{hidden}},
		{Topics: []string{unreadable}},
		{Topics: []string{unreadable}, Group: testbed.Name()},
		{Topics: []string{free}, Group: group},
	} {
		c, err := consumer.Open(ctx, user, cfg)
		if err == nil {
			_, err = testbed.Closing(t, c).Poll(ctx)
		}
		expect.Is(t, err, broker.ErrAuth)
	}
	s := expect.Must(sender.New(user, sender.Config{Topic: unreadable}))(t)
	_, err := s.Send(ctx, sender.Message{Value: []byte("b")})
	expect.Is(t, err, broker.ErrAuth)
	expect.Equal(t, broker.OutcomeOf(err), broker.NotStored)
}
