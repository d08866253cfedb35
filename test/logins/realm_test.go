package logins_test

import (
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-go/waybill/test/expect"
	"github.com/waybill-go/waybill/test/kafkaserver"
	"github.com/waybill-go/waybill/test/kdcserver"
	"github.com/waybill-go/waybill/test/testbed"
)

// Kafka takes a ticket for clockSkew after its end, so only a longer run shows that a login has a new one.
const (
	ticketLife = 10 * time.Second
	clockSkew  = 6 * time.Second
	pastExpiry = ticketLife + clockSkew + 4*time.Second
)

type realm struct{ *kdcserver.Server }

func startRealm(t *testing.T, name string) realm {
	expect.Env(t, testbed.KafkaEnv) // with the real servers only
	expect.Met(t, kdcserver.Missing())
	kdc := expect.Must(kdcserver.Start(expect.Context(t), t.TempDir(), name))(t)
	t.Cleanup(kdc.Kill)
	return realm{kdc}
}

// add creates a principal, and returns a keytab for it. options are addprinc's.
func (r realm) add(t *testing.T, name string, options ...string) (keytab string) {
	keytab = filepath.Join(t.TempDir(), "user.keytab")
	expect.OK(t, r.Admin(append(append([]string{"addprinc", "-randkey"}, options...), name)...))
	expect.OK(t, r.Admin("ktadd", "-k", keytab, name))
	return keytab
}

// kinit stores a ticket for the keytab's principal in cache. options are kinit's.
func (r realm) kinit(t *testing.T, cache, name, keytab string, options ...string) {
	expect.OK(t, r.Kinit(append(options, "-c", cache, "-k", "-t", keytab, name)...))
}

// startKafka starts a server that makes each connection log in again every few seconds.
func (r realm) startKafka(t *testing.T) *kafkaserver.Server {
	expect.Env(t, kafkaserver.LibsEnv)
	dir := t.TempDir()
	conf := write(t, dir, "krb5.conf", strings.Replace(kdcserver.ClientConf(r.Realm, r.Address), "\n", fmt.Sprintf("\nclockskew = %.0f\n", clockSkew.Seconds()), 1))
	server := expect.Must(kafkaserver.StartWithKerberos(t.Context(), dir, conf, r.add(t, kafkaserver.KerberosService),
		"listener.name.login.gssapi.connections.max.reauth.ms=3000",
		"sasl.kerberos.principal.to.local.rules=RULE:[1:$1],DEFAULT"))(t)
	t.Cleanup(server.Kill)
	return server
}

// kerberosURL takes the names of kerberos_ settings, each followed by its value.
func kerberosURL(server *kafkaserver.Server, settings ...string) string {
	query := url.Values{"sasl": {"gssapi"}}
	for i := 0; i < len(settings); i += 2 {
		query.Set("kerberos_"+settings[i], settings[i+1])
	}
	return server.LoginURL() + "&" + query.Encode()
}
