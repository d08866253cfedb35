package logins_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/awsenv"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/testbed"
)

const (
	role      = "arn:aws:iam::123456789012:role/orders"
	iamJAAS   = "sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required "
	oauthJAAS = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	handler   = ".callback.handler.class=software.amazon.msk.auth.iam."
)

// A fakeMSK takes any login but that of the key REFUSED. It checks no signature: package mskiam's tests do.
type fakeMSK struct {
	address string
	last    atomic.Value // the last login's mechanism and key
}

func startMSK(t *testing.T, sessionMillis int64) *fakeMSK {
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders")))(t)
	t.Cleanup(cluster.Close)
	msk := &fakeMSK{address: cluster.ListenAddrs()[0]}
	var mechanism string // control functions run one at a time, and a test's logins all have the same
	cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		mechanism = request.(*kmsg.SASLHandshakeRequest).Mechanism
		return request.ResponseKind(), nil, true
	})
	cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		reply.SessionLifetimeMillis = sessionMillis
		if mechanism == "AWS_MSK_IAM" {
			reply.SASLAuthBytes = []byte(`{"version":"2020_10_22","request-id":"1"}`)
		}
		key := accessKey(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		if key == "REFUSED" {
			reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		msk.last.Store(mechanism + " " + key)
		return reply, nil, true
	})
	return msk
}

// accessKey returns "" for a message that is neither mechanism's.
func accessKey(message []byte) string {
	var fields map[string]string
	if json.Unmarshal(message, &fields) != nil {
		_, token, _ := strings.Cut(strings.TrimRight(string(message), "\x01"), "Bearer ")
		signed, _ := base64.RawURLEncoding.DecodeString(token)
		query, _ := url.ParseQuery(string(signed))
		fields = map[string]string{"x-amz-credential": query.Get("X-Amz-Credential")}
	}
	key, _, _ := strings.Cut(fields["x-amz-credential"], "/")
	return key
}

func useProfiles(t *testing.T) {
	t.Setenv("AWS_REGION", "eu-west-1")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, t.TempDir(), "credentials",
		"[shop]", "aws_access_key_id=SHOP", "aws_secret_access_key=x", "[refused]", "aws_access_key_id=REFUSED", "aws_secret_access_key=x"))
}

var iamSpellings = map[string]string{"aws-msk-iam": "AWS_MSK_IAM", "aws-msk-iam-oauth": "OAUTHBEARER"}

func TestIAMByURL(t *testing.T) {
	useProfiles(t)
	for _, scheme := range []string{"kafka", "kafkago"} {
		for spelling, mechanism := range iamSpellings {
			msk := startMSK(t, 0)
			url := scheme + "://" + msk.address + "?sasl=" + spelling + "&aws_profile="
			_, err := broker.Open(expect.Context(t), url+"refused")
			expect.Is(t, err, broker.ErrAuth)
			roundTrip(t, testbed.Open(t, url+"shop"))
			expect.Equal(t, msk.last.Load(), any(mechanism+" SHOP"))
		}
	}
}

func TestIAMByProperties(t *testing.T) {
	useProfiles(t)
	awsenv.STS(t, func(r *http.Request) string {
		_, source, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		return strings.Split(source, "/")[0] + ":" + r.FormValue("RoleSessionName")
	})
	native, bearer := "sasl.mechanism=AWS_MSK_IAM\nsasl.client"+handler+"IAMClientCallbackHandler",
		"sasl.mechanism=OAUTHBEARER\nsasl.login"+handler+"IAMOAuthBearerLoginCallbackHandler\nsasl.client"+handler+"IAMOAuthBearerLoginCallbackHandler"
	const asRole = `awsRoleArn="` + role + `" awsRoleAccessKeyId="OWN" awsRoleSecretAccessKey="s3cr3t" awsDebugCreds=true `
	for want, lines := range map[string][2]string{
		"AWS_MSK_IAM SHOP":                 {native, iamJAAS + `awsProfileName="shop";`},
		"OAUTHBEARER SHOP":                 {bearer, oauthJAAS + `awsProfileName="shop";`},
		"AWS_MSK_IAM OWN:aws-msk-iam-auth": {native, iamJAAS + asRole + `;`},
		"OAUTHBEARER OWN:till":             {bearer, oauthJAAS + asRole + `awsRoleSessionName="till" awsStsRegion="us-west-2";`},
	} {
		msk := startMSK(t, 0)
		p := expect.Must(producer(t, t.TempDir(), "bootstrap.servers="+msk.address, "security.protocol=SASL_PLAINTEXT", lines[0], lines[1]))(t)
		testbed.Closing(t, expect.Must(kafka.Open(expect.Context(t), p.Kafka))(t))
		expect.Equal(t, msk.last.Load(), any(want))
		expect.Equal(t, strings.Contains(fmt.Sprintf("%v %+v %#v", p.Settings, p, p.Kafka.SASL.Custom), "s3cr3t"), false)
	}
}

func TestSendsGoOnThroughNewSessionsAndAnOutageOfSTS(t *testing.T) {
	useProfiles(t)
	for _, scheme := range []string{"kafka", "kafkago"} {
		var requests atomic.Int32
		var down atomic.Bool
		awsenv.STS(t, func(r *http.Request) string {
			if down.Swap(false) {
				return ""
			}
			return fmt.Sprint(r.FormValue("RoleSessionName"), requests.Add(1))
		})
		msk := startMSK(t, 1) // so that every request needs a new session
		b := testbed.Open(t, scheme+"://"+msk.address+"?sasl=aws-msk-iam&aws_profile=shop&aws_role_arn="+role)
		s := testbed.Closing(t, expect.Must(sender.New(b, sender.Config{Topic: "orders"}))(t))
		first, want := requests.Load(), testbed.Numbers(0, 4)
		for i, value := range want {
			if i == 1 {
				down.Store(true)
			}
			expect.Must(s.Send(expect.Context(t), sender.Message{Value: []byte(value)}))(t)
		}
		expect.Equal(t, testbed.Values(testbed.ReadAll(t, testbed.Open(t, "kafka://"+msk.address), "orders")), want)
		expect.Equal(t, requests.Load() > first && !down.Load(), true)
		expect.OK(t, b.Close(expect.Context(t)))
	}
}

func TestLoginMistakesInAURL(t *testing.T) {
	for rest, want := range map[string]string{
		"kafka.invalid?sasl=AWS_MSK_IAM":                                 "unencrypted",
		"kafka.invalid?sasl=aws-msk-iam-oauth":                           "unencrypted",
		"me:s3cr3t@kafka.invalid?sasl=gssapi":                            "takes no user",
		"kafka.invalid?sasl=kerberos":                                    "gssapi, aws-msk-iam",
		"kafka.invalid?kerberos_keytab=a":                                "need sasl=gssapi",
		"kafka.invalid?sasl=oauthbearer&aws_region=eu-west-1":            "need sasl=aws-msk-iam",
		"kafka.invalid?sasl=gssapi&kerberos_keytab=a&kerberos_cache=b":   "not both",
		"kafka.invalid?sasl=gssapi&kerberos_keytab=missing.keytab":       "read the keytab: open missing.keytab",
		"kafka.invalid?sasl=gssapi&kerberos_service=kafka/kafka.invalid": "only the first part",
	} {
		cfg, err := kafka.ConfigFromURL(expect.Must(broker.ParseURL("kafka://" + rest))(t))
		if err == nil {
			_, err = cfg.WithDefaults()
		}
		expect.Says(t, err, want)
	}
}
