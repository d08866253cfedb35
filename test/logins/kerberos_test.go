package logins_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/waybill-go/waybill/broker"
	"github.com/waybill-go/waybill/consumer"
	"github.com/waybill-go/waybill/kafka"
	"github.com/waybill-go/waybill/sender"
	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkagotest"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/kdcserver"
	"github.com/waybill-go/waybill/test/testbed"
)

func TestKerberosOnKafka(t *testing.T) {
	r := startRealm(t, "SHOP.TEST")
	k := kerberized{r, r.startKafka(t)}
	t.Run("spellings", k.testSpellings)
	t.Run("refusals", k.testRefusals)

	// These only wait, so they all run at once, whatever -parallel says.
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.Run("another realm", k.testAnotherRealm) })
	running.Go(func() { t.Run("key versions", k.testKeyVersions) })
	for name, test := range map[string]func(t *testing.T, user string, onBackend func(string) string){
		"a rotated keytab": k.testRotatedKeytab, "a renewable ticket": k.testRenewableTicket, "kinit again": k.testKinitAgain,
		"an expired ticket": k.testExpiredTicket, "a KDC outage": k.testOutage,
	} {
		for backend, onBackend := range map[string]func(string) string{"kafka": func(url string) string { return url }, "kafkago": kafkagotest.URL} {
			running.Go(func() { t.Run(name+"/"+backend, func(t *testing.T) { test(t, testbed.Name(), onBackend) }) })
		}
	}
}

type kerberized struct {
	realm
	server *kafkaserver.Server
}

func (k kerberized) url(settings ...string) string {
	return kerberosURL(k.server, append([]string{"config", k.Conf}, settings...)...)
}

func roundTrip(t *testing.T, b broker.Broker) {
	topic := testbed.Topic(t, b, 1)
	testbed.PutValues(t, b, topic, 0, "a")
	expect.Equal(t, testbed.Values(testbed.ReadAll(t, b, topic)), []string{"a"})
}

func (k kerberized) testSpellings(t *testing.T) {
	keytab := k.add(t, "orders", "+requires_preauth")
	dir := filepath.Dir(keytab)
	k.kinit(t, filepath.Join(dir, "cache"), "orders", keytab)
	t.Setenv("KRB5_CONFIG", k.Conf)
	t.Setenv("KRB5CCNAME", "FILE:"+filepath.Join(dir, "cache"))
	roundTrip(t, testbed.Open(t, kerberosURL(k.server)))

	open := func(lines ...string) {
		p := expect.Must(producer(t, dir, append(lines,
			"bootstrap.servers="+k.server.Login, "security.protocol=SASL_SSL", "ssl.truststore.location="+k.server.Certs.CA, "partitioner=murmur2_random")...))(t)
		testbed.Closing(t, expect.Must(kafka.Open(expect.Context(t), p.Kafka))(t))
	}
	const module = "com.sun.security.auth.module.Krb5LoginModule required "
	open("sasl.jaas.config=" + module + "useTicketCache=true renewTGT=true;")
	t.Setenv("KRB5CCNAME", os.DevNull)
	open("sasl.jaas.config=" + module + `useTicketCache=true ticketCache="cache" serviceName=kafka;`)
	open("sasl.mechanisms=GSSAPI", "sasl.kerberos.keytab=user.keytab", "sasl.kerberos.principal=orders")
	write(t, dir, "kafka_client_jaas.conf", "KafkaClient {", module, `useKeyTab=true storeKey=true keyTab="user.keytab"`, `principal="orders@SHOP.TEST";`, "};")
	open("sasl.mechanism=GSSAPI", "sasl.kerberos.service.name=kafka")
}

func (k kerberized) testRefusals(t *testing.T) {
	keytabs := map[string]string{"stale": k.add(t, "stale"), "stale-preauth": k.add(t, "stale-preauth", "+requires_preauth")}
	for name := range keytabs {
		expect.OK(t, k.Admin("cpw", "-randkey", name))
	}
	gone, good := k.add(t, "gone"), k.add(t, "good")
	expect.OK(t, k.Admin("delprinc", "gone"))
	k.add(t, "other/127.0.0.1")
	kafkagotest.OnBothBackends(t, func(t *testing.T, onBackend func(string) string) {
		for url, want := range map[string]string{
			k.url("keytab", keytabs["stale"]):                 "the keytab is wrong or out of date",
			k.url("keytab", keytabs["stale-preauth"]):         "the keytab is wrong or out of date",
			k.url("keytab", gone):                             "KDC_ERR_C_PRINCIPAL_UNKNOWN",
			k.url("keytab", good, "principal", "somebody"):    "no key for somebody, and its principals are [good@SHOP.TEST]",
			k.url("keytab", good, "service", "kafak"):         "kafak/127.0.0.1@SHOP.TEST",
			k.url("keytab", good, "service", "other"):         "Authentication failed",
			k.url("keytab", good, "config", good+".missing"):  "read krb5.conf",
			k.url("cache", good):                              "not a ticket cache",
			k.url("cache", "KEYRING:persistent:1000"):         "only the type FILE",
			k.url("cache", filepath.Join(t.TempDir(), "new")): "run kinit",
		} {
			_, err := broker.Open(expect.Context(t), onBackend(url))
			expect.Is(t, err, broker.ErrAuth)
			expect.Says(t, err, want)
			expect.Equal(t, errors.Is(err, broker.ErrUnavailable), false)
		}
	})
}

// testKeyVersions has a keytab with made-up version numbers, whose newest key the KDC doesn't have yet.
func (k kerberized) testKeyVersions(t *testing.T) {
	expect.OK(t, k.Admin("addprinc", "-pw", "present", "+requires_preauth", "till"))
	table := keytab.New()
	for version, password := range map[uint8]string{7: "present", 8: "next"} {
		expect.OK(t, table.AddEntry("till", k.Realm, password, time.Now(), version, etypeID.AES128_CTS_HMAC_SHA1_96))
	}
	testbed.Open(t, k.url("keytab", write(t, t.TempDir(), "keytab", string(expect.Must(table.Marshal())(t)))))
}

// testAnotherRealm has a user whose realm the brokers' realm trusts, and whose first KDC is down.
func (k kerberized) testAnotherRealm(t *testing.T) {
	office := startRealm(t, "OFFICE.TEST")
	for _, r := range []realm{k.realm, office} {
		expect.OK(t, r.Admin("addprinc", "-pw", "test-only", "krbtgt/SHOP.TEST@OFFICE.TEST"))
	}
	conf := write(t, t.TempDir(), "krb5.conf", "include "+k.Conf,
		kdcserver.ClientConf(office.Realm, "127.0.0.1:0"), kdcserver.ClientConf(office.Realm, office.Address))
	roundTrip(t, testbed.Open(t, k.url("keytab", office.add(t, "clerk"), "config", conf)))
}

var shortLife = []string{"-maxlife", fmt.Sprintf("%.0fs", ticketLife.Seconds()), "-maxrenewlife", "1h", "+requires_preauth"}

// stream sends and reads numbers until the first ticket is long expired, and checks that each comes once and in
// order. It calls meanwhile early in the ticket's life.
func stream(t *testing.T, b broker.Broker, meanwhile func()) {
	ctx, start := expect.Within(t, pastExpiry+expect.Patience), time.Now()
	topic := testbed.Topic(t, b, 1)
	s := testbed.Closing(t, expect.Must(sender.New(b, sender.Config{Topic: topic}))(t))
	c := testbed.Closing(t, expect.Must(consumer.Open(ctx, b, consumer.Config{Topics: []string{topic}, Group: testbed.Name()}))(t))
	read := expect.Go(func() []string { return readUntil(ctx, c, "end") })
	var sent []string
	send := func(value string) {
		expect.Must(s.Send(ctx, sender.Message{Value: []byte(value)}))(t)
		sent = append(sent, value)
	}
	for meanwhile = sync.OnceFunc(meanwhile); time.Since(start) < pastExpiry; time.Sleep(200 * time.Millisecond) {
		send(strconv.Itoa(len(sent)))
		if time.Since(start) > ticketLife/4 {
			meanwhile()
		}
	}
	send("end")
	expect.Equal(t, <-read, sent)
}

func readUntil(ctx context.Context, c *consumer.Consumer, last string) (values []string) {
	for len(values) == 0 || values[len(values)-1] != last {
		batch, err := c.Poll(ctx)
		if err != nil && (ctx.Err() != nil || !errors.Is(err, broker.ErrUnavailable)) {
			return append(values, err.Error())
		}
		if err == nil {
			values = append(values, testbed.Values(batch.Messages)...)
		}
	}
	return values
}

func (k kerberized) testRotatedKeytab(t *testing.T, user string, onBackend func(string) string) {
	keytab := k.add(t, user, shortLife...)
	stream(t, testbed.Open(t, onBackend(k.url("keytab", keytab))), func() { expect.OK(t, k.Admin("ktadd", "-k", keytab, user)) })
}

func (k kerberized) testRenewableTicket(t *testing.T, user string, onBackend func(string) string) {
	keytab, cache := k.add(t, user, shortLife...), filepath.Join(t.TempDir(), "cache")
	k.kinit(t, cache, user, keytab, "-r", "1h")
	stream(t, testbed.Open(t, onBackend(k.url("cache", cache))), func() {})
}

// notRenewable is needed because kinit by default takes a renewable ticket in place of a longer one.
var notRenewable = append([]string{"-allow_renewable"}, shortLife...)

func (k kerberized) testKinitAgain(t *testing.T, user string, onBackend func(string) string) {
	keytab, cache := k.add(t, user, notRenewable...), filepath.Join(t.TempDir(), "cache")
	k.kinit(t, cache, user, keytab)
	b := testbed.Open(t, onBackend(k.url("cache", cache)))
	expect.OK(t, k.Admin("modprinc", "-maxlife", "1h", user))
	k.kinit(t, cache, user, keytab)
	stream(t, b, func() {})
}

func (k kerberized) testExpiredTicket(t *testing.T, user string, onBackend func(string) string) {
	keytab, cache := k.add(t, user, notRenewable...), filepath.Join(t.TempDir(), "cache")
	k.kinit(t, cache, user, keytab)
	time.Sleep(ticketLife)
	_, err := broker.Open(expect.Context(t), onBackend(k.url("cache", cache)))
	expect.Is(t, err, broker.ErrAuth)
	expect.Says(t, err, "expired at")
}

// testOutage has the KDC away until after the ticket's end.
func (k kerberized) testOutage(t *testing.T, user string, onBackend func(string) string) {
	network := testbed.Network(t)
	conf := write(t, t.TempDir(), "krb5.conf", kdcserver.ClientConf(k.Realm, expect.Must(network.Front(k.Address))(t)))
	url := onBackend(k.url("keytab", k.add(t, user, shortLife...), "config", conf))
	stream(t, testbed.Open(t, url), func() {
		network.Down()
		_, err := broker.Open(expect.Context(t), url)
		expect.Is(t, err, broker.ErrUnavailable)
		expect.Says(t, err, "no KDC of SHOP.TEST answers")
		expect.Equal(t, errors.Is(err, broker.ErrAuth), false)
		time.AfterFunc(ticketLife+3*time.Second, network.Heal)
	})
}
