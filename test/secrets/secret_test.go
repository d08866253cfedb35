package secret_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	segmentio "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	franzsasl "github.com/twmb/franz-go/pkg/sasl"

	"github.com/waybill-go/waybill/await"
	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/config"
	"github.com/waybill-go/waybill/config/services"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/iggy"
	"github.com/waybill-go/waybill/internal/secret"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/kafka/kafkago"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/iggyserver"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/testbed"
)

const password = "hunter2hunter2"

// hides looks for the secret as text, and as fmt and encoding/json write bytes.
func hides(t *testing.T, what, printed, secret string) {
	t.Helper()
	raw := []byte(secret)
	for _, form := range []string{
		secret, fmt.Sprintf("%x", raw), strings.Trim(fmt.Sprintf("%d", raw), "[]"),
		strings.Trim(fmt.Sprintf("%#v", raw)[len("[]byte"):], "{}"), base64.StdEncoding.EncodeToString(raw),
	} {
		if strings.Contains(printed, form) {
			t.Errorf("%s shows the secret: %.300s", what, printed)
		}
	}
}

// printings has v in every way to print it: alone, by value and by pointer, and inside a caller's values.
func printings(v any) map[string]string {
	value := reflect.ValueOf(v)
	holder := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Settings", Type: value.Type()}}))
	holder.Elem().Field(0).Set(value)
	shapes := map[string]any{
		"alone": v, "in a struct": holder.Elem().Interface(), "in a struct's pointer": holder.Interface(),
		"in a list": []any{v}, "in a map": map[string]any{"k": v},
	}
	if value.Kind() != reflect.Pointer {
		shapes["by pointer"] = holder.Elem().Field(0).Addr().Interface()
	}
	printed := map[string]string{}
	for name, shape := range shapes {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
			printed[verb+" "+name] = fmt.Sprintf(verb, shape)
		}
		var text, object bytes.Buffer
		slog.New(slog.NewTextHandler(&text, nil)).Info("", "v", shape)
		slog.New(slog.NewJSONHandler(&object, nil)).Info("", "v", shape)
		printed["slog text "+name], printed["slog JSON "+name] = text.String(), object.String()
	}
	return printed
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	expect.OK(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// inUse returns what a program holds once it has connected.
func inUse(t *testing.T, b broker.Broker) []any {
	ctx, topic := expect.Context(t), testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	c := testbed.Closing(t, expect.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{topic}}))(t))
	return []any{
		b, c, expect.Must(c.Poll(ctx))(t),
		testbed.Closing(t, expect.Must(b.Subscribe(ctx, broker.Subscription{Topics: []string{topic}}))(t)),
	}
}

// closed returns what open has made, once that is closed again: fmt would race with its goroutines.
func closed(t *testing.T, open func(*testing.T) []any) (values []any) {
	expect.Equal(t, t.Run("open", func(t *testing.T) { values = open(t) }), true)
	return values
}

func holdersOfTheSecret(t *testing.T) []any {
	ctx := expect.Context(t)
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "shop", password)))(t)
	t.Cleanup(cluster.Close)
	address := cluster.ListenAddrs()[0]
	url := "kafka://shop:" + password + "@" + address + "?sasl=plain"

	lines := "bootstrap.servers=" + address + "\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=shop\nsasl.password=" + password
	properties := expect.Must(config.Load(write(t, "client.properties", lines)))(t)
	t.Setenv("PARTNER", password)
	file := expect.Must(services.Load(write(t, "services.yaml", `senders:
  ByGroup: {topic: orders, headers: {Authorization: `+password+`, partner: "${PARTNER}"}}
  ByURL: {topic: orders, broker: "`+url+`"}`), properties))(t)
	senders := testbed.Closing(t, expect.Must(file.Open(ctx))(t))

	sasl := kafka.SASL{Mechanism: kafka.Plain, User: "shop", Password: password, Extensions: map[string]string{"pool": password}}
	keys := &tls.Config{Certificates: []tls.Certificate{{PrivateKey: ed25519.PrivateKey(password)}}}
	own := plain.Mechanism{Username: "shop", Password: password}
	headers := sender.Config{Topic: "orders", Headers: []broker.Header{{Key: "partner", Value: []byte(password)}}}
	override := config.Override{Key: "sasl.password", Value: password}
	b := testbed.Open(t, url)
	pool := testbed.Closing(t, expect.Must(sender.NewTransactions(ctx, b, sender.TxConfig{ID: "shop"}))(t))
	values := []any{
		sasl, kafka.Config{SASL: sasl, TLS: keys}, iggy.Config{Password: password, Token: password, TLS: keys},
		kafkago.Config{Config: kafka.Config{SASL: sasl}, Dialer: &segmentio.Dialer{SASLMechanism: own}, Transport: &segmentio.Transport{SASL: own}},
		headers, override, *properties, *expect.Must(properties.Producer(""))(t), *expect.Must(properties.Consumer(""))(t),
		*file, *expect.Must(file.Service("ByGroup"))(t), *expect.Must(file.Service("ByURL"))(t),
		senders, expect.Must(senders.Sender("ByGroup"))(t), expect.Must(senders.Sender("ByURL"))(t),
		expect.Must(senders.Sender("ByURL"))(t).Broker(), testbed.Closing(t, expect.Must(expect.Must(file.Service("ByGroup"))(t).Connect(ctx))(t)),
		testbed.Closing(t, expect.Must(sender.New(b, headers))(t)), pool, expect.Must(pool.Begin(ctx))(t),
		expect.Must(b.(broker.Transactor).OpenTxProducer(ctx, "own", time.Minute))(t),
		testbed.Closing(t, expect.Must(await.Open(ctx, b, await.Config{Topics: []string{testbed.Topic(t, b, 1)}}))(t)),
	}
	values = append(values, inUse(t, b)...)
	return append(values, inUse(t, testbed.Open(t, kafkagotest.URL(url)))...)
}

func TestNoWayOfPrintingShowsASecret(t *testing.T) {
	for _, v := range closed(t, holdersOfTheSecret) {
		for way, printed := range printings(v) {
			// Programs store these two as JSON, and the handler marshals what is inside another value.
			_, isConfig := v.(sender.Config)
			_, isOverride := v.(config.Override)
			if (isConfig || isOverride) && strings.HasPrefix(way, "slog JSON in ") {
				continue
			}
			hides(t, fmt.Sprintf("%T, %s,", v, way), printed, password)
		}
	}
}

func TestNoWayOfPrintingShowsAnOpenIggysSecret(t *testing.T) {
	url := expect.Env(t, iggyserver.Env)
	secret, _ := expect.Must(broker.ParseURL(url))(t).User.Password()
	for _, v := range closed(t, func(t *testing.T) []any { return inUse(t, testbed.Open(t, url)) }) {
		for way, printed := range printings(v) {
			hides(t, fmt.Sprintf("%T, %s,", v, way), printed, secret)
		}
	}
}

func TestWhatIsNoSecretIsPrinted(t *testing.T) {
	cfg := kafka.Config{Brokers: []string{"h1"}, SASL: kafka.SASL{User: "shop", Password: password}, Retries: new(3), Linger: time.Second}
	printed := printings(cfg)
	expect.Equal(t, printed["%v alone"], "kafka.Config{Brokers:[h1] SASL:{User:shop Password:(hidden)} Retries:3 Linger:1s}")
	_, logged, _ := strings.Cut(printed["slog JSON alone"], `"v":`)
	expect.Equal(t, logged, `{"Brokers":["h1"],"SASL":{"User":"shop","Password":"(hidden)"},"Retries":3,"Linger":1000000000}}`+"\n")
	expect.Equal(t, fmt.Sprint((*kafka.Config)(nil)), "<nil>")
}

// signer is an Encoder that holds a secret.
type signer struct {
	sender.Encoder
	Key string
}

func TestFunctionsAndCustomValuesArePrintedOnlyAsSet(t *testing.T) {
	cfg := sender.Config{
		KeyFunc:    func(*broker.Message) ([]byte, error) { return nil, nil },
		Encoder:    signer{Key: password},
		Middleware: []sender.Middleware{func(next sender.SendFunc) sender.SendFunc { return next }},
	}
	expect.Equal(t, secret.Fields(cfg).String(), "[KeyFunc=(set) Encoder=(set) Middleware=(set)]")

	login := kafka.Config{SASL: kafka.SASL{Custom: ownLogin{Password: password}}, ClientOptions: []kgo.Opt{kgo.SoftwareNameAndVersion(password, "1")}}
	for _, v := range []any{cfg, services.Service{Sender: cfg}, login, login.SASL, config.Producer{Kafka: login, Sender: cfg}} {
		for way, printed := range printings(v) {
			hides(t, fmt.Sprintf("%T, %s,", v, way), printed, password)
		}
	}
}

// ownLogin is a SASL mechanism that holds a secret.
type ownLogin struct {
	franzsasl.Mechanism
	Password string
}

func TestSettingsThatAreStoredAsJSONComeBackWhole(t *testing.T) {
	type stored struct {
		Sender   sender.Config
		Override config.Override
	}
	before := stored{sender.Config{Headers: []broker.Header{{Key: "Authorization", Value: []byte(password)}}}, config.Override{Value: password}}
	var after stored
	expect.OK(t, json.Unmarshal(expect.Must(json.Marshal(before))(t), &after))
	expect.Equal(t, after, before)
}

func TestNoErrorOfAURLShowsASecret(t *testing.T) {
	cluster := expect.Must(kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser("PLAIN", "shop", "another")))(t)
	t.Cleanup(cluster.Close)
	fill := strings.NewReplacer("HOST", cluster.ListenAddrs()[0], "SECRET", password, "UPPER", strings.ToUpper(password))
	for url := range strings.FieldsSeq(`
		kafka://shop:SECRET@HOST?sasl=plain kafkago://shop:SECRET@HOST?sasl=plain kafka://shop:SECRET@HOST
		kafka://shop@HOST?sasl=plain&password_env=SECRET kafka://shop@HOST?sasl=plain&password_env=UPPER
		iggy://HOST/s?token_env=SECRET iggy://HOST/s?token_env=UPPER kafka://HOST?password=SECRET
		kafka://HOST?tls_cert=SECRET kafka://HOST?tls_cert=secret_test.go&tls_key=SECRET
		kafka://HOST?sasl=oauthbearer&token_file=SECRET kafka://HOST?sasl=oauthbearer&token=SECRET
		kafka://HOST?sasl=oauthbearer?token=SECRET kafka://HOST?tls=true,password=SECRET kafka://HOST?token:SECRET
		kafka://HOST?token%3DSECRET iggy://HOST/s&token=SECRET kafka://shop:SECRET kafka:/shop:SECRET@HOST shop:SECRET@HOST
		kafka://shop:a/SECRET@HOST kafka://shop:SECRET%@HOST kafak://shop:SECRET@HOST kafka://shop:SECRET@HOST/x`) {
		_, err := broker.Open(expect.Within(t, time.Second), fill.Replace(url))
		if err == nil {
			t.Fatalf("%s opened", url)
		}
		hides(t, url, strings.ToLower(err.Error()), password)
	}
}

func TestNoReplyOfATokenEndpointShowsASecret(t *testing.T) {
	for name, reply := range map[string]struct {
		status     int
		kind, body string
	}{
		"a refusal":          {401, "application/json", `{"error":"invalid_client","error_description":"SECRET"}`},
		"a malformed expiry": {200, "application/json", `{"access_token":"SECRET","expires_in":"SECRET"}`},
		"an outage":          {503, "text/html", "SECRET"},
		"an error with 200":  {200, "application/json", `{"error":"SECRET"}`},
		"a form":             {200, "text/plain", "error=SECRET"},
		"no JSON":            {200, "application/json", "SECRET"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", reply.kind)
			w.WriteHeader(reply.status)
			fmt.Fprint(w, strings.ReplaceAll(reply.body, "SECRET", password))
		}))
		defer server.Close()
		hides(t, name, tokenError(t, server.URL).Error(), password)
	}
	mute := expect.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer mute.Close()
	hides(t, "silence", tokenError(t, "http://shop:"+password+"@"+mute.Addr().String()+"?code="+password).Error(), password)
}

func tokenError(t *testing.T, endpoint string) error {
	properties := expect.Must(config.Load(write(t, "client.properties", `bootstrap.servers=127.0.0.1
security.protocol=SASL_PLAINTEXT
sasl.mechanism=OAUTHBEARER
sasl.oauthbearer.client.id=shop
sasl.oauthbearer.client.secret=`+password+`
sasl.oauthbearer.token.endpoint.url=`+endpoint)))(t)
	_, err := expect.Must(properties.Producer(""))(t).Kafka.SASL.Token(expect.Within(t, time.Second))
	if err == nil {
		t.Fatalf("%s gave a token", endpoint)
	}
	return err
}

func TestRedactHidesAPasswordAndASettingThatOverlap(t *testing.T) {
	for text, want := range map[string]string{
		"open kafka://me:pw@h:1?acks=all&token=t now": "open kafka://me:(hidden)@h:1?acks=all&token=(hidden) now",
		"iggy://me:pw@h/s?token=front@back&tls=true":  "iggy://me:(hidden)&tls=true",
		"kafka://me:front?token=back@h":               "kafka://me:(hidden)",
		"kafka://me@h:1?acks=all":                     "kafka://me@h:1?acks=all",
	} {
		expect.Equal(t, secret.Redact(text), want)
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("open ", "p@ss/w:rd#", ": no such file")
	f.Fuzz(func(t *testing.T, before, part, after string) {
		if strings.ContainsAny(part, " \t\n\f\r") || strings.Contains(before+after, password) {
			t.Skip()
		}
		hides(t, "Redact", secret.Redact(before+" kafka://shop:"+password+part+password+"@host "+after), password)
	})
}
