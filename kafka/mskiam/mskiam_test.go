package mskiam_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/twmb/franz-go/pkg/sasl"
	"go.uber.org/goleak"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/kafka/mskiam"
	"github.com/waybill-go/waybill/test/awsenv"
	"github.com/waybill-go/waybill/test/expect"
)

func TestMain(m *testing.M) {
	awsenv.Isolate()
	goleak.VerifyTestMain(m)
}

const (
	host      = "b-1.shop.abc123.c2.kafka.eu-west-1.amazonaws.com"
	secretKey = "test-only/secret+key"
	role      = "arn:aws:iam::123456789012:role/orders"
)

var static = credentials.NewStaticCredentialsProvider("AKIDEXAMPLE", secretKey, "")

// nativeLogin returns the fields of a first message of AWS_MSK_IAM.
func nativeLogin(t *testing.T, m sasl.Mechanism, host string) (fields map[string]string, err error) {
	_, first, err := m.Authenticate(t.Context(), host+":9098")
	if err == nil {
		expect.OK(t, json.Unmarshal(first, &fields))
	}
	return fields, err
}

// The signatures are those of botocore 1.45.11's SigV4QueryAuth and of aws-msk-iam-sasl-signer-python 1.0.2, at
// the time at which synctest's clock starts.
func TestSignaturesAreThoseOfAWSsPythonLibraries(t *testing.T) {
	for _, c := range []struct{ sessionToken, native, bearer string }{
		{"", "7abb02015e80f3411d90a18eb98d76e9bfc0579f87614772ba49c883b7718c6e", "92af1bf2807c5a5f2abe2cd4f9bf4a53117752c15311a9fb223db559b9eb1629"},
		{"a+b/c= d~", "87689f7f375e58fb40fb3a63be88ccd764ab7b8d3b47e817aec1eccc43c2b60a", "86f9dba112e8b85752ee4888ab7252b6130a69f9bad16e51ab94670a00ded66b"},
	} {
		synctest.Test(t, func(t *testing.T) {
			query := url.Values{
				"Action": {"kafka-cluster:Connect"}, "X-Amz-Algorithm": {"AWS4-HMAC-SHA256"}, "X-Amz-Date": {"20000101T000000Z"},
				"X-Amz-Credential": {"AKIDEXAMPLE/20000101/eu-west-1/kafka-cluster/aws4_request"}, "X-Amz-Expires": {"900"},
				"X-Amz-SignedHeaders": {"host"}, "X-Amz-Signature": {c.native}, "User-Agent": {"waybill"},
			}
			if c.sessionToken != "" {
				query.Set("X-Amz-Security-Token", c.sessionToken)
			}
			fields := map[string]string{"version": "2020_10_22", "host": host}
			for name := range query {
				fields[strings.ToLower(name)] = query.Get(name)
			}
			cfg := mskiam.Config{Credentials: credentials.NewStaticCredentialsProvider("AKIDEXAMPLE", secretKey, c.sessionToken)}
			expect.Equal(t, expect.Must(nativeLogin(t, expect.Must(mskiam.New(cfg))(t), host))(t), fields)

			cfg.OAuthBearer = true
			_, first, err := expect.Must(mskiam.New(cfg))(t).Authenticate(t.Context(), host+":9098")
			expect.OK(t, err)
			token := strings.TrimSuffix(strings.TrimPrefix(string(first), "n,,\x01auth=Bearer "), "\x01\x01")
			endpoint, signed, _ := strings.Cut(string(expect.Must(base64.RawURLEncoding.DecodeString(token))(t)), "?")
			query.Set("X-Amz-Signature", c.bearer)
			expect.Equal(t, endpoint, "https://kafka.eu-west-1.amazonaws.com/")
			expect.Equal(t, expect.Must(url.ParseQuery(signed))(t), query)
		})
	}
}

func TestTheRegion(t *testing.T) {
	region := func(setting, host string) string {
		fields, err := nativeLogin(t, expect.Must(mskiam.New(mskiam.Config{Credentials: static, Region: setting}))(t), host)
		if err != nil {
			return err.Error()
		}
		return strings.Split(fields["x-amz-credential"], "/")[2]
	}
	expect.Equal(t, strings.Contains(region("", "kafka.shop.invalid"), "set $AWS_REGION"), true)
	t.Setenv("AWS_REGION", "sa-east-1")
	expect.Equal(t, region("", "kafka.shop.invalid"), "sa-east-1")
	expect.Equal(t, region("", "boot-abc.c1.kafka-serverless.us-gov-west-1.amazonaws.com"), "us-gov-west-1")
	expect.Equal(t, region("", "b-2.my-shop-1.abc.c3.kafka.cn-north-1.amazonaws.com.cn"), "cn-north-1")
	expect.Equal(t, region("ap-south-1", host), "ap-south-1")
}

func TestAProfilesRewrittenKeysArePickedUp(t *testing.T) {
	file := filepath.Join(t.TempDir(), "credentials")
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	synctest.Test(t, func(t *testing.T) {
		m := expect.Must(mskiam.New(mskiam.Config{Profile: "shop"}))(t)
		for _, id := range []string{"FIRST", "SECOND"} {
			expect.OK(t, os.WriteFile(file, []byte("[shop]\naws_access_key_id="+id+"\naws_secret_access_key=x\n"), 0o600))
			time.Sleep(time.Minute)
			expect.Equal(t, strings.Split(expect.Must(nativeLogin(t, m, host))(t)["x-amz-credential"], "/")[0], id)
		}
	})
	_, err := nativeLogin(t, expect.Must(mskiam.New(mskiam.Config{Profile: "shpo"}))(t), host)
	expect.Is(t, err, broker.ErrAuth)
	expect.Says(t, err, "shpo")
}

func TestARolesSessionKeepsItsName(t *testing.T) {
	var last atomic.Pointer[http.Request]
	var issued atomic.Int32
	awsenv.STS(t, func(r *http.Request) string {
		last.Store(r)
		return fmt.Sprint("ROLE", issued.Add(1))
	})
	file := filepath.Join(t.TempDir(), "config")
	t.Setenv("AWS_CONFIG_FILE", file)
	expect.OK(t, os.WriteFile(file, []byte("[profile keys]\naws_access_key_id=AKIDEXAMPLE\naws_secret_access_key=x\n"+
		"[profile shop]\nsource_profile=keys\nrole_arn="+role+"\n"), 0o600))
	for _, c := range []struct {
		cfg                          mskiam.Config
		session, externalID, stsArea string
	}{
		{mskiam.Config{Credentials: static, RoleARN: role}, "waybill", "", "eu-west-1"},
		{mskiam.Config{Profile: "keys", RoleARN: role, RoleSessionName: "shop", RoleExternalID: "e1", STSRegion: "us-east-2"}, "shop", "e1", "us-east-2"},
		{mskiam.Config{Profile: "shop"}, "waybill", "", "eu-west-1"},
	} {
		m := expect.Must(mskiam.New(c.cfg))(t)
		for range 2 { // the credentials have no life left, so each login gets its own
			want := fmt.Sprint("ROLE", issued.Load()+1)
			fields := expect.Must(nativeLogin(t, m, host))(t)
			expect.Equal(t, strings.Split(fields["x-amz-credential"], "/")[0], want)
			r := last.Load()
			expect.Equal(t, []string{r.FormValue("RoleArn"), r.FormValue("RoleSessionName"), r.FormValue("ExternalId")}, []string{role, c.session, c.externalID})
			expect.Equal(t, strings.Split(r.Header.Get("Authorization"), "/")[2], c.stsArea)
		}
	}
}

func TestAnOutageOfSTSIsNoRefusal(t *testing.T) {
	for code, c := range map[string]struct {
		status int
		want   error
	}{
		"AccessDenied": {403, broker.ErrAuth}, "InvalidClientTokenId": {403, broker.ErrAuth},
		"Throttling": {400, broker.ErrUnavailable}, "ServiceUnavailable": {503, broker.ErrUnavailable}, "dial": {0, broker.ErrUnavailable},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprintf(w, "<ErrorResponse><Error><Code>%s</Code></Error></ErrorResponse>", code)
		}))
		t.Cleanup(server.Close)
		t.Setenv(awsenv.STSEnv, server.URL)
		if c.status == 0 {
			t.Setenv(awsenv.STSEnv, awsenv.Nowhere)
		}
		_, err := nativeLogin(t, expect.Must(mskiam.New(mskiam.Config{Credentials: static, RoleARN: role}))(t), host)
		expect.Is(t, err, c.want)
		expect.Says(t, err, code)
		expect.Equal(t, errors.Is(err, broker.ErrAuth), !errors.Is(err, broker.ErrUnavailable))
	}
}

func TestBadSettings(t *testing.T) {
	for want, cfg := range map[string]mskiam.Config{
		"not both":     {Credentials: static, Profile: "shop"},
		"must be an":   {RoleARN: "orders"},
		"needs a role": {RoleExternalID: "e1"},
		"2 to 64":      {RoleARN: role, RoleSessionName: "my shop"},
		"a region":     {Region: "eu-west-1.example.com/"},
	} {
		_, err := mskiam.New(cfg)
		expect.Says(t, err, want)
	}
}

func TestNothingPrintsTheSecretKey(t *testing.T) {
	cfg := mskiam.Config{Credentials: static}
	m := expect.Must(mskiam.New(cfg))(t)
	_, _, err := m.Authenticate(t.Context(), host+":9098")
	expect.OK(t, err)
	expect.Equal(t, fmt.Sprintf("%+v %#v", cfg, m), "mskiam.Config{Credentials:(hidden)} AWS_MSK_IAM")
}
